package cron

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/flow/flowfile/variable"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// This file keeps a job's secrets out of the ledger. The ledger has the spec with its secrets masked.
// If that makes a difference, the whole spec is in a file for each revision or, in a fleet, in the vault.

// unmasked is a job's spec as it was asked for, with the secrets that it holds.
type unmasked struct {
	Spec    task.JobSpec `json:"spec"`
	Secrets secret.Set   `json:"secrets,omitempty"`
	// WebhookSecret is in no spec, and so is kept only here.
	WebhookSecret string `json:"webhookSecret,omitempty"`
}

func (c *Jobs) secretsDir(id task.JobID) string {
	return filepath.Join(c.Root.Jobs(), filepath.Base(string(id)))
}

func (c *Jobs) secretsFile(j job) string {
	return filepath.Join(c.secretsDir(j.ID), filepath.Base(j.Revision)+".json")
}

// mask returns a copy that is fit for the ledger.
func mask(spec task.JobSpec, secrets secret.Set) task.JobSpec {
	p := &spec.Payload
	p.Argv, p.Env = secrets.RedactEach(p.Argv), maps.Clone(p.Env)
	p.Setup = secrets.Redact(p.Setup)
	var names, values []string
	for name, value := range p.Env {
		names, values = append(names, name), append(values, value)
	}
	for i, value := range secrets.RedactEach(values) {
		p.Env[names[i]] = value
	}
	p.Params = secrets.RedactVariables(p.Params)
	p.Text, p.Message = secrets.Redact(p.Text), secrets.Redact(p.Message)
	p.Input, p.Check = secrets.Redact(p.Input), secrets.Redact(p.Check)
	if u, err := url.Parse(spec.Delivery.To); err == nil && spec.Delivery.Mode == task.DeliverWebhook {
		hidden := secrets.HideURL(*u)
		if strings.Contains(hidden, secret.Mask) {
			spec.Delivery.To = hidden
		}
	}
	return spec
}

// storeSecrets stores the whole spec of a job's revision if that has secrets, and returns the masked
// one, with a name. It comes before the commit, so that a stored revision always has its file.
func (c *Jobs) storeSecrets(ctx context.Context, j job, p unmasked) (task.JobSpec, error) {
	secrets := slices.Concat(p.Secrets, secret.InEnv(variable.Entries(p.Spec.Payload.Env)), c.Admission.Secrets())
	secrets = append(secrets, secret.InEnv(variable.Entries(p.Spec.Payload.Params))...)
	masked := mask(p.Spec, secrets)
	hasSecrets := !reflect.DeepEqual(masked, p.Spec) || showsMask(masked) || p.WebhookSecret != ""
	// Nothing runs from these, so their secrets are not kept.
	masked.Name = secrets.Hide(masked.Name)
	masked.DisplayName = secrets.Hide(masked.DisplayName)
	masked.Description = secrets.Hide(masked.Description)
	masked.Name = cmp.Or(masked.Name, defaultName(masked.Payload))
	if !hasSecrets {
		return masked, nil
	}
	p.Spec.Name, p.Secrets = masked.Name, secrets.FoundIn(maskableText(p.Spec))
	data, err := json.Marshal(p)
	if err == nil && c.Admission.Files.Vault != nil {
		return masked, c.Admission.Files.Vault.Put(ctx, string(j.ID), j.Revision, data)
	}
	if err == nil {
		err = durable.MkdirAll(c.secretsDir(j.ID))
	}
	if err != nil {
		return masked, err
	}
	return masked, durable.WriteFile(c.secretsFile(j), data)
}

// maskableText returns all the parts of a job that mask looks at.
func maskableText(spec task.JobSpec) string {
	p := spec.Payload
	return fmt.Sprint(p.Argv, p.Env, p.Params, p.Text, p.Message, p.Setup, p.Input, p.Check, spec.Delivery.To)
}

func showsMask(spec task.JobSpec) bool { return strings.Contains(maskableText(spec), secret.Mask) }

func (j job) needsSecrets() bool { return showsMask(j.JobSpec) || j.hasWebhook() }

var errSecretsGone = input.Invalid("the file with the job's secrets is gone or damaged, " +
	"and the ledger has them only masked; give them again with errand cron edit")

// unmask returns a stored job as it was asked for.
func (c *Jobs) unmask(ctx context.Context, j job) (p unmasked, err error) {
	if !j.needsSecrets() {
		return unmasked{Spec: j.JobSpec}, nil
	}
	data, err := os.ReadFile(c.secretsFile(j))
	if errors.Is(err, fs.ErrNotExist) && c.Admission.Files.Vault != nil {
		data, err = c.Admission.Files.Vault.Get(ctx, string(j.ID), j.Revision)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, ledger.ErrDamaged) ||
		err == nil && json.Unmarshal(data, &p) != nil {
		return p, errSecretsGone
	}
	return p, err
}

// ShareSecrets gives a new fleet the secrets of the jobs that were there before it.
func (c *Jobs) ShareSecrets(ctx context.Context) error {
	files, err := filepath.Glob(filepath.Join(c.Root.Jobs(), "*", "*.json"))
	for _, path := range files {
		data, putErr := os.ReadFile(path)
		if putErr == nil {
			putErr = c.Admission.Files.Vault.Put(ctx, filepath.Base(filepath.Dir(path)),
				strings.TrimSuffix(filepath.Base(path), ".json"), data)
		}
		err = errors.Join(err, putErr)
	}
	return err
}

// unmaskEdit puts a job's secrets back into the values that an edit leaves as they are.
func (c *Jobs) unmaskEdit(ctx context.Context, stored job, edit task.JobSpec) (unmasked, error) {
	if !showsMask(edit) {
		return unmasked{Spec: edit}, nil
	}
	p, err := c.unmask(ctx, stored)
	restore := func(value *string, masked, whole string) {
		if *value == masked {
			*value = whole
		}
	}
	payload := p.Spec.Payload
	restore(&edit.Payload.Text, stored.Payload.Text, payload.Text)
	restore(&edit.Payload.Message, stored.Payload.Message, payload.Message)
	restore(&edit.Payload.Setup, stored.Payload.Setup, payload.Setup)
	restore(&edit.Payload.Input, stored.Payload.Input, payload.Input)
	restore(&edit.Payload.Check, stored.Payload.Check, payload.Check)
	restore(&edit.Delivery.To, stored.Delivery.To, p.Spec.Delivery.To)
	if slices.Equal(edit.Payload.Argv, stored.Payload.Argv) {
		edit.Payload.Argv = payload.Argv
	}
	edit.Payload.Env = restoreVariables(edit.Payload.Env, stored.Payload.Env, payload.Env)
	edit.Payload.Params = restoreVariables(edit.Payload.Params, stored.Payload.Params, payload.Params)
	p.Spec = edit
	return p, err
}

// restoreVariables returns the edited variables, with the whole value of each that is still as it was masked.
func restoreVariables(edited, masked, whole map[string]string) map[string]string {
	restored := maps.Clone(edited)
	for name, value := range edited {
		if value == masked[name] {
			restored[name] = whole[name]
		}
	}
	return restored
}

// deleteUnusedSecrets deletes the files of all but a job's stored revision. If that fails, the files
// stay private, and the next change of the job deletes them.
func (c *Jobs) deleteUnusedSecrets(ctx context.Context, id task.JobID) {
	entries, err := os.ReadDir(c.secretsDir(id))
	if err != nil {
		return
	}
	j, _, err := findJob(context.WithoutCancel(ctx), c.Ledger.Reader, id)
	if err != nil {
		return
	}
	for _, entry := range entries {
		path := filepath.Join(c.secretsDir(id), entry.Name())
		if path != c.secretsFile(j) {
			os.Remove(path)
		}
	}
	os.Remove(c.secretsDir(id)) // Only if that is empty.
}

// DeleteFinishedOneShot is called for each task that has ended. If that removed a one-shot job, it
// deletes the job's files.
func (c *Jobs) DeleteFinishedOneShot(t task.Task) {
	if !t.IsJobRun() || t.Status != task.Succeeded {
		return
	}
	id := task.JobID(t.SourceID)
	if _, err := os.Stat(c.secretsDir(id)); err != nil {
		return
	}
	if exists, err := c.Exists(context.Background(), id); err == nil && !exists {
		_ = os.RemoveAll(c.secretsDir(id))
	}
}
