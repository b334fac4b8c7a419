package ledger

import (
	"context"
	"errors"
	"strings"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// WaitingForSlot is what a task waits for when nothing but the queue holds it up.
const WaitingForSlot = "a free slot"

// Enqueue puts a new task in the earliest round that has not begun and has none
// of its owner's, which keeps each owner's order and takes turns between owners.
// If a round took tasks after it began, a few owners could keep it from ending.
func (tx *Tx) Enqueue(ctx context.Context, t *TxTask) error {
	latest, err := tx.Number(ctx, `SELECT MAX(round) FROM (SELECT round FROM queue_round UNION ALL SELECT MAX(round)
		FROM task_queue WHERE owner_key = $1) rounds`, t.OwnerKey)
	if err != nil {
		return err
	}
	return tx.PutInQueue(ctx, t, t.Lane, latest+1, 0)
}

// PutInQueue gives a task its row in the queue. Round 0 is ahead of all others.
func (tx *Tx) PutInQueue(ctx context.Context, t *TxTask, lane task.Lane, round int64, notBefore task.Time) error {
	err := tx.Send(ctx, `INSERT INTO task_queue (task_id, owner_key, round, seq, not_before, lane)
		VALUES ($1, $2, $3, $4, $5, $6)`,
		t.ID, t.OwnerKey, round, tx.LastID(), notBefore, lane)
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

type place struct {
	id         task.ID
	round, seq int64
}

// NextDue returns when the first task in a lane may start. found is false if none
// ever will by itself.
func (r Reader) NextDue(ctx context.Context, lane task.Lane) (due task.Time, found bool, err error) {
	return sqldb.First(ctx, r, func(t *task.Time) []any { return []any{sqldb.Number(t)} },
		`SELECT not_before FROM task_queue WHERE lane = $1 AND `+r.takeable()+` AND not_before < $3
			ORDER BY not_before LIMIT 1`, lane, r.Node(), Never)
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

// Decline does nothing: with no other node to pass work on to, it waits for a slot here.
func (*Ledger) Decline(context.Context, task.Lane) error { return nil }

// Claim takes up to n tasks from a lane and marks them running. The caller then
// starts them; after a crash, their runners tell which it got to.
func (l *Ledger) Claim(ctx context.Context, lane task.Lane, n int) ([]task.Task, error) {
	next := `not_before + 0 <= $3 ORDER BY round, seq`
	if lane == task.LaneFree {
		next = `not_before <= $3 ORDER BY not_before` // Most of its rows are paused, and none waits its turn.
	}
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) ([]task.Task, error) {
		due, err := sqldb.All(ctx, tx, func(p *place) []any {
			return []any{sqldb.Text(&p.id), sqldb.Number(&p.round), sqldb.Number(&p.seq)}
		},
			`SELECT task_id, round, seq FROM task_queue WHERE lane = $1 AND `+tx.takeable()+` AND `+next+` LIMIT $4`,
			lane, tx.Node(), tx.Now, max(n, 0))
		if len(due) == 0 {
			return nil, err
		}
		if lane == task.LanePool {
			if err := tx.Send(ctx, `UPDATE queue_round SET round = $1 WHERE round < $1`,
				due[len(due)-1].round); err != nil {
				return nil, err
			}
		}
		var claimed []task.Task
		for _, p := range due {
			t, err := tx.claim(ctx, p)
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
func (tx *Tx) claim(ctx context.Context, p place) (*TxTask, error) {
	const dequeue = `DELETE FROM task_queue WHERE task_id = $1`
	t, err := tx.Load(ctx, p.id)
	if errors.Is(err, ErrNotFound) || err == nil && !t.Status.Active() {
		return nil, tx.Send(ctx, dequeue, p.id) // A damaged row must not block the queue.
	}
	if err != nil {
		return nil, err
	}
	sent, err := tx.sendToSession(ctx, t)
	if sent || err != nil {
		return nil, err
	}
	if err := tx.Send(ctx, dequeue, p.id); err != nil {
		return nil, err
	}
	if t.ApprovalID == gateID {
		return nil, tx.expireGate(ctx, t)
	}
	for _, hook := range tx.opts.Hooks.Starting {
		mayStart, err := hook(ctx, tx, t, p.seq)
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
	if t.Runner == task.RunnerLedger {
		t.Node = "" // Nothing runs for it.
	}
	at := t.MarkActive(tx.Now)
	switch {
	case t.Status == task.Queued:
		t.StartedAt = at
	case t.Attempt > 1 && t.AttemptStartedAt == 0:
		t.AttemptStartedAt = at
	default:
		kind, message = task.EventResumed, ""
	}
	if t.Node != "" {
		message = strings.TrimSpace(message + " on the node " + t.Node)
	}
	t.Status, t.WaitingFor, t.Progress, t.PausedAt = task.Running, "", "", 0
	return tx.Record(ctx, t, kind, message)
}
