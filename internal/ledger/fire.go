package ledger

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// ErrJobMoved reports that a job was edited, removed or fired since it was read.
var ErrJobMoved = Conflict("the job changed meanwhile; try again")

// Run is one run of a job on its way into the ledger.
type Run struct {
	// Admission needs at least its task's id. The ledger makes that a task of the job.
	Admission
	Detail task.RunDetail
	// Skip is why it is not to run, and Failure why it cannot.
	Skip, Failure string
	// Event is the work of a run that is a system event.
	Event *SystemEvent
}

// SystemEvent is an item for a session.
type SystemEvent struct {
	To      SessionRef
	Text    string
	Urgency int
	Route   *task.Route
}

// Fire stores the runs for a job's due times, oldest first, and moves the job on to
// next, or disables it if that is zero. Both happen or neither does, so each due time
// gets one record. seen is the job as the caller read it.
func (l *Ledger) Fire(ctx context.Context, seen Job, runs []Run, next task.Time) ([]task.Task, error) {
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) ([]task.Task, error) {
		before, err := tx.Job(ctx, seen.ID)
		if errors.Is(err, ErrNotFound) ||
			err == nil && (!before.Enabled || before.Revision != seen.Revision || before.DueAt != seen.DueAt) {
			return nil, ErrJobMoved
		}
		if err != nil {
			return nil, err
		}
		j := before
		j.DueAt, j.Enabled = next, next != 0
		for _, r := range runs {
			j.State.LastDueAt = max(r.Detail.DueAt, r.Detail.Through)
		}
		if err := tx.saveJob(ctx, before, j); err != nil {
			return nil, err
		}
		waiting, err := tx.waitingRuns(ctx, j.ID)
		if err != nil {
			return nil, err
		}
		tasks, err := tx.addRuns(ctx, j, runs)
		if err != nil {
			return nil, err
		}
		return tasks, tx.reportMissed(ctx, j.ID, tasks, len(waiting))
	})
}

// reportMissed records which of a job's new runs did not happen, and alerts the job's owner.
// waiting is how many earlier runs had not started by the time that these were due.
func (tx *Tx) reportMissed(ctx context.Context, id task.JobID, runs []task.Task, waiting int) error {
	missed := task.MissedRuns{At: tx.Now}
	var latest task.Task
	for _, t := range runs {
		detail := t.RunDetail()
		switch {
		case detail.Missed:
			missed.Count += max(detail.Count, 1)
			missed.Reason = t.SkipReason()
		case missed.Count == 0 && waiting > 0 && t.Status == task.Queued:
			missed.Reason = describe.Count(waiting+1, "run waits", "runs wait") + " behind one that is still going"
		default:
			continue
		}
		latest, missed.DueAt = t, max(detail.DueAt, detail.Through)
	}
	if latest.ID == "" {
		return nil
	}
	before, err := tx.Job(ctx, id)
	if err != nil {
		return err
	}
	j := before
	alert := schedule.RecordMissed(&j.Job, missed)
	if err := tx.saveJob(ctx, before, j); err != nil || !alert {
		return err
	}
	if latest.Status.Active() {
		return tx.alertOfWaiting(ctx, latest, j)
	}
	run, err := tx.Load(ctx, latest.ID)
	if err != nil {
		return err
	}
	return tx.reportRun(ctx, run, j, describe.Missed(j.Job))
}

// alertOfWaiting reports a job's runs that have yet to start. No task has ended, so a webhook gets
// a progress notice of the latest.
func (tx *Tx) alertOfWaiting(ctx context.Context, run task.Task, j Job) error {
	to := run.Origin
	if j.FailureAlert.Channel != "" {
		to = &j.FailureAlert.Origin
	}
	switch {
	case to == nil:
		return nil
	case to.Channel != task.ChannelWebhook:
		return tx.EnqueueMessage(ctx, Content{To: *to, Text: describe.Missed(j.Job), Plain: true}, nil)
	}
	w, err := tx.DeliveryRoute(ctx, run.ID)
	if err != nil {
		return err
	}
	run.Progress = j.State.Missed.Reason
	return tx.EnqueueNotice(ctx, Notice{
		TaskID:      run.ID,
		Destination: w.Destination,
		Type:        NoticeProgress,
		At:          tx.Now,
		Task:        &run,
	})
}

// RunNow stores a run that is outside a job's schedule, unless its task is there already.
func (l *Ledger) RunNow(ctx context.Context, seen Job, r Run) (task.Task, error) {
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) (task.Task, error) {
		if earlier, found, err := tx.Existing(ctx, r.Task.ID, ""); found || err != nil {
			return earlier, err
		}
		j, err := tx.Job(ctx, seen.ID)
		if err != nil || j.Revision != seen.Revision {
			return task.Task{}, cmp.Or(err, ErrJobMoved)
		}
		tasks, err := tx.addRuns(ctx, j, []Run{r})
		if err != nil {
			return task.Task{}, err
		}
		return tasks[0], nil
	})
}

// UnfinishedRuns returns the runs of a job that have not ended.
func (r Reader) UnfinishedRuns(ctx context.Context, id task.JobID) ([]task.Task, error) {
	return r.SelectTasks(ctx, `WHERE `+isUnfinishedRun+` AND t.source_id = $1`, id)
}

// activeRuns returns the runs of a job that wait or are still going. One whose runner is gone is
// not going, though it stays unfinished for the grace period.
func (r Reader) activeRuns(ctx context.Context, id task.JobID) ([]task.ID, error) {
	return sqldb.All(ctx, r, sqldb.OneText[task.ID],
		`SELECT t.task_id FROM task_runs t WHERE `+isUnfinishedRun+` AND t.source_id = $1 AND t.gone_since IS NULL`, id)
}

func (tx *Tx) addRuns(ctx context.Context, j Job, runs []Run) (tasks []task.Task, err error) {
	earlier, err := tx.activeRuns(ctx, j.ID)
	if err != nil {
		return nil, err
	}
	active := len(earlier)
	for _, r := range runs {
		switch {
		case r.Skip != "", r.Detail.Broken:
		case len(earlier) > 0 && j.Overlap == task.OverlapSkip:
			r.Skip = "the run before it, task " + earlier[0].Short() + ", was still going"
			r.Detail.Missed = r.Detail.DueAt != 0
		case active >= task.MaxWaitingRuns:
			r.Skip = fmt.Sprintf("%d earlier runs were still active, which is the limit", active)
			r.Detail.Missed = r.Detail.DueAt != 0
		case r.Event == nil && tx.opts.Hooks.Jobs.Exceeded(j.AgentID, j.State.WakeDepth):
			r.Skip = "the agent that added the job had been woken too many times in a row by its own work (max_wakes)"
			err = tx.tripFor(ctx, j)
		}
		if err != nil {
			return nil, err
		}
		// Runs that catch up go one after another, even where an overlap is skipped.
		t, err := tx.addRun(ctx, j, r, active > 0 && j.Overlap != task.OverlapAllow)
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, t)
		if t.Status.Active() {
			active++
		}
	}
	return tasks, nil
}

// tripFor tells a job's owner that the breaker has stopped it.
func (tx *Tx) tripFor(ctx context.Context, j Job) error {
	if j.Delivery.Mode == task.DeliverAnnounce && j.Delivery.Channel != task.ChannelLast {
		return tx.opts.Hooks.Jobs.Announce(ctx, tx, j.SessionKey, &task.Route{Origin: j.Delivery.Origin})
	}
	return tx.opts.Hooks.Jobs.Announce(ctx, tx, j.SessionKey, nil)
}

func (tx *Tx) addRun(ctx context.Context, j Job, r Run, mustWait bool) (task.Task, error) {
	a := r.Admission
	if r.Skip != "" {
		a, r.Detail.Deliver = Admission{Task: task.Task{ID: a.Task.ID}}, false
	}
	if r.Detail.Missed {
		a.Task.Origin, a.Destination = r.Task.Origin, r.Destination // It may have to carry an alert.
	}
	t := &a.Task
	t.Runtime, t.Kind, t.SourceID, t.Lane, t.Notify = task.Cron, task.KindRun, string(j.ID), task.LaneCron, task.Silent
	t.OwnerKey = "system:cron:" + string(j.ID)
	t.Scope = task.ScopeSystem
	t.ParentTaskID = ""
	t.Runner = cmp.Or(t.Runner, task.RunnerLedger)
	t.Label, t.Text, a.Depth = j.Name, cmp.Or(t.Text, j.Name), j.State.WakeDepth
	t.RunID = fmt.Sprintf("cron:%s:%d", j.ID, r.Detail.DueAt)
	if r.Detail.DueAt == 0 {
		t.RunID = fmt.Sprintf("cron:%s:%d:manual:%s", j.ID, tx.Now, t.ID.Short())
	}
	r.Detail.Kind = "cron-run"
	if r.Skip == "" && r.Failure == "" {
		r.Detail.Payload = j.Payload.Kind
	}
	t.Detail, _ = json.Marshal(r.Detail) // It holds only text and numbers.

	run, err := tx.Create(ctx, a)
	switch {
	case err != nil:
		return task.Task{}, err
	case r.Skip != "":
		err = tx.Skip(ctx, run, r.Skip)
	case r.Failure != "":
		err = tx.Finish(ctx, run, task.Ending{Status: task.Failed, Error: r.Failure})
	case r.Event != nil:
		err = tx.runEvent(ctx, run, *r.Event, a.Depth)
	case mustWait:
		err = tx.PauseBehind(ctx, run, behindJob(j.ID), "the job's earlier run", tx.LastID())
	default:
		err = tx.Launch(ctx, run, nil)
	}
	return run.Task, err
}

func (tx *Tx) runEvent(ctx context.Context, t *TxTask, e SystemEvent, depth int) error {
	end := task.Ending{Status: task.Succeeded, Summary: e.Text}
	if note, err := tx.opts.Hooks.Jobs.SendEvent(ctx, tx, e, depth); errors.Is(err, ErrConflict) {
		end = task.Ending{Status: task.Failed, Error: err.Error()}
	} else if err != nil {
		return err
	} else {
		end.Note = note
	}
	return tx.Finish(ctx, t, end)
}

// behindJob marks, in the queue, the runs that wait for an earlier run of a job.
func behindJob(id task.JobID) string { return "job " + string(id) }

func (r Reader) waitingRuns(ctx context.Context, id task.JobID) ([]task.ID, error) {
	return r.WaitingBehind(ctx, behindJob(id))
}

// nextRun launches the run that has waited longest, if no other is under way.
func (tx *Tx) nextRun(ctx context.Context, id task.JobID) error {
	waiting, err := tx.waitingRuns(ctx, id)
	if len(waiting) == 0 {
		return err
	}
	if active, err := tx.activeRuns(ctx, id); err != nil || len(active) > len(waiting) {
		return err
	}
	t, err := tx.Load(ctx, waiting[0])
	if err == nil {
		err = tx.Launch(ctx, t, nil)
	}
	return err
}

func (tx *Tx) skipWaiting(ctx context.Context, id task.JobID, reason string) error {
	waiting, err := tx.waitingRuns(ctx, id)
	if len(waiting) == 0 {
		return err
	}
	// Clear the waiting runs first, or cancelling one would start the next.
	if err := tx.ClearLine(ctx, behindJob(id)); err != nil {
		return err
	}
	for _, id := range waiting {
		t, err := tx.Task(ctx, id)
		if err == nil {
			_, err = tx.CancelTree(ctx, t.ID, describe.Skipped+reason)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
