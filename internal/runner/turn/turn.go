// Package turn runs the tasks that a built-in agent works on.
package turn

import (
	"context"

	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/task"
)

// Runner is an engine.Executor. A turn stores its own progress and its own end,
// together with its transcript, so there is little to report.
type Runner struct {
	Ledger *ledger.Ledger
	// Agents is nil outside the gateway.
	Agents *agent.Runtime
}

var _ engine.Executor = Runner{}

// Probe says that an open turn which nothing runs is unstarted: starting it resumes it.
func (r Runner) Probe(ctx context.Context, t task.Task) engine.Report {
	if r.Agents != nil && r.Agents.Running(t) {
		return r.alive(ctx, t)
	}
	s, found, err := session.Find(ctx, r.Ledger.Reader, t.ChildSessionKey)
	switch {
	case err != nil:
		return engine.Report{Reason: err.Error()}
	case !found:
		return engine.Report{State: engine.Gone, Reason: "its session is gone"}
	case s.TaskID == t.ID && s.Turn == nil:
		return engine.Report{State: engine.Gone, Reason: "the record of its turn is damaged"}
	case s.TaskID != t.ID:
		return engine.Report{Reason: "it is between turns"}
	case r.Agents == nil:
		return engine.Report{Reason: "only a gateway runs an agent's turn"}
	}
	return engine.Report{State: engine.Unstarted}
}

// alive reports on a running turn, which may be waiting for a person to approve one of its commands.
func (r Runner) alive(ctx context.Context, t task.Task) engine.Report {
	report := engine.Report{State: engine.Alive}
	command, found, _ := r.Ledger.CommandAwaitingApproval(ctx, t.ID) // It is alive in any case.
	if found {
		report.Progress.WaitingFor = "task " + command.ID.Short() + ", which needs " + command.WaitingFor
	}
	return report
}

// Watch has no channel of its own: each change of a turn is a commit to the ledger.
func (Runner) Watch(context.Context, task.Task) <-chan struct{} { return nil }

// TakesSlot is true, which bounds how many agents ask a model at once.
func (Runner) TakesSlot() bool { return true }

// Start runs the task's open turn.
func (r Runner) Start(_ context.Context, t task.Task) error {
	r.Agents.Run(t.ChildSessionKey, t.ID)
	return nil
}

// Cancel stops the turn, which then ends the task.
func (r Runner) Cancel(_ context.Context, t task.Task) error {
	r.Agents.Cancel(t.ChildSessionKey, t.ID)
	return nil
}

// Abandon stops the turn, which can store nothing any more.
func (r Runner) Abandon(t task.Task) { r.Agents.Cancel(t.ChildSessionKey, t.ID) }

// Answer has nothing to pass on: what needs approval is a task of its own.
func (Runner) Answer(context.Context, task.Task, task.Approval) error { return nil }

// KillOrphans has nothing to end: each process of an agent is a task of its own.
func (Runner) KillOrphans(task.Task) {}
