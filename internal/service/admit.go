package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// draft is a task on its way into the ledger.
type draft struct {
	ledger.Admission
	// private is what the caller sent; Admission has it with secrets masked.
	private rundir.Private
	env     []string
	secrets secret.Set
	// reader is set if the caller will read all of the output.
	reader *api.Reader
	// steps are the drafts of Steps.
	steps []*draft
}

// newDraft applies what all ways of making a task have in common. known are
// secrets besides those of env and of the gateway.
func (s *Service) newDraft(
	ctx context.Context, c api.Common, runtime task.Runtime, env []string, known ...string,
) (*draft, error) {
	policy, err := chooseIfSet("the notify policy", c.Notify, task.NotifyPolicies()...)
	id, idErr := newID("taskId", c.TaskID)
	on, onErr := s.placement(c.On)
	err = cmp.Or(err, idErr, onErr, checkSizes(
		sized{"the label", len(c.Label), maxLabel}, sized{"the key", len(c.Key), maxName},
		sized{"the requester", len(c.Requester), maxName}, sized{"the webhook URL", len(c.Webhook), maxURL}))
	if err != nil {
		return nil, err
	}
	d := &draft{env: env, reader: c.Reader, secrets: slices.Concat(secret.InEnv(env), s.Secrets(), known)}
	d.Task = task.Task{
		ID: id, RunID: string(id), Runtime: runtime, Scope: task.ScopeSystem, Key: strings.TrimSpace(c.Key),
		Label: plain.Line(d.secrets.Redact(c.Label)), ParentTaskID: callerOf(ctx), On: on,
		OwnerKey: cmp.Or(plain.Line(c.Requester), api.DefaultOwner),
	}
	d.Notes = ledger.RequestNotes{Env: ledger.EnvKept, EnvNode: s.Ledger.Node()}
	if env == nil && runtime == task.Subagent {
		d.Notes = ledger.RequestNotes{Env: ledger.EnvNone}
	}
	if c.FlowID != "" {
		flow, err := s.Ledger.LookupFlow(ctx, string(c.FlowID))
		if err != nil {
			return nil, withHint(err, listFlows)
		}
		d.Task.ParentFlowID, d.Task.OwnerKey = flow.ID, cmp.Or(plain.Line(c.Requester), flow.OwnerKey)
	} else if c.Requester == "" && d.Task.ParentTaskID != "" {
		// A task that fans out must not push aside the person who started it.
		d.Task.OwnerKey = "task:" + plain.Fit(string(d.Task.ParentTaskID), 64)
	}

	// What an agent starts through a command counts towards its breaker too.
	if d.Task.ParentTaskID != "" {
		if d.Depth, err = s.Ledger.WakeDepth(ctx, d.Task.ParentTaskID); err != nil {
			return nil, err
		}
	}
	err = s.address(ctx, d, c)
	usual := task.Silent
	if d.Destination != "" || d.Via != "" || runtime == task.ACP || runtime == task.Subagent {
		usual = task.DoneOnly
	}
	d.Task.Notify = cmp.Or(policy, usual)
	return d, err
}

// newID returns the caller's UUID in its usual spelling, or a new one.
func newID[T ~string](field string, given T) (T, error) {
	if given == "" {
		return T(uuid.NewString()), nil
	}
	id, err := uuid.Parse(string(given))
	if err != nil {
		return "", invalid("%s must be a UUID, or left out", field)
	}
	return T(id.String()), nil
}

func (d *draft) sendToWebhook(address string) error {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		// The address is not repeated: it may hold a password.
		return invalid("the webhook is not an HTTP address; write it in full, such as https://example.com/hook")
	}
	if _, err := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16); err != nil {
		return invalid("the webhook's port must be at most 65535")
	}
	d.private.Webhook = u.String()
	d.Task.Origin = &task.Origin{Channel: task.ChannelWebhook, To: d.secrets.HideURL(*u)}
	d.Destination = fmt.Sprintf("%s %x", task.ChannelWebhook, sha256.Sum256([]byte(d.private.Webhook)))
	return nil
}

// masked reports whether the ledger's copy shows a mask. Such a copy is never used
// as it stands, even if the caller typed the mask.
func (d *draft) masked() bool {
	var stored rundir.Private
	if d.Request != nil {
		stored.Request = *d.Request
	}
	if d.Task.Origin != nil {
		stored.Webhook = d.Task.Origin.To
	}
	return strings.Contains(stored.Text(), secret.Mask)
}

// admit stores the draft's files and then its row. When it returns, the task
// survives any crash.
func (s *Service) admit(ctx context.Context, d *draft) (t task.Task, err error) {
	id := d.Task.ID
	// Two requests with one id would otherwise write, and remove, the same files.
	defer s.admitting.lock(id)()
	earlier, found, err := s.Ledger.Existing(ctx, id, d.Task.Key)
	if err != nil {
		return task.Task{}, err
	}
	if found {
		return earlier, s.checkSameRequest(ctx, d, earlier)
	}
	err = s.storeFiles(ctx, d)
	if err == nil && d.reader != nil && d.Task.Runner == task.RunnerProcess {
		err = s.Files.AddReader(ctx, id, *d.reader)
	}
	if err == nil {
		seam.At(seam.FilesStored)
		t, err = s.Ledger.Admit(ctx, d.Admission)
		seam.At(seam.Admitted)
	}
	if t.ID != id { // It was refused, or another caller had the same key.
		s.tidyFiles(ctx, d)
		if err == nil {
			err = s.checkSameRequest(ctx, d, t)
		}
	}
	return t, err
}

// storeFiles stores what a draft and its steps keep outside the ledger.
func (s *Service) storeFiles(ctx context.Context, d *draft) error {
	const sideBySide = 16 // They then share the disk's flushes.
	var steps errgroup.Group
	steps.SetLimit(sideBySide)
	for _, step := range d.steps {
		steps.Go(func() error { return s.storeFiles(ctx, step) })
	}
	var private *rundir.Private
	if d.masked() {
		d.private.Secrets = task.OSStrings(d.secrets.FoundIn(d.private.Text()))
		private = &d.private
	}
	if err := steps.Wait(); err != nil || d.Task.Runner != task.RunnerProcess && d.env == nil && private == nil {
		return err
	}
	travelling := append([]string{rundir.EnvNamed}, d.private.Request.PassEnv...)
	return errors.Join(s.Files.Save(d.Task.ID, d.env, private),
		s.Files.Send(ctx, d.Task.ID, d.env, travelling, private))
}

// tidyFiles deletes the files of a draft that is not to run. Tidy looks at the ledger
// first, in case a commit that reported failure went through.
func (s *Service) tidyFiles(ctx context.Context, d *draft) {
	for _, d := range append([]*draft{d}, d.steps...) {
		_ = s.Files.Tidy(context.WithoutCancel(ctx), d.Task.ID) // Whatever stays is tidied by a sweep.
	}
}
