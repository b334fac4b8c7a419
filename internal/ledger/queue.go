package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// The queue is the table task_queue. It has a row for each active task that no runner is working
// on: one that has not started, waits for a retry, or is paused. A row has:
//
//   - lane: the slots that the task waits for. A paused task is in the free lane until it is released.
//   - not_before: when it is due. Never means that only a release can make it so.
//   - queue and stage: the named queue of its task, and whether a pause or a limit holds it. See next.go.
//   - priority, round and seq: the order in which due rows are claimed. An owner has at most one new
//     task of a queue and a priority in each round, so owners and queues take turns. Retries and
//     released tasks are in round 0, ahead of all others of their priority.
//   - behind: the line that it waits in, if any. See PauseBehind.
//   - place: in a fleet, the label or name of the nodes that may claim it.
//
// The ledger decides the order. The engine decides how many tasks to claim, from the lane's limit.

// WaitingForSlot is what a task waits for when nothing but the queue holds it up.
const WaitingForSlot = describe.FreeSlot

// Enqueue puts a new task in the earliest round that has not begun and has no task of its owner.
// A round that has begun takes no more, or a few busy owners could keep it from ever ending.
func (tx *Tx) Enqueue(ctx context.Context, t *TxTask) error { return tx.enqueueInLane(ctx, t, t.Lane) }

func (tx *Tx) enqueueInLane(ctx context.Context, t *TxTask, lane task.Lane) error {
	latest, err := tx.Number(ctx, `SELECT MAX(round) FROM (
		SELECT round FROM queue_round
		UNION ALL SELECT MAX(round) FROM task_queue WHERE owner_key = $1 AND queue = $2 AND priority = $3) rounds`,
		t.OwnerKey, t.Queue, t.Priority)
	if err != nil {
		return err
	}
	return tx.PutInQueue(ctx, t, lane, latest+1, 0)
}

// PutInQueue gives a task its row in the queue. Round 0 is ahead of all others.
func (tx *Tx) PutInQueue(ctx context.Context, t *TxTask, lane task.Lane, round int64, notBefore task.Time) error {
	stage := stageOf(t.Task)
	if t.PausedAt != 0 {
		stage = stageGoesOn // A deadline is kept through a pause of its queue.
	}
	err := tx.Send(ctx,
		`INSERT INTO task_queue (task_id, owner_key, round, seq, not_before, lane, queue, priority, stage)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
		t.ID, t.OwnerKey, round, tx.LastID(), notBefore, lane, t.Queue, t.Priority, sqldb.Number(&stage))
	if err != nil || notBefore == Never {
		return err
	}
	return tx.offer(ctx, t.Task, lane)
}

// Dequeue takes a task out of the queue, and reports whether it was there.
func (tx *Tx) Dequeue(ctx context.Context, id task.ID) (bool, error) {
	n, err := tx.Exec(ctx, `DELETE FROM task_queue WHERE task_id = $1`, id)
	return n > 0, err
}

func (r Reader) inQueue(ctx context.Context, id task.ID) (bool, error) {
	n, err := r.Number(ctx, `SELECT COUNT(*) FROM task_queue WHERE task_id = $1`, id)
	return n > 0, err
}

// Working returns the tasks of some runners that run in a lane of this node, and wait for nothing.
func (r Reader) Working(ctx context.Context, lane task.Lane, runners []task.Runner) ([]task.ID, error) {
	var where sqldb.Where
	where.Add(`t.status = 'running' AND COALESCE(t.lane, '') = %s AND COALESCE(t.node, '') = %s`, lane, r.Node())
	sqldb.In(&where, `t.runner`, runners)
	where.Add(`t.approval_id IS NULL AND t.gone_since IS NULL`)
	where.Add(`NOT EXISTS (SELECT 1 FROM task_queue q WHERE q.task_id = t.task_id)`)
	return sqldb.All(ctx, r, sqldb.OneText[task.ID], `SELECT t.task_id FROM task_runs t `+where.String(), where.Args...)
}

// Decline is part of engine.Queue. It does nothing, as only a fleet has other nodes to pass work to.
func (*Ledger) Decline(context.Context, task.Lane) error { return nil }

// Claim takes up to n tasks from a lane and marks them running. The caller then has their runners
// start them. After a crash, each runner can tell whether that happened.
func (l *Ledger) Claim(ctx context.Context, lane task.Lane, n int) ([]task.Task, error) {
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) (claimed []task.Task, err error) {
		due, err := tx.nextInLane(ctx, lane, n)
		if len(due) == 0 {
			return nil, err
		}
		if lane == task.LanePool || due[0].stage == stageNeedsPlace {
			// The rounds up to the claimed tasks' have now begun.
			begun := slices.MaxFunc(due, func(a, b queueRow) int { return cmp.Compare(a.round, b.round) }).round
			if err := tx.Send(ctx, `UPDATE queue_round SET round = $1 WHERE round < $1`, begun); err != nil {
				return nil, err
			}
		}
		for _, row := range due {
			t, err := tx.claim(ctx, row)
			if err != nil {
				return nil, err
			}
			if t != nil {
				claimed = append(claimed, t.Task)
			}
		}
		return claimed, nil
	})
}

// claim starts a task that is due. It returns nil if the task cannot start after all.
func (tx *Tx) claim(ctx context.Context, row queueRow) (*TxTask, error) {
	const dequeue = `DELETE FROM task_queue WHERE task_id = $1`
	t, err := tx.Load(ctx, row.id)
	if errors.Is(err, ErrNotFound) || err == nil && !t.Status.Active() {
		return nil, tx.Send(ctx, dequeue, row.id) // A damaged row must not block the queue.
	}
	if err != nil {
		return nil, err
	}
	startTimeHasCome := t.StartAt != 0 && t.WaitsForNeeds()
	if t.PausedAt != 0 && row.stage != stageOf(t.Task) && t.ApprovalID != gateID && !startTimeHasCome {
		// Its deadline has come, which nothing holds back. A pause and its queue's limit still hold its start.
		return nil, tx.Release(ctx, t, 0)
	}
	if row.stage == stageNeedsPlace {
		tx.WakeOnCommit(TopicQueues) // The next in its queue may be for another lane or node.
	}
	sent, err := tx.leaveToSessionsNode(ctx, t)
	if sent || err != nil {
		return nil, err
	}
	if err := tx.Send(ctx, dequeue, row.id); err != nil {
		return nil, err
	}
	if t.ApprovalID == gateID { // It is due only because the time for an answer is up.
		return nil, tx.expireGate(ctx, t)
	}
	if startTimeHasCome { // Now it waits its turn.
		needs, err := tx.Needs(ctx, t.ID)
		if err != nil {
			return nil, err
		}
		return nil, tx.Launch(ctx, t, needs)
	}
	if t.LeadsFlow() {
		_, err := tx.runOverrides(ctx, tx.opts.Hooks.Launching, t)
		return nil, err
	}
	for _, hook := range tx.opts.Hooks.Starting {
		mayStart, err := hook(ctx, tx, t, row.seq)
		if !mayStart || err != nil {
			return nil, err
		}
	}
	return t, tx.Start(ctx, t)
}

// Start marks a task as running on this node. It must not be in the queue.
func (tx *Tx) Start(ctx context.Context, t *TxTask) error {
	kind, message := task.EventStarted, ""
	if t.MaxAttempts > 1 {
		message = describe.Attempt(t.Attempt, t.MaxAttempts)
	}
	t.Node = tx.Node()
	if t.RunsNothing() {
		t.Node = "" // Nothing runs for it.
	}
	at := t.MarkActive(tx.Now)
	switch {
	case t.Status == task.Queued:
		t.StartedAt = at
	case t.AwaitsRetry():
		t.AttemptStartedAt = at
		t.setCheck(task.CheckPending)
	default:
		kind, message = task.EventResumed, ""
	}
	if t.Node != "" {
		message = strings.TrimSpace(message + " on the node " + t.Node)
	}
	t.Status, t.Progress, t.PausedAt = task.Running, "", 0
	t.SetWait(task.Wait{})
	return tx.Record(ctx, t, kind, message)
}
