package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

const (
	// firstSweep is how soon after its start a gateway sweeps.
	firstSweep = 5 * time.Second
	// thoroughEvery is how often, in sweeps, a node looks for the files of tasks that others have pruned.
	thoroughEvery = 10
)

// Files is the part of a task that lives outside the ledger.
type Files interface {
	// Remove deletes all of a task's files.
	Remove(id task.ID) error
	// Leftovers finds the tasks for which a crash left files that have no use.
	Leftovers(ctx context.Context) ([]task.ID, error)
	// Tidy deletes those files.
	Tidy(ctx context.Context, id task.ID) error
	// Forget deletes the files of tasks that another node of a fleet has pruned.
	Forget(ctx context.Context, retention time.Duration) error
}

// Sessions are the agents that are kept running between tasks.
type Sessions interface {
	// Repairs finds those that should not be. It changes nothing.
	Repairs(ctx context.Context) ([]Repair, error)
	Repair(ctx context.Context, r Repair) error
}

// Repair is a session whose agent is to be stopped.
type Repair struct {
	Key, Reason string
	// Forget deletes the session too.
	Forget bool
}

// Plan is what one sweep is going to do. A preview prints it and Sweep carries it
// out, so the two cannot differ.
type Plan struct {
	// Underway has a verdict for each active task that is not in the queue, newest first.
	Underway  []Verdict
	Chores    ledger.Chores
	Leftovers []task.ID
	Sessions  []Repair
}

// Verdict is what a sweep makes of an active task.
type Verdict struct {
	Task   task.Task
	Report Report
	Action Action
}

// Action is what a sweep does to an active task.
type Action int

// The actions.
const (
	Keep     Action = iota
	Recover         // record the outcome that the runner has
	MarkGone        // start the grace period
	GiveUp          // the grace period is over
)

// Plan works out a sweep, and changes nothing. thorough also looks through all
// run directories for leftovers.
func (e *Engine) Plan(ctx context.Context, thorough bool) (Plan, error) {
	plan, err := e.planWork(ctx, e.Ledger.Underway, thorough)
	if err == nil {
		plan.Chores, err = e.Ledger.Chores(ctx)
	}
	return plan, err
}

type taskQuery func(context.Context) ([]task.Task, error)

// planWork is the part of a plan that looks at this machine.
func (e *Engine) planWork(ctx context.Context, underway taskQuery, thorough bool) (plan Plan, err error) {
	tasks, err := underway(ctx)
	if err != nil {
		return plan, err
	}
	slices.SortFunc(tasks, func(a, b task.Task) int {
		return cmp.Or(cmp.Compare(b.CreatedAt, a.CreatedAt), cmp.Compare(b.ID, a.ID))
	})
	for _, t := range tasks {
		plan.Underway = append(plan.Underway, e.assess(ctx, t))
	}
	if e.Sessions != nil {
		if plan.Sessions, err = e.Sessions.Repairs(ctx); err != nil {
			return plan, err
		}
	}
	if thorough {
		plan.Leftovers, err = e.Files.Leftovers(ctx)
	}
	return plan, err
}

func (e *Engine) assess(ctx context.Context, t task.Task) Verdict {
	v := Verdict{Task: t, Report: e.probe(ctx, t)}
	switch {
	case v.Report.State == Ended:
		v.Action = Recover
	case v.Report.State != Gone:
	case e.lostAt(t, v.Report) <= e.Ledger.Now():
		v.Action = GiveUp
	case t.GoneSince == 0:
		v.Action = MarkGone
	}
	return v
}

// Settle sweeps only these tasks, for a caller that is about to act on whether they still run.
func (e *Engine) Settle(ctx context.Context, tasks []task.Task) error {
	var errs []error
	for _, t := range tasks {
		if t.Status == task.Running && t.PausedAt == 0 && !t.AwaitsRetry() {
			errs = append(errs, e.apply(ctx, e.assess(ctx, t)))
		}
	}
	return errors.Join(errs...)
}

func (e *Engine) apply(ctx context.Context, v Verdict) (err error) {
	switch v.Action {
	case Recover, MarkGone:
		_, err = e.record(ctx, v.Task, v.Report)
	case GiveUp:
		err = e.giveUp(ctx, v.Task, v.Report)
	case Keep:
	}
	return err
}

// Sweep makes a plan and carries it out. One record's failure stops no other's.
func (e *Engine) Sweep(ctx context.Context, thorough bool) (Plan, error) {
	return e.SweepIf(ctx, thorough, func(Plan) error { return nil })
}

// SweepIf is Sweep, but does nothing if accept refuses the plan.
func (e *Engine) SweepIf(ctx context.Context, thorough bool, accept func(Plan) error) (Plan, error) {
	e.sweeping.Lock()
	defer e.sweeping.Unlock()
	plan, err := e.Plan(ctx, thorough)
	if err == nil {
		err = accept(plan)
	}
	if err != nil {
		return plan, err
	}
	return plan, e.execute(ctx, plan)
}

// sweepNode is a node's own part of the sweep. The rest is done once for the whole fleet.
func (e *Engine) sweepNode(ctx context.Context, thorough bool) (Plan, error) {
	e.sweeping.Lock()
	defer e.sweeping.Unlock()
	// Always look for leftovers: a task that was submitted here and ran elsewhere leaves its
	// caller's environment on this node.
	plan, err := e.planWork(ctx, e.Ledger.UnderwayHere, true)
	if err == nil {
		err = e.execute(ctx, plan)
	}
	if err == nil && thorough {
		err = e.Files.Forget(ctx, e.Config().Tasks.Retention.Duration)
	}
	return plan, err
}

func (e *Engine) execute(ctx context.Context, plan Plan) error {
	var errs []error
	for _, v := range plan.Underway {
		errs = append(errs, e.apply(ctx, v))
	}
	for _, id := range plan.Leftovers {
		errs = append(errs, e.Files.Tidy(ctx, id))
	}
	for _, repair := range plan.Sessions {
		errs = append(errs, e.Sessions.Repair(ctx, repair))
	}
	return errors.Join(append(errs, e.Ledger.DoChores(ctx, plan.Chores, e.Files.Remove))...)
}

func (e *Engine) sweepRegularly(ctx context.Context) {
	reconfigured, stop := e.Ledger.Watch(ledger.TopicSettings)
	defer stop()
	for last, done := time.Now(), 0; ; {
		period := e.Config().Tasks.SweepEvery.Duration
		if done == 0 {
			period = min(period, firstSweep)
		}
		select {
		case <-ctx.Done():
			return
		case <-reconfigured:
			continue
		case <-time.After(time.Until(last.Add(period))):
		}
		// Leftovers come from a crash, so one look after the start finds them.
		sweep, thorough := e.Sweep, done == 0
		if e.inFleet() {
			sweep, thorough = e.sweepNode, done%thoroughEvery == 0
		}
		plan, err := sweep(ctx, thorough)
		if err = errors.Join(err, e.Ledger.Checkpoint(ctx)); err != nil {
			e.warn("the sweep was incomplete", err)
		}
		for _, v := range plan.Underway {
			if v.Action == Keep {
				e.Follow(ctx, v.Task) // In case it has no supervisor.
			}
		}
		last, done = time.Now(), done+1
	}
}
