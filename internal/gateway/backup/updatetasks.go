package backup

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// The reasons that a restore gives a task up for.
const (
	unknownOutcome = "the ledger was restored from a backup, and nothing else records what became of this task"
	neverStarted   = "it had not started when the ledger was restored from a backup, " +
		"which lacks what it was waiting for"
)

// update brings a backup up to date, in one transaction.
//
// Whatever was still to do when the backup was made may have been done since. Where a run directory
// tells, the ledger is made to agree with it. Where none does, the work is not started again.
type update struct {
	tx      *ledger.Tx
	runs    []run
	revoked []string
	journal ledger.Journal
	jobs    cron.Restore
	report  *Report

	// waiting are the later tasks that are known not to have started, and are to join the queue.
	waiting []run
	// inDoubt are the later tasks that cannot go on, by id, with the reason.
	inDoubt map[task.ID]string
}

func (u *update) apply(ctx context.Context) error {
	u.inDoubt = map[task.ID]string{}
	// The order matters. Every start is entered before any end, or an end could queue or skip a task
	// that has in fact run. Jobs move on before their runs end, which is what removes a one-shot.
	for _, step := range []func(context.Context) error{
		u.skipEventIDs, u.revokeTokens, u.restoreQueues, u.restoreJobs, u.addLaterTasks, u.enterStarts, u.enterEnds,
		u.undoOldPauses, u.giveUpTheRest, u.enterDeliveries, u.queueWaiting, u.enterReruns, u.finishJobs,
		u.removeQueues, u.restoreWorktrees, u.resetSessions,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return u.count(ctx)
}

// at makes a change as of an earlier time, so that the records get the times that they first had.
func (u *update) at(when task.Time, change func() error) error {
	now := u.tx.Now
	defer func() { u.tx.Now = now }()
	u.tx.Now = cmp.Or(when, now)
	return change()
}

// loadActive returns nil for a task that has ended, or that the ledger does not have.
func (u *update) loadActive(ctx context.Context, id task.ID) (*ledger.TxTask, error) {
	t, err := u.tx.Load(ctx, id)
	if errors.Is(err, ledger.ErrNotFound) || err == nil && !t.Status.Active() {
		return nil, nil
	}
	return t, err
}

func (u *update) activeTasks(ctx context.Context) ([]task.Task, error) {
	return u.tx.SelectTasks(ctx, `WHERE `+ledger.IsActiveSQL+` ORDER BY t.created_order`)
}

// addLaterTasks stores the tasks that were admitted after the backup, and queues none of them.
func (u *update) addLaterTasks(ctx context.Context) error {
	for _, r := range u.runs {
		_, known, err := u.tx.FindTask(ctx, r.id)
		if err != nil {
			return err
		}
		if !known && r.Admitted == nil && !r.retired {
			u.report.Unknown = append(u.report.Unknown, r.id)
		}
		if known || r.Admitted == nil {
			continue
		}
		u.report.Later++
		switch {
		case r.Ended != nil:
		case !r.Admitted.Task.IsProcess():
			u.inDoubt[r.id] = unknownOutcome
		case r.attempt > 0 || r.retired:
		case r.Admitted.standsAlone():
			u.waiting = append(u.waiting, r)
			continue
		default:
			u.inDoubt[r.id] = neverStarted
		}
		if err := u.create(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// standsAlone reports whether only the queue and the tasks that it needs decide when a task starts.
// It is not so for a flow's step, a job's run or an agent's command.
func (a *admission) standsAlone() bool { return a.Task.Kind == "" && a.Via == "" && !a.Gated }

func (u *update) create(ctx context.Context, r run) error {
	a, err := u.fit(ctx, r.Admitted)
	if err != nil {
		return err
	}
	return u.at(r.createdAt(), func() error {
		_, err := u.tx.Create(ctx, a)
		return err
	})
}

// fit returns an admission without its ties to what the backup lacks, and with no needs.
func (u *update) fit(ctx context.Context, stored *admission) (ledger.Admission, error) {
	a := ledger.Admission{Task: stored.Task, Request: stored.Request, Notes: stored.Notes}
	a.Destination, a.Via, a.Depth = stored.Destination, stored.Via, stored.WakeDepth
	t := &a.Task
	t.ParentFlowID = ""
	if t.IsStep() || t.Kind == task.KindFlow {
		t.Kind = ""
	}
	if a.Request != nil && a.Request.Session != "" {
		a.Session = &ledger.SessionRef{Key: t.ChildSessionKey, AgentID: t.AgentID, Kind: task.SessionACP}
	}
	if err := u.tx.EnsureQueue(ctx, t.Queue); err != nil {
		return a, err
	}
	parent, _, err := u.tx.FindTask(ctx, t.ParentTaskID)
	if parent.CancelRequestedAt != 0 {
		t.ParentTaskID = "" // The ledger would refuse it a child.
	}
	if err != nil || t.Key == "" {
		return a, err
	}
	// The backup may have a task with this key that was pruned before the key was used again.
	return a, u.tx.UpdateTasks(ctx,
		`UPDATE task_runs SET idempotency_key = NULL WHERE idempotency_key = $1 RETURNING task_id`, t.Key)
}

// enterStarts marks as running each task that a shim has started, at its latest attempt. The engine
// then adopts it, as after any crash.
func (u *update) enterStarts(ctx context.Context) error {
	before := u.tx.LastID()
	for _, r := range u.runs {
		t, err := u.loadActive(ctx, r.id)
		if err != nil {
			return err
		}
		if t == nil {
			continue
		}
		if err := u.enterStart(ctx, t, r); err != nil {
			return err
		}
	}
	return u.tx.Send(ctx, `DELETE FROM task_outbox WHERE event_id > $1`, before) // The starts are old news.
}

func (u *update) enterStart(ctx context.Context, t *ledger.TxTask, r run) error {
	startedAt := r.startedAt
	if r.Ended != nil {
		startedAt = r.Ended.StartedAt
	}
	if r.retired && r.Ended == nil {
		t.MaxAttempts = max(t.Attempt, r.attempt) // Its end is the shim's to tell, and no retry follows.
	}
	awaitsRetry := r.attempt > 0 && r.attempt < t.Attempt
	if startedAt == 0 || awaitsRetry || t.RunsNothing() && t.Status == task.Running {
		return u.tx.Save(ctx, t)
	}
	wasQueued, err := u.tx.Dequeue(ctx, t.ID)
	if err != nil || !wasQueued && t.Status == task.Running && r.attempt <= t.Attempt {
		return cmp.Or(err, u.tx.Save(ctx, t))
	}
	if t.Status == task.Queued && t.ApprovalID != "" {
		t.ApprovalID = "" // It started, so it was approved.
		err := u.tx.Send(ctx, `UPDATE task_approvals SET decision = $2 WHERE task_id = $1`, t.ID, task.Approved)
		if err != nil {
			return err
		}
	}
	t.Attempt, t.GoneSince = max(t.Attempt, r.attempt), 0
	return u.at(startedAt, func() error { return u.tx.Start(ctx, t) })
}

// enterEnds repeats the ends that the old ledger had recorded, in their order, with their effects on
// flows, jobs and the tasks that waited.
func (u *update) enterEnds(ctx context.Context) error {
	before := u.tx.LastID()
	var ends []task.Task
	for _, r := range u.runs {
		switch {
		case r.Ended != nil:
			ends = append(ends, *r.Ended)
		case r.retired && r.attempt == 0:
			ends = append(ends, task.Task{ID: r.id, Status: task.Lost, Error: unknownOutcome, EndedAt: u.tx.Now})
		}
	}
	slices.SortStableFunc(ends, func(a, b task.Task) int { return cmp.Compare(a.EndedAt, b.EndedAt) })
	for _, ended := range ends {
		if err := u.cancelFlow(ctx, ended); err != nil {
			return err
		}
	}
	for _, ended := range ends {
		if err := u.enterEnd(ctx, ended); err != nil {
			return err
		}
	}
	// A message that belongs to no task, such as that a job has recovered, is in no journal.
	return u.tx.Send(ctx, `DELETE FROM task_outbox WHERE event_id > $1 AND type = $2`, before, ledger.NoticeMessage)
}

// hasSteps reports whether a task is that of a flow in the ledger. It then ends with its last step.
func (u *update) hasSteps(ctx context.Context, id task.ID) (bool, error) {
	steps, err := u.tx.Number(ctx, `SELECT COUNT(*) FROM flow_steps WHERE flow_id = $1`, id)
	return steps > 0, err
}

// cancelFlow repeats the cancel of a flow, which the ends of its steps would not tell of.
func (u *update) cancelFlow(ctx context.Context, ended task.Task) error {
	if ended.Status != task.Cancelled || !ended.RunsNothing() {
		return nil
	}
	isFlow, err := u.hasSteps(ctx, ended.ID)
	if !isFlow {
		return err
	}
	return u.at(cmp.Or(ended.CancelRequestedAt, ended.EndedAt), func() error {
		_, err := u.tx.CancelTree(ctx, ended.ID, ended.Error)
		return err
	})
}

func (u *update) enterEnd(ctx context.Context, ended task.Task) error {
	t, err := u.loadActive(ctx, ended.ID)
	if t == nil {
		return err
	}
	if isFlow, err := u.hasSteps(ctx, t.ID); isFlow || err != nil {
		return err
	}
	t.Attempt, t.CancelRequestedAt = max(t.Attempt, ended.Attempt), ended.CancelRequestedAt
	t.Notify, t.Batch = cmp.Or(ended.Notify, t.Notify), ended.Batch
	t.Usage, t.TreeUsage, t.Model, t.Mode = ended.Usage, ended.TreeUsage, ended.Model, ended.Mode
	t.ToolUseCount, t.LastToolName = ended.ToolUseCount, ended.LastToolName
	t.Check, t.Changes = cmp.Or(ended.Check, t.Check), cmp.Or(ended.Changes, t.Changes)
	return u.at(ended.EndedAt, func() error {
		return u.finish(ctx, t, task.Ending{
			Status: ended.Status, ExitCode: ended.ExitCode, Signal: ended.Signal,
			Error: ended.Error, Summary: ended.Result(), Note: ended.Note, Files: ended.Files,
			Outputs: ended.Outputs,
		})
	})
}

// finish ends a task whatever retries it has left.
func (u *update) finish(ctx context.Context, t *ledger.TxTask, end task.Ending) error {
	if t.ApprovalID != "" {
		t.ApprovalID = ""
		err := errors.Join(
			u.tx.Send(ctx, `UPDATE task_approvals SET decision = $2 WHERE task_id = $1 AND decision IS NULL`,
				t.ID, task.Withdrawn),
			u.tx.Send(ctx, `DELETE FROM task_outbox WHERE task_id = $1 AND type = $2`, t.ID, ledger.NoticeApproval))
		if err != nil {
			return err
		}
	}
	return u.tx.Finish(ctx, t, end)
}

// enterDeliveries takes out of the outbox the results whose delivery had been settled.
func (u *update) enterDeliveries(ctx context.Context) error {
	for _, r := range u.runs {
		status := r.Delivery
		if r.Ended != nil {
			status = cmp.Or(status, r.Ended.Delivery)
		}
		if status == "" || status == task.DeliveryPending || status == task.DeliverySessionQueued {
			continue
		}
		t, err := u.tx.Load(ctx, r.id)
		// Its owner has yet to hear of a flow that now ends otherwise than it did.
		if errors.Is(err, ledger.ErrNotFound) || err == nil && (t.Status.Active() || r.endedOtherwise(t.Task)) {
			continue
		}
		if err != nil {
			return err
		}
		t.Delivery = status
		if status == task.DeliveryFailed {
			t.DeliveryError = cmp.Or(t.DeliveryError, "errand gave up on it before the ledger was restored")
			err = u.tx.Send(ctx, `UPDATE task_outbox SET failed = 1 WHERE task_id = $1`, t.ID)
		} else {
			t.DeliveryError = ""
			err = u.tx.DropNotices(ctx, t.ID)
		}
		if err = cmp.Or(err, u.tx.Save(ctx, t)); err != nil {
			return err
		}
	}
	return nil
}

// enterReruns marks the tasks that have been run again. They would otherwise count as failures once
// more, and a rerun of all failures would repeat their work.
func (u *update) enterReruns(ctx context.Context) error {
	for _, r := range u.runs {
		if r.Admitted == nil || r.Admitted.RerunOf == "" {
			continue
		}
		if err := u.tx.MarkRerun(ctx, r.Admitted.RerunOf, r.id); err != nil {
			return err
		}
	}
	return nil
}

// giveUpTheRest ends each task that could have run since the backup without leaving a trace, such as
// a built-in agent's turn. One end can release another such task, so it goes on until none is left.
func (u *update) giveUpTheRest(ctx context.Context) error {
	hasDirectory := map[task.ID]bool{}
	for _, r := range u.runs {
		hasDirectory[r.id] = true
	}
	for again := true; again; {
		active, err := u.activeTasks(ctx)
		if err != nil {
			return err
		}
		again = false
		for _, seen := range active {
			t, err := u.loadActive(ctx, seen.ID)
			if err != nil {
				return err
			}
			if t == nil {
				continue
			}
			reason, err := u.whyLost(ctx, t.Task, hasDirectory[t.ID])
			if err == nil && reason != "" {
				again = true
				u.report.Lost++
				err = u.finish(ctx, t, task.Ending{Status: task.Lost, Error: reason})
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// whyLost returns "" for an active task that can go on.
func (u *update) whyLost(ctx context.Context, t task.Task, hasDirectory bool) (string, error) {
	if reason, ok := u.inDoubt[t.ID]; ok {
		return reason, nil
	}
	// A batch that the backup has is there with all its tasks, and ends with the last of them.
	if t.IsProcess() && hasDirectory || t.LeadsBatch() || !t.Runner.Local() {
		return "", nil
	}
	// A task cannot have started before all that it needs has ended, nor a flow have ended before its steps.
	needs, err := u.tx.Needs(ctx, t.ID)
	if err != nil || slices.ContainsFunc(needs, func(n task.Need) bool { return n.Task.Status.Active() }) {
		return "", err
	}
	return unknownOutcome, nil
}

// queueWaiting admits the later tasks that had not started, if the ledger has all that they need.
func (u *update) queueWaiting(ctx context.Context) error {
	for _, r := range u.waiting {
		a, err := u.fit(ctx, r.Admitted)
		if err != nil {
			return err
		}
		for _, n := range r.Admitted.Needs {
			_, found, err := u.tx.FindTask(ctx, n.ID)
			if err != nil {
				return err
			}
			if found {
				a.Needs = append(a.Needs, ledger.Need{Name: n.Name, ID: n.ID, AnyEnd: n.AnyEnd})
			}
		}
		if len(a.Needs) < len(r.Admitted.Needs) {
			u.report.Lost++
			t, err := u.tx.Create(ctx, a)
			if err == nil {
				err = u.finish(ctx, t, task.Ending{Status: task.Lost, Error: neverStarted})
			}
			if err != nil {
				return err
			}
			continue
		}
		err = u.at(r.createdAt(), func() error {
			_, err := u.tx.Admit(ctx, a)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (u *update) count(ctx context.Context) error {
	exited := map[task.ID]bool{}
	for _, r := range u.runs {
		exited[r.id] = r.exited
	}
	active, err := u.activeTasks(ctx)
	for _, t := range active {
		if t.Status == task.Queued {
			u.report.Queued++
		} else if !exited[t.ID] {
			u.report.Running++
		}
	}
	return err
}
