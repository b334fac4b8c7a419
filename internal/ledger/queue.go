package ledger

import (
	"context"
	"strings"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

const waitingForSlot = "a free slot"

// enqueue puts a new task in the earliest round that has not begun and has none
// of its owner's, which keeps each owner's order and takes turns between owners.
// If a round took tasks after it began, a few owners could keep it from ending.
func (tx *tx) enqueue(ctx context.Context, t task.Task) error {
	latest, err := tx.number(ctx, `SELECT MAX(round) FROM (SELECT round FROM queue_round UNION ALL SELECT MAX(round)
		FROM task_queue WHERE owner_key = $1) rounds`, t.OwnerKey)
	if err != nil {
		return err
	}
	return tx.putInQueue(ctx, t, t.Lane, latest+1, 0)
}

func (tx *tx) putInQueue(ctx context.Context, t task.Task, lane task.Lane, round int64, notBefore task.Time) error {
	err := tx.send(ctx, `INSERT INTO task_queue (task_id, owner_key, round, seq, not_before, lane)
		VALUES ($1, $2, $3, $4, $5, $6)`,
		t.ID, t.OwnerKey, round, tx.lastEventID, notBefore, lane)
	if err != nil || notBefore == never {
		return err
	}
	return tx.offer(ctx, t, lane)
}

// takeFromQueue reports whether the task was there.
func (tx *tx) takeFromQueue(ctx context.Context, id task.ID) (bool, error) {
	n, err := tx.exec(ctx, `DELETE FROM task_queue WHERE task_id = $1`, id)
	return n > 0, err
}

func (r reader) inQueue(ctx context.Context, id task.ID) (bool, error) {
	n, err := r.number(ctx, `SELECT COUNT(*) FROM task_queue WHERE task_id = $1`, id)
	return n > 0, err
}

type place struct {
	id         task.ID
	round, seq int64
}

// NextDue returns when the first task in a lane may start. found is false if none
// ever will by itself.
func (r reader) NextDue(ctx context.Context, lane task.Lane) (due task.Time, found bool, err error) {
	return first(ctx, r.statements, func(t *task.Time) []any { return []any{number(t)} },
		`SELECT not_before FROM task_queue WHERE lane = $1 AND `+r.takeable()+` AND not_before < $3
			ORDER BY not_before LIMIT 1`, lane, r.node, never)
}

// Working returns the tasks that use a slot of a lane: those that run here and wait
// for nothing.
func (r reader) Working(ctx context.Context, lane task.Lane) ([]task.ID, error) {
	return collect(ctx, r.statements, oneText[task.ID], `SELECT t.task_id FROM task_runs t
		WHERE t.status = 'running' AND t.runner IN ('process', 'agent') AND COALESCE(t.lane, '') = $1
		AND COALESCE(t.node, '') = $2
		AND t.approval_id IS NULL AND t.gone_since IS NULL
		AND NOT EXISTS (SELECT 1 FROM task_queue q WHERE q.task_id = t.task_id)`, lane, r.node)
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
	return writeFor(ctx, l, func(ctx context.Context, tx *tx) ([]task.Task, error) {
		due, err := collect(ctx, tx.statements, func(p *place) []any {
			return []any{text(&p.id), number(&p.round), number(&p.seq)}
		},
			`SELECT task_id, round, seq FROM task_queue WHERE lane = $1 AND `+tx.takeable()+` AND `+next+` LIMIT $4`,
			lane, tx.node, tx.now, max(n, 0))
		if len(due) == 0 {
			return nil, err
		}
		if lane == task.LanePool {
			if err := tx.send(ctx, `UPDATE queue_round SET round = $1 WHERE round < $1`,
				due[len(due)-1].round); err != nil {
				return nil, err
			}
		}
		var claimed []task.Task
		for _, p := range due {
			t, started, err := tx.claim(ctx, p)
			if err != nil {
				return nil, err
			}
			if started {
				claimed = append(claimed, t)
			}
		}
		return claimed, nil
	})
}

func (tx *tx) claim(ctx context.Context, p place) (t task.Task, started bool, err error) {
	t, found, err := tx.findTask(ctx, p.id)
	if err != nil {
		return t, false, err
	}
	if sent, err := tx.sendToSession(ctx, t); sent || err != nil {
		return t, false, err
	}
	if err := tx.send(ctx, `DELETE FROM task_queue WHERE task_id = $1`, p.id); err != nil || !found ||
		!t.Status.Active() {
		return t, false, err // A damaged row must not block the queue.
	}
	if t.ApprovalID == gateID {
		return t, false, tx.expireGate(ctx, t)
	}
	switch entered, err := tx.enterSession(ctx, t); {
	case err != nil:
		return t, false, err
	case !entered:
		return t, false, tx.waitBehind(ctx, t, p.seq)
	}
	t, err = tx.start(ctx, t)
	return t, true, err
}

func (tx *tx) start(ctx context.Context, t task.Task) (task.Task, error) {
	kind, message := task.EventStarted, ""
	if t.MaxAttempts > 1 {
		message = describe.Attempt(t.Attempt, t.MaxAttempts)
	}
	t.Node = tx.node
	if t.Runner == task.RunnerLedger {
		t.Node = "" // Nothing runs for it.
	}
	at := touch(&t, tx.now)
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
	return tx.record(ctx, t, kind, message)
}
