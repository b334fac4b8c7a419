package cron

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/task"
)

// This file stores runs as tasks: those that are due, and those that someone asks for.

// run is one run of a job, from the decision to make it until it is a task in the ledger.
type run struct {
	id     task.ID
	detail task.RunDetail
	// skip is why it is not to run, and failure why it cannot.
	skip, failure string
	// overlapExcused is set if an earlier run that is still active may be so because of a pause.
	overlapExcused bool
	// body is that of the webhook's delivery which started it, if one did.
	body []byte

	// draft has its work and its destination. A skipped run may have none.
	draft *admission.Draft
	// event is set if its work is to put a system event in the inbox of eventTo.
	event   *session.Item
	eventTo ledger.SessionRef
	// digest is set if that text is its whole result.
	digest string

	// stored is its task, once that is in the transaction.
	stored *ledger.TxTask
}

// newRun returns a run for a due time. That is zero for a run outside the schedule.
func newRun(due task.Time) *run {
	return &run{id: task.ID(uuid.NewString()), detail: task.RunDetail{Kind: "cron-run", DueAt: due}}
}

// lastDueAt returns the latest of the due times that the run stands for.
func (r *run) lastDueAt() task.Time { return max(r.detail.DueAt, r.detail.Through) }

// fire stores the runs for a job's due times, and moves the job on to next, or disables it if that
// is zero. Both happen or neither does. If the job has changed since it was seen, neither does, and
// the scheduler's next step sees it as it is.
func (c *Jobs) fire(ctx context.Context, seen job, runs []*run, next task.Time) error {
	err := c.withDrafts(ctx, seen, runs, func() error {
		seam.At(seam.JobDue)
		defer seam.At(seam.JobAdvanced)
		return c.Ledger.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
			return c.advance(ctx, tx, seen, runs, next)
		})
	})
	if errors.Is(err, errJobChanged) {
		return nil
	}
	return err
}

func (c *Jobs) advance(ctx context.Context, tx *ledger.Tx, seen job, runs []*run, next task.Time) error {
	before, _, err := findJob(ctx, tx.Reader, seen.ID)
	if !before.Enabled || before.Revision != seen.Revision || before.dueAt != seen.dueAt {
		return cmp.Or(err, errJobChanged)
	}
	j := before
	j.dueAt, j.Enabled = next, next != 0
	for _, r := range runs {
		j.State.LastDueAt = r.lastDueAt()
	}
	if err := saveJob(ctx, tx, before, j); err != nil {
		return err
	}
	waiting, err := tx.WaitingBehind(ctx, lineOf(j.ID))
	if err != nil {
		return err
	}
	if err := excusePaused(ctx, tx, before, runs); err != nil {
		return err
	}
	if err := c.storeRuns(ctx, tx, j, runs); err != nil {
		return err
	}
	return c.recordMissed(ctx, tx, j.ID, runs, len(waiting))
}

// RunNow runs a job outside its schedule, which does not move.
func (c *Jobs) RunNow(ctx context.Context, name string, in api.RunJob) (api.JobStarted, error) {
	return c.RunRevision(ctx, name, "", in)
}

// RunRevision is RunNow for a job as someone has seen it. An empty revision stands for any.
func (c *Jobs) RunRevision(ctx context.Context, name, revision string, in api.RunJob) (api.JobStarted, error) {
	mode, modeErr := input.Choose("the mode", cmp.Or(in.Mode, "force"), "force", "due", "if-enabled")
	id, idErr := input.IDOrNew("taskId", in.TaskID)
	j, err := c.lookup(ctx, name)
	err = cmp.Or(modeErr, idErr, err, CheckRevision(j.Job, revision))
	switch {
	case err != nil:
		return api.JobStarted{}, err
	case j.State.ApprovalTaskID != "":
		return api.JobStarted{}, input.Conflict("errand tasks show "+j.State.ApprovalTaskID.Short(),
			"an agent asked for the %s, and nobody has approved it yet", describe.Job(j.Job))
	case mode == "due":
		// What is due, the scheduler has started or is starting.
		return api.JobStarted{OK: true, Ran: new(false), Reason: "not-due"}, nil
	case mode == "if-enabled" && !j.Enabled:
		return api.JobStarted{OK: true, Ran: new(false), Reason: "disabled"}, nil
	}
	t, err := c.runOnce(ctx, j, id)
	started := api.JobStarted{OK: true, Enqueued: t.RunStatus() != task.RunSkipped, RunID: t.RunID, TaskID: t.ID}
	if !started.Enqueued {
		started.Ran, started.Reason = new(false), t.SkipReason()
	}
	return started, err
}

// runOnce stores a run with an id, unless a repeat of the request has done so.
func (c *Jobs) runOnce(ctx context.Context, seen job, id task.ID) (task.Task, error) {
	defer c.Admission.Lock(id)()
	t, found, err := c.Ledger.Existing(ctx, id, "")
	if found || err != nil {
		return t, err
	}
	r := newRun(0)
	r.id = id
	err = c.withDrafts(ctx, seen, []*run{r}, func() error {
		return c.Ledger.Write(ctx, func(ctx context.Context, tx *ledger.Tx) (err error) {
			if t, found, err = tx.Existing(ctx, id, ""); found || err != nil {
				return err // Another node of the fleet got the same request.
			}
			j, err := getJob(ctx, tx.Reader, seen.ID)
			if err != nil || j.Revision != seen.Revision {
				return cmp.Or(err, errJobChanged)
			}
			if err := c.storeRuns(ctx, tx, j, []*run{r}); err != nil {
				return err
			}
			t = r.stored.Task
			return nil
		})
	})
	return t, err
}

// withDrafts prepares runs, calls store, and then deletes the files of those that are not to run.
func (c *Jobs) withDrafts(ctx context.Context, j job, runs []*run, store func() error) (err error) {
	defer func() {
		for _, r := range runs {
			isActive := err == nil && r.stored != nil && r.stored.Status.Active()
			if r.draft != nil && !isActive {
				c.Admission.DiscardFiles(ctx, r.draft)
			}
		}
	}()
	if !j.hasWebhook() { // Its runs are not skipped for earlier ones, of which there may be many.
		if err := c.refreshActiveRuns(ctx, j.ID); err != nil {
			return err
		}
	}
	var lastMissed *run // It carries the alert for all that were missed, and so needs a destination.
	for _, r := range runs {
		if r.detail.Missed {
			lastMissed = r
		}
	}
	for _, r := range runs {
		if r.skip != "" && r != lastMissed {
			continue
		}
		if err := c.prepare(ctx, j, r); err != nil {
			return err
		}
	}
	return store()
}

func (c *Jobs) storeRuns(ctx context.Context, tx *ledger.Tx, j job, runs []*run) error {
	earlier, err := activeRuns(ctx, tx, j.ID)
	if err != nil {
		return err
	}
	active := len(earlier)
	for _, r := range runs {
		if r.skip == "" && !r.detail.Broken && !r.detail.Webhook {
			r.skip = whyOverlapSkips(j.Overlap, earlier, active)
			r.detail.Missed = r.skip != "" && r.detail.DueAt != 0 && !r.overlapExcused
		}
		if r.skip == "" && !r.detail.Broken && r.event == nil && c.MaxWakes.Exceeded(j.AgentID, j.State.WakeDepth) {
			r.skip = "the agent that added the job had been woken too many times in a row by its own work (max_wakes)"
			if err := reportWakeLimit(ctx, tx, c.MaxWakes, j); err != nil {
				return err
			}
		}
		if r.stored, err = tx.Create(ctx, r.admission(j, tx.Now)); err != nil {
			return err
		}
		// Runs that catch up go one after another, even where an overlap is skipped.
		mustWait := active > 0 && j.Overlap != task.OverlapAllow
		if err := c.begin(ctx, tx, j, r, mustWait); err != nil {
			return err
		}
		if r.stored.Status.Active() {
			active++
		}
	}
	return nil
}

// admission returns the run as it enters the ledger. A skipped run leaves its work behind.
func (r *run) admission(j job, now task.Time) (a ledger.Admission) {
	detail := r.detail
	if r.skip == "" {
		a = r.draft.Admission
	} else if detail.Missed && r.draft != nil {
		a.Task.Origin, a.Destination = r.draft.Task.Origin, r.draft.Destination // For the alert.
	}
	detail.JobSessionKey = j.SessionKey
	detail.Deliver = detail.Deliver && r.skip == ""
	if r.skip == "" && r.failure == "" {
		detail.Payload = j.Payload.Kind
	}
	a.Depth = j.State.WakeDepth

	t := &a.Task
	t.ID, t.Runtime, t.Kind, t.Lane = r.id, task.Cron, task.KindRun, task.LaneCron
	t.SourceID, t.OwnerKey, t.Scope = string(j.ID), "system:cron:"+string(j.ID), task.ScopeSystem
	t.Label, t.Text = j.Name, cmp.Or(t.Text, j.Name)
	t.Runner = cmp.Or(t.Runner, task.RunnerLedger)
	t.Notify = task.Silent             // See report.go.
	t.Detail, _ = json.Marshal(detail) // It holds only text and numbers.
	t.RunID = fmt.Sprintf("cron:%s:%d", j.ID, detail.DueAt)
	if detail.Webhook {
		t.RunID = fmt.Sprintf("cron:%s:%d:webhook:%s", j.ID, now, t.ID.Short())
	} else if detail.DueAt == 0 {
		t.RunID = fmt.Sprintf("cron:%s:%d:manual:%s", j.ID, now, t.ID.Short())
	}
	return a
}

// begin queues a run that has just been stored, or ends it if there is nothing to start.
func (c *Jobs) begin(ctx context.Context, tx *ledger.Tx, j job, r *run, mustWait bool) error {
	switch {
	case r.skip != "":
		return tx.Skip(ctx, r.stored, r.skip)
	case r.failure != "":
		return tx.Finish(ctx, r.stored, task.Ending{Status: task.Failed, Error: r.failure})
	case r.event != nil:
		return c.postEvent(ctx, tx, j, r)
	case r.digest != "":
		return tx.Finish(ctx, r.stored, task.Ending{Status: task.Succeeded, Summary: r.digest})
	case mustWait:
		return tx.PauseBehind(ctx, r.stored, lineOf(j.ID), "the job's earlier run", tx.LastID())
	}
	return tx.Launch(ctx, r.stored, nil)
}

// postEvent does all the work of a run that is a system event, and ends it.
func (c *Jobs) postEvent(ctx context.Context, tx *ledger.Tx, j job, r *run) error {
	r.event.Depth = j.State.WakeDepth
	note, err := session.SendInTx(ctx, tx, c.MaxWakes, r.eventTo, *r.event)
	if errors.Is(err, ledger.ErrConflict) { // The inbox is full.
		return tx.Finish(ctx, r.stored, task.Ending{Status: task.Failed, Error: err.Error()})
	}
	if err != nil {
		return err
	}
	return tx.Finish(ctx, r.stored, task.Ending{Status: task.Succeeded, Summary: r.event.Text, Note: note})
}
