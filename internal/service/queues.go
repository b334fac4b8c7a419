package service

import (
	"context"
	"errors"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// maxPlaces is the highest limit that a queue can have.
const maxPlaces = 1000

// Queues lists the named queues, and says whether all work is paused.
func (s *Service) Queues(ctx context.Context) (api.QueueList, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return api.QueueList{}, err
	}
	return answer(listQueues(ctx, s.Ledger.Reader))
}

func listQueues(ctx context.Context, r ledger.Reader) (api.QueueList, error) {
	pauses, err := r.Pauses(ctx)
	if err != nil {
		return api.QueueList{}, err
	}
	list := api.QueueList{Paused: pauses.Hold(ledger.AllWork), PausedAt: pauses[ledger.AllWork].Since}
	list.Queues = []task.Queue{}
	names, err := r.QueueNames(ctx)
	for _, name := range names {
		q, err := r.Queue(ctx, name)
		if err == nil {
			list.Queues = append(list.Queues, q)
		} else if !errors.Is(err, ledger.ErrNotFound) { // It may just have been removed.
			return list, err
		}
	}
	return list, err
}

// SetQueue makes a queue, or changes its limit.
func (s *Service) SetQueue(ctx context.Context, in api.SetQueue) (task.Queue, error) {
	if err := Authorize(ctx, ChangeQueues); err != nil {
		return task.Queue{}, err
	}
	name, err := admission.QueueName(in.Name)
	if err != nil {
		return task.Queue{}, err
	}
	if in.Max < 1 || in.Max > maxPlaces {
		return task.Queue{}, input.Invalid("a queue's limit must be from 1 to %d, not %d", maxPlaces, in.Max)
	}
	return answer(ledger.WriteResult(ctx, s.Ledger, func(ctx context.Context, tx *ledger.Tx) (task.Queue, error) {
		if err := tx.SetQueue(ctx, name, in.Max); err != nil {
			return task.Queue{}, err
		}
		return tx.Queue(ctx, name)
	}))
}

// PauseQueue keeps a queue's tasks from starting. Those that run go on.
func (s *Service) PauseQueue(ctx context.Context, name string) (task.Queue, error) {
	if err := Authorize(ctx, ChangeQueues); err != nil {
		return task.Queue{}, err
	}
	return s.setQueuePaused(ctx, name, true)
}

// ResumeQueue undoes PauseQueue.
func (s *Service) ResumeQueue(ctx context.Context, name string) (task.Queue, error) {
	if err := Authorize(ctx, ChangeQueues); err != nil {
		return task.Queue{}, err
	}
	return s.setQueuePaused(ctx, name, false)
}

func (s *Service) setQueuePaused(ctx context.Context, given string, paused bool) (task.Queue, error) {
	return s.changeQueue(ctx, given, func(ctx context.Context, tx *ledger.Tx, name string) (task.Queue, error) {
		if err := tx.SetPaused(ctx, name, paused); err != nil {
			return task.Queue{}, err
		}
		return tx.Queue(ctx, name)
	})
}

// RemoveQueue deletes a queue that no active task and no job uses, and returns it as it was.
func (s *Service) RemoveQueue(ctx context.Context, name string) (task.Queue, error) {
	if err := Authorize(ctx, ChangeQueues); err != nil {
		return task.Queue{}, err
	}
	return s.changeQueue(ctx, name, func(ctx context.Context, tx *ledger.Tx, name string) (task.Queue, error) {
		q, err := tx.Queue(ctx, name)
		if err != nil {
			return q, err
		}
		if err := cron.CheckQueueUnused(ctx, tx.Reader, name); err != nil {
			return q, err
		}
		return q, tx.RemoveQueue(ctx, name)
	})
}

// queueChange changes a queue that exists, and returns it.
type queueChange func(ctx context.Context, tx *ledger.Tx, name string) (task.Queue, error)

func (s *Service) changeQueue(ctx context.Context, given string, change queueChange) (task.Queue, error) {
	name, err := admission.QueueName(given)
	if err != nil {
		return task.Queue{}, err
	}
	q, err := ledger.WriteResult(ctx, s.Ledger, func(ctx context.Context, tx *ledger.Tx) (task.Queue, error) {
		tx.WakeOnCommit(cron.TopicJobs)
		return change(ctx, tx, name)
	})
	return q, withHint(err, "errand queues")
}

// PauseAll keeps every task and job from starting. What runs goes on.
func (s *Service) PauseAll(ctx context.Context) (api.QueueList, error) {
	if err := Authorize(ctx, ChangeQueues); err != nil {
		return api.QueueList{}, err
	}
	return s.setAllPaused(ctx, true)
}

// ResumeAll undoes PauseAll. A queue that was paused by name stays so.
func (s *Service) ResumeAll(ctx context.Context) (api.QueueList, error) {
	if err := Authorize(ctx, ChangeQueues); err != nil {
		return api.QueueList{}, err
	}
	return s.setAllPaused(ctx, false)
}

func (s *Service) setAllPaused(ctx context.Context, paused bool) (api.QueueList, error) {
	return answer(ledger.WriteResult(ctx, s.Ledger, func(ctx context.Context, tx *ledger.Tx) (api.QueueList, error) {
		if err := tx.SetPaused(ctx, ledger.AllWork, paused); err != nil {
			return api.QueueList{}, err
		}
		tx.WakeOnCommit(cron.TopicJobs)
		return listQueues(ctx, tx.Reader)
	}))
}

// MoveToFront makes a waiting task the next to start.
func (s *Service) MoveToFront(ctx context.Context, lookup string) (task.Task, error) {
	if err := Authorize(ctx, ChangeTasks); err != nil {
		return task.Task{}, err
	}
	return s.onTask(ctx, lookup, s.Ledger.MoveToFront)
}
