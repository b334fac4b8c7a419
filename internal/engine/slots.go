package engine

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// laneLimit returns how many tasks of a lane may work at once, if the lane has a limit.
func (e *Engine) laneLimit(lane task.Lane) (limit int, limited bool) {
	switch lane {
	case task.LaneFree:
		return 0, false
	case task.LaneCron:
		return e.Config().Cron.MaxRunning, true
	}
	return e.Config().Gateway.MaxRunning, true
}

// usedSlots counts the tasks that hold a slot of a lane.
func (e *Engine) usedSlots(ctx context.Context, lane task.Lane) (int, error) {
	var runners []task.Runner
	for name, runner := range e.Runners {
		if executor, ok := runner.(Executor); ok && executor.TakesSlot() {
			runners = append(runners, name)
		}
	}
	working, err := e.Ledger.Working(ctx, lane, runners)
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(slices.DeleteFunc(working, func(id task.ID) bool { return e.parked[id] > 0 })), err
}

// Park frees a task's slot while it waits for another task, which might otherwise
// never get one. This need not survive a crash: the waiting call is made again.
func (e *Engine) Park(id task.ID) (unpark func()) {
	e.mu.Lock()
	e.parked[id]++
	e.mu.Unlock()
	for _, lane := range task.Lanes() {
		e.Ledger.Wake(ledger.TopicQueue(lane))
	}
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.parked[id]--
		if e.parked[id] == 0 {
			delete(e.parked, id)
		}
	}
}
