package service

import (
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

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// privateJob is a job as it was asked for. The ledger has it with its secrets masked,
// and if that makes a difference, each revision has this in a file or, in a fleet, a secret.
type privateJob struct {
	Spec    task.JobSpec `json:"spec"`
	Secrets secret.Set   `json:"secrets,omitempty"`
}

func (s *Service) jobDir(id task.JobID) string {
	return filepath.Join(s.Root.Jobs(), filepath.Base(string(id)))
}

func (s *Service) jobFile(j task.Job) string {
	return filepath.Join(s.jobDir(j.ID), filepath.Base(j.Revision)+".json")
}

// variables returns a payload's own variables as NAME=value entries.
func variables(p task.Payload) (env []string) {
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		env = append(env, name+"="+p.Env[name])
	}
	return env
}

// maskJob returns a copy that is fit for the ledger.
func maskJob(spec task.JobSpec, secrets secret.Set) task.JobSpec {
	p := &spec.Payload
	p.Argv, p.Env = secrets.RedactEach(p.Argv), maps.Clone(p.Env)
	var names, values []string
	for name, value := range p.Env {
		names, values = append(names, name), append(values, value)
	}
	for i, value := range secrets.RedactEach(values) {
		p.Env[names[i]] = value
	}
	p.Text, p.Message = secrets.Redact(p.Text), secrets.Redact(p.Message)
	if u, err := url.Parse(spec.Delivery.To); err == nil && spec.Delivery.Mode == task.DeliverWebhook {
		hidden := secrets.HideURL(*u)
		if strings.Contains(hidden, secret.Mask) {
			spec.Delivery.To = hidden
		}
	}
	return spec
}

// keepPrivate stores what must not enter the ledger, and returns what may. It comes
// before the commit, so that a job's revision always has its file.
func (s *Service) keepPrivate(ctx context.Context, j task.Job, p privateJob) (task.JobSpec, error) {
	secrets := slices.Concat(p.Secrets, secret.InEnv(variables(p.Spec.Payload)), s.Secrets())
	masked := maskJob(p.Spec, secrets)
	hasSecrets := !reflect.DeepEqual(masked, p.Spec) || showsMask(masked)
	// Nothing runs from these, so their secrets are not kept.
	masked.Name = secrets.Hide(masked.Name)
	masked.DisplayName = secrets.Hide(masked.DisplayName)
	masked.Description = secrets.Hide(masked.Description)
	if masked.Name == "" {
		_, what, _ := strings.Cut(describe.Payload(masked.Payload), ": ")
		if masked.Payload.Kind == task.PayloadFlow {
			what = filepath.Base(what)
		}
		masked.Name = plain.Cut(plain.Fit(what, 40), maxName)
	}
	if !hasSecrets {
		return masked, nil
	}
	p.Spec.Name, p.Secrets = masked.Name, secrets.FoundIn(maskableText(p.Spec))
	data, err := json.Marshal(p)
	if err == nil && s.Files.Vault != nil {
		return masked, s.Files.Vault.Put(ctx, string(j.ID), j.Revision, data)
	}
	if err == nil {
		err = os.MkdirAll(s.jobDir(j.ID), 0o700)
	}
	if err != nil {
		return masked, err
	}
	return masked, errors.Join(durable.WriteFile(s.jobFile(j), data), durable.Sync(s.Root.Jobs()),
		durable.Sync(string(s.Root)))
}

// maskableText returns all the parts of a job that maskJob looks at.
func maskableText(spec task.JobSpec) string {
	p := spec.Payload
	return fmt.Sprint(p.Argv, p.Env, p.Text, p.Message, spec.Delivery.To)
}

func showsMask(spec task.JobSpec) bool { return strings.Contains(maskableText(spec), secret.Mask) }

var errSecretsGone = invalid("the file with the job's secrets is gone or damaged, " +
	"and the ledger has them only masked; give them again with errand cron edit")

// privateOf returns a stored job as it was asked for.
func (s *Service) privateOf(ctx context.Context, j task.Job) (p privateJob, err error) {
	if !showsMask(j.JobSpec) {
		return privateJob{Spec: j.JobSpec}, nil
	}
	data, err := os.ReadFile(s.jobFile(j))
	if errors.Is(err, fs.ErrNotExist) && s.Files.Vault != nil {
		data, err = s.Files.Vault.Get(ctx, string(j.ID), j.Revision)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, ledger.ErrDamaged) ||
		err == nil && json.Unmarshal(data, &p) != nil {
		return p, errSecretsGone
	}
	return p, err
}

// ShareJobs gives a new fleet the secrets of the jobs that were there before it.
func (s *Service) ShareJobs(ctx context.Context) error {
	files, err := filepath.Glob(filepath.Join(s.Root.Jobs(), "*", "*.json"))
	for _, path := range files {
		data, putErr := os.ReadFile(path)
		if putErr == nil {
			putErr = s.Files.Vault.Put(ctx, filepath.Base(filepath.Dir(path)),
				strings.TrimSuffix(filepath.Base(path), ".json"), data)
		}
		err = errors.Join(err, putErr)
	}
	return err
}

// restoreJob puts a job's secrets back into the values that an edit leaves as they are.
func (s *Service) restoreJob(ctx context.Context, stored task.Job, edit task.JobSpec) (privateJob, error) {
	if !showsMask(edit) {
		return privateJob{Spec: edit}, nil
	}
	p, err := s.privateOf(ctx, stored)
	restore := func(value *string, masked, whole string) {
		if *value == masked {
			*value = whole
		}
	}
	whole := p.Spec.Payload
	restore(&edit.Payload.Text, stored.Payload.Text, whole.Text)
	restore(&edit.Payload.Message, stored.Payload.Message, whole.Message)
	restore(&edit.Delivery.To, stored.Delivery.To, p.Spec.Delivery.To)
	if slices.Equal(edit.Payload.Argv, stored.Payload.Argv) {
		edit.Payload.Argv = whole.Argv
	}
	edit.Payload.Env = maps.Clone(edit.Payload.Env)
	for name, value := range edit.Payload.Env {
		restore(&value, stored.Payload.Env[name], whole.Env[name])
		edit.Payload.Env[name] = value
	}
	p.Spec = edit
	return p, err
}

// tidyJob deletes the files that a job has no use for. A failure leaves a private file
// in a private place, for the next change to delete.
func (s *Service) tidyJob(ctx context.Context, id task.JobID) {
	entries, err := os.ReadDir(s.jobDir(id))
	if err != nil {
		return
	}
	j, err := s.Ledger.Job(context.WithoutCancel(ctx), id)
	if err != nil && !errors.Is(err, ledger.ErrNotFound) {
		return
	}
	for _, entry := range entries {
		path := filepath.Join(s.jobDir(id), entry.Name())
		if path != s.jobFile(j.Job) {
			os.Remove(path)
		}
	}
	os.Remove(s.jobDir(id)) // Only if that is empty.
}

// ReleaseJob deletes the files of a one-shot job that went with the end of this run.
func (s *Service) ReleaseJob(t task.Task) {
	if !t.IsJobRun() || t.Status != task.Succeeded {
		return
	}
	id := task.JobID(t.SourceID)
	if _, err := os.Stat(s.jobDir(id)); err != nil {
		return
	}
	if _, err := s.Ledger.Job(context.Background(), id); errors.Is(err, ledger.ErrNotFound) {
		_ = os.RemoveAll(s.jobDir(id))
	}
}
