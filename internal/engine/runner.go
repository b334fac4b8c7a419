package engine

import (
	"context"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// Runner backs one kind of work. The engine knows nothing else about kinds.
type Runner interface {
	// Probe says how the task's current attempt stands. It changes nothing.
	Probe(ctx context.Context, t task.Task) Report
}

// Watcher is a Runner that knows when to look. The tasks of any other runner are
// probed by the sweep alone.
type Watcher interface {
	Runner
	// Watch returns a channel that receives when Probe may report something new. It is
	// closed when the attempt is no longer alive, or when ctx ends.
	Watch(ctx context.Context, t task.Task) <-chan struct{}
}

// Executor is a Watcher whose work errand itself runs.
type Executor interface {
	Watcher
	// TakesSlot says whether a running task counts against the limit of its lane, such as
	// max_running. Only work that costs this machine nothing should say no.
	TakesSlot() bool
	// Start begins the current attempt, unless that has begun before. After any
	// error but a Refusal it is tried again.
	Start(ctx context.Context, t task.Task) error
	// Cancel asks the attempt to stop. It may be called again.
	Cancel(ctx context.Context, t task.Task) error
	// Answer passes on a decision. It may be called again.
	Answer(ctx context.Context, t task.Task, a task.Approval) error
	// KillOrphans ends the processes that an attempt has left running, once it is Gone.
	KillOrphans(t task.Task)
}

// Steerable is an Executor that must be told to pass replies on to its work.
type Steerable interface {
	// Steer sends the work those of the task's replies that its progress does not show. It may be called again.
	Steer(ctx context.Context, t task.Task, progress ledger.Progress) error
}

// Movable is an Executor whose work runs inside the gateway, and so can go on on another node.
type Movable interface {
	// Abandon stops this gateway's part in an attempt that is no longer its own.
	Abandon(t task.Task)
}

// Refusal is an error from Start that waiting would not cure. It fails the attempt.
type Refusal struct{ Reason string }

func (r *Refusal) Error() string { return r.Reason }

// State is a runner's answer about an attempt.
type State int

// The states.
const (
	Unknown   State = iota // the runner cannot tell, which never makes a task lost
	Unstarted              // nothing has run yet
	Alive
	Ended
	Gone // it began, has no outcome, and never will
)

// Report is what a runner knows of an attempt.
type Report struct {
	State State
	// Reason explains Unknown and Gone.
	Reason   string
	Progress ledger.Progress
	// Ending is set for Ended.
	Ending task.Ending

	// Since is when the work went, if the runner knows. Otherwise the grace
	// period starts when the engine first sees that it is Gone.
	Since task.Time
	// MinGrace lengthens the grace period for work that is slow to show up.
	MinGrace time.Duration
	// Certain means that nothing of the work can be left, as after a reboot. There is then no grace period.
	Certain bool
}
