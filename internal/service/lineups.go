package service

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// How many tasks each list of a queue has, beside the other queues and alone.
const lineupShort, lineupLong = 10, 200

// Lineups is the queues with their active tasks.
type Lineups struct {
	// PausedAt is set while all work is paused.
	PausedAt task.Time
	// Queues ends with one that has no name, for the tasks that are in none. Its Max is max_running.
	Queues []Lineup
}

// Lineup is a queue with its active tasks.
type Lineup struct {
	Queue task.Queue
	ledger.Lineup
}

// Lineups returns what runs and waits in each queue. If only names one, it has more of that queue's tasks.
func (s *Service) Lineups(ctx context.Context, only *string) (Lineups, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return Lineups{}, err
	}
	list, err := listQueues(ctx, s.Ledger.Reader)
	if err != nil {
		return Lineups{}, explain(err)
	}
	queues := append(slices.Clone(list.Queues), task.Queue{Max: s.Config().Gateway.MaxRunning})
	limit := lineupShort
	if only != nil {
		queues, limit = slices.DeleteFunc(queues, func(q task.Queue) bool { return q.Name != *only }), lineupLong
	}
	if len(queues) == 0 {
		return Lineups{}, explain(ledger.NotFound("no queue has that name"))
	}
	all := Lineups{PausedAt: list.PausedAt}
	for _, q := range queues {
		tasks, err := s.Ledger.Lineup(ctx, q.Name, limit)
		if err != nil {
			return Lineups{}, explain(err)
		}
		all.Queues = append(all.Queues, Lineup{q, tasks})
	}
	return all, nil
}
