package ledger

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// This file finds and ends deadlocks of named queues, as when two tasks each hold one lock and wait for a task
// that needs the other. It cannot prevent them: nothing says beforehand which queues a script will use. Nor may a
// holder lend its place to a stranger, who would then work in the middle of what the lock protects.
//
// A search goes from a full queue to its holders, to what those wait for, and so on. One task that can still move
// ends it, since that may release the others. So a task is failed only once nothing else could help it.

// deadlock is a queue whose holders cannot end before some tasks that wait for a place in it.
type deadlock struct {
	// doomed are those tasks.
	doomed []task.Task
	reason string
}

func (d deadlock) newest() (at task.Time) {
	for _, t := range d.doomed {
		at = max(at, t.CreatedAt)
	}
	return at
}

// BreakDeadlock fails the tasks that closed a deadlock, so that those which wait for them go on. It writes
// nothing if there is none.
func (l *Ledger) BreakDeadlock(ctx context.Context) error {
	seen, err := l.findDeadlock(ctx)
	if len(seen.doomed) == 0 {
		return err
	}
	return l.Write(ctx, func(ctx context.Context, tx *Tx) error {
		d, err := tx.findDeadlock(ctx) // The first search may have read between two changes.
		for _, t := range d.doomed {
			if err := tx.failDoomed(ctx, t.ID, d.reason); err != nil {
				return err
			}
		}
		return err
	})
}

func (tx *Tx) failDoomed(ctx context.Context, id task.ID, reason string) error {
	t, err := tx.Load(ctx, id)
	switch {
	case err != nil || !t.Status.Active():
		return err
	case t.LeadsFlow(): // Only a cancel ends the steps of a flow that has not started.
		_, err := tx.CancelTree(ctx, id, reason)
		return err
	}
	return tx.Finish(ctx, t, task.Ending{Status: task.Failed, Error: reason})
}

// findDeadlock returns the deadlock with the newest task, or one with no tasks.
func (r Reader) findDeadlock(ctx context.Context) (found deadlock, err error) {
	full, err := r.fullQueues(ctx)
	for _, queue := range full.names {
		d, err := r.deadlockOf(ctx, queue, full)
		if err != nil {
			return deadlock{}, err
		}
		if d.newest() > found.newest() {
			found = d
		}
	}
	return found, err
}

// fullQueues are the queues in which tasks wait, and none can start until a holder goes on.
type fullQueues struct {
	names   []string
	holders map[string][]task.Task
}

func (r Reader) fullQueues(ctx context.Context) (fullQueues, error) {
	full := fullQueues{holders: map[string][]task.Task{}}
	fields := func(s *section) []any { return []any{sqldb.Text(&s.queue), sqldb.Number(&s.limit)} }
	sections, err := sqldb.All(ctx, r, fields, `SELECT n.name, n.max_running FROM queues n
		WHERE EXISTS (SELECT 1 FROM task_queue q WHERE q.queue = n.name AND q.stage = 2) ORDER BY n.name`)
	for _, s := range sections {
		hasRoom, err := r.hasRoom(ctx, s)
		if err != nil {
			return fullQueues{}, err
		}
		if hasRoom {
			continue
		}
		full.names = append(full.names, s.queue)
		full.holders[s.queue], err = r.SelectTasks(ctx, `WHERE t.queue = $1 AND t.status = 'running'`, s.queue)
		if err != nil {
			return fullQueues{}, err
		}
	}
	return full, err
}

// hasRoom reports whether a queue has a place that is free, or that can be lent to a task which waits.
func (r Reader) hasRoom(ctx context.Context, s section) (bool, error) {
	places, err := r.placesOf(ctx, s.queue)
	if err != nil || places.taken < s.limit {
		return true, err
	}
	for _, lender := range places.lenders {
		_, found, err := r.firstBorrower(ctx, task.LanePool, s.queue, lender)
		if found || err != nil {
			return true, err
		}
	}
	return false, nil
}

// deadlockOf searches from one full queue. The result has no tasks if the queue is in no deadlock.
func (r Reader) deadlockOf(ctx context.Context, queue string, full fullQueues) (deadlock, error) {
	var d deadlock
	var others []string
	visited := map[task.ID]bool{}
	for toVisit := slices.Clone(full.holders[queue]); len(toVisit) > 0; {
		t := toVisit[0]
		toVisit = toVisit[1:]
		if visited[t.ID] {
			continue
		}
		visited[t.ID] = true
		blockers, err := r.blockersOf(ctx, t, full)
		if len(blockers) == 0 {
			return deadlock{}, err
		}
		toVisit = append(toVisit, blockers...)
		switch {
		case !needsPlace(t):
		case t.Queue == queue:
			d.doomed = append(d.doomed, t)
		case !slices.Contains(others, t.Queue):
			others = append(others, t.Queue)
		}
	}
	if len(d.doomed) > 0 {
		d.reason = describe.Deadlock(queue, full.holders[queue][0], others)
	}
	return d, nil
}

// needsPlace reports whether a task waits for nothing but a place in its queue.
func needsPlace(t task.Task) bool {
	return stageOf(t) == stageNeedsPlace && t.PausedAt == 0 && t.WaitCause != task.WaitNoNode
}

// blockersOf returns the tasks that an active task waits for. There are none if it can move without any.
func (r Reader) blockersOf(ctx context.Context, t task.Task, full fullQueues) ([]task.Task, error) {
	const isActive = ` AND t.ended_at IS NULL`
	isBeingStopped := t.CancelRequestedAt != 0 && !t.LeadsFlow() // A flow still waits for its clean-up.
	switch {
	case isBeingStopped || t.ApprovalID != "" || t.GoneSince != 0:
		return nil, nil
	case needsPlace(t):
		return full.holders[t.Queue], nil
	case t.Status == task.Queued:
		return r.SelectTasks(ctx, `JOIN task_needs n ON n.needed_id = t.task_id WHERE n.task_id = $1`+isActive, t.ID)
	case t.PausedAt == 0:
		return r.SelectTasks(ctx, `JOIN task_waits w ON w.awaited_id = t.task_id WHERE w.task_id = $1`+isActive, t.ID)
	}
	// A flow, a batch or an agent that is paused in the free lane, and in no line, waits for its children.
	return r.SelectTasks(ctx, `WHERE t.parent_task_id = $1`+isActive+` AND EXISTS (
		SELECT 1 FROM task_queue q WHERE q.task_id = $1 AND q.lane = 'free' AND q.behind IS NULL)`, t.ID)
}
