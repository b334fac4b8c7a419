package ledger

import (
	"cmp"
	"context"
	"time"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// Progress is what a runner knows of work that is alive.
type Progress struct {
	// At is when the work last did anything, or zero if it has not yet.
	At      task.Time
	Summary string
	// WaitingFor is what the work needs of another task before it can go on.
	WaitingFor   string
	ToolUseCount int
	LastToolName string
	// Mode and Model are those that a coding agent works with.
	Mode, Model string
	// Usage is the attempt's. It is counted once, when the attempt ends.
	Usage task.Usage
	// TakesReplies says that a coding agent can be steered now. Replies are the ids of those that it has.
	TakesReplies bool
	Replies      []string
	// Approvals are all of the attempt's permission requests, as the work sees
	// them.
	Approvals []task.Approval
	// Hosts are all that the attempt's sandbox has let through or refused.
	Hosts []task.HostContact
	// AlsoRecord, if set, runs when the attempt ends, and stores what a feature keeps of it.
	AlsoRecord Hook
}

// signOfLife is how often work that only repeats itself is noted as active.
const signOfLife = time.Minute

// changes reports whether the progress is worth an event.
func (p Progress) changes(t task.Task) bool {
	return p.Summary != "" && p.Summary != t.Progress ||
		p.ToolUseCount > 0 && (t.ToolUseCount == nil || p.ToolUseCount != *t.ToolUseCount)
}

// changesAgent reports whether there is a new mode or model, which is stored with no event.
func (p Progress) changesAgent(t task.Task) bool {
	return p.Mode != "" && p.Mode != t.Mode || p.Model != "" && p.Model != t.Model
}

func (p Progress) applyTo(t *task.Task) {
	t.Mode, t.Model = cmp.Or(p.Mode, t.Mode), cmp.Or(p.Model, t.Model)
	t.Progress = cmp.Or(p.Summary, t.Progress)
	if p.ToolUseCount > 0 {
		t.ToolUseCount, t.LastToolName = &p.ToolUseCount, p.LastToolName
	}
}

// changesWait reports whether the row is wrong about what keeps the work from going on.
func (p Progress) changesWait(t task.Task) bool {
	return t.GoneSince != 0 || t.WaitingFor != p.WaitingFor && t.ApprovalID == "" && t.PausedAt == 0
}

func (p Progress) message(t task.Task) string {
	if p.WaitingFor != "" {
		return "waiting for " + p.WaitingFor
	}
	return t.Progress
}

// RecordProgress notes that t's attempt is alive, and how it is going. It writes
// only if something has changed, so it is cheap to call with the same report again. Each report of
// work that runs elsewhere is written, since nothing else shows that it is alive.
func (l *Ledger) RecordProgress(ctx context.Context, t task.Task, p Progress) (task.Task, error) {
	p.Summary, p.WaitingFor = sqldb.Clean(p.Summary), sqldb.Clean(p.WaitingFor) // Or they would never equal the stored.
	approvals, err := l.approvalChanges(ctx, t.ID, p.Approvals)
	if err != nil {
		return t, err
	}
	newHosts, err := l.hostNews(ctx, t.ID, p.Hosts)
	if err != nil {
		return t, err
	}
	reported := t.IsRemote() && p.At > t.LastEventAt
	unchanged := len(approvals)+len(newHosts) == 0 && !p.changes(t) && !p.changesAgent(t)
	if unchanged && !p.changesWait(t) && !reported && p.At.Sub(t.LastEventAt) < signOfLife {
		return t, nil
	}
	return l.changeAttempt(ctx, t, func(ctx context.Context, tx *Tx, t *TxTask) error {
		changed := p.changes(t.Task) || p.changesWait(t.Task)
		if t.GoneSince != 0 {
			t.GoneSince, t.Progress = 0, ""
		}
		if t.ApprovalID == "" {
			t.SetWait(task.Wait{For: p.WaitingFor})
		}
		p.applyTo(&t.Task)
		t.MarkActive(min(p.At, tx.Now))
		var err error
		if changed {
			err = tx.Record(ctx, t, task.EventProgress, p.message(t.Task))
		} else {
			err = tx.Save(ctx, t)
		}
		if err != nil {
			return err
		}
		if err := tx.syncApprovals(ctx, t, p.Approvals); err != nil {
			return err
		}
		return tx.recordHosts(ctx, t.Task, p.Hosts)
	})
}

// RecordStall notes why t's attempt cannot be started yet.
func (l *Ledger) RecordStall(ctx context.Context, t task.Task, waitingFor string) (task.Task, error) {
	if t.WaitingFor == sqldb.Clean(waitingFor) {
		return t, nil
	}
	return l.changeAttempt(ctx, t, func(ctx context.Context, tx *Tx, t *TxTask) error {
		t.SetWait(task.Wait{For: waitingFor})
		return tx.Record(ctx, t, task.EventStalled, "waiting for "+waitingFor)
	})
}

// RecordLostNode notes that a task waits for its node, which is lost, and tells whoever can act on that.
func (tx *Tx) RecordLostNode(ctx context.Context, t *TxTask) error {
	wait := describe.LostNodeWait(t.Node)
	if t.ApprovalID == "" { // An open request stays in sight.
		t.SetWait(wait)
	}
	if err := tx.Record(ctx, t, task.EventStalled, "waiting for "+wait.For); err != nil {
		return err
	}
	return tx.tellNotifyCommand(ctx, t, NoticeProgress)
}

// RecordGone notes that t's runner is gone, which frees its slot. The task
// stays active through the grace period.
func (l *Ledger) RecordGone(ctx context.Context, t task.Task, reason string) (task.Task, error) {
	return l.changeAttempt(ctx, t, func(ctx context.Context, tx *Tx, t *TxTask) error {
		if t.GoneSince != 0 {
			return nil
		}
		if err := tx.withdrawApprovals(ctx, t); err != nil {
			return err
		}
		message := reason
		if t.Progress != "" {
			message += "; its last progress: " + t.Progress
		}
		t.GoneSince, t.Progress = tx.Now, "its runner is gone: "+reason
		t.SetWait(task.Wait{})
		tx.WakeOnCommit(TopicQueue(t.Lane))
		return tx.Record(ctx, t, task.EventRunnerGone, message)
	})
}

// changeAttempt is ChangeTask for seen's attempt. It does nothing if that is no longer under way.
func (l *Ledger) changeAttempt(ctx context.Context, seen task.Task, change TaskChange) (task.Task, error) {
	return l.ChangeTask(ctx, seen.ID, func(ctx context.Context, tx *Tx, t *TxTask) error {
		underway, err := tx.isUnderway(ctx, t.Task, seen.Attempt)
		if !underway {
			return err
		}
		return change(ctx, tx, t)
	})
}

// isUnderway reports whether an attempt of t has begun and has not ended, and this
// node may record its progress and its end.
func (r Reader) isUnderway(ctx context.Context, t task.Task, attempt int) (bool, error) {
	if !t.Status.Active() || t.Attempt != attempt || !t.IsOn(r.Node()) && !t.IsRemote() {
		return false, nil
	}
	if t.Status == task.Running && t.PausedAt == 0 && t.Attempt == 1 && t.Node == r.Node() {
		return true, nil // Only a pause, a retry or a move puts a task back in the queue.
	}
	queued, err := r.inQueue(ctx, t.ID)
	return err == nil && !queued, err
}
