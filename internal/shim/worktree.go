package shim

import (
	"context"
	"fmt"

	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/task"
)

// inCheckout runs the work between making its git checkout ready and saving what it changed there.
func (s *shim) inCheckout(ctx context.Context, run func(context.Context) rundir.Exit) rundir.Exit {
	if s.spec.Worktree == nil && s.spec.InPlace == nil {
		return run(ctx)
	}
	opened, err := s.git(ctx, gitStep{Action: gitOpen})
	switch {
	case ctx.Err() != nil:
		return interrupted(ctx)
	case err != nil && s.spec.Worktree != nil:
		return failed(fmt.Errorf("its checkout cannot be made: %w", err))
	case err != nil: // Work in place needs no snapshot but for its diff.
		exit := run(ctx)
		exit.Note = joinNotes(exit.Note, "it has no diff: "+err.Error())
		return exit
	}
	for _, lack := range opened.Work.Lacks {
		s.announce(lack)
	}

	exit := run(ctx)
	if exit.Work == nil {
		exit.Work = &rundir.Work{}
	}
	saved, err := s.gitToEnd(gitStep{Action: gitSave})
	exit.Work.Saved, exit.Work.InPlace, exit.Work.Lacks = saved.Work.Saved, saved.Work.InPlace, opened.Work.Lacks
	if err != nil {
		exit.Work.Error = err.Error()
	}
	return exit
}

// setUp runs the worktree's set-up, unless that has passed already. ran is false if it had.
func (s *shim) setUp(ctx context.Context) (exit rundir.Exit, ran bool) {
	exit = rundir.Exit{Status: task.Succeeded}
	if s.spec.Worktree == nil {
		return exit, false
	}
	err := s.spec.Worktree.SetUp(ctx, func() bool {
		exit, ran = s.runSetUp(ctx), true
		return exit.Status == task.Succeeded
	})
	switch {
	case err != nil && ctx.Err() != nil:
		return interrupted(ctx), ran
	case err != nil:
		return failed(fmt.Errorf("its set-up cannot be recorded: %w", err)), ran
	}
	return exit, ran
}

// runSetUp runs the set-up line at the root of the checkout.
func (s *shim) runSetUp(ctx context.Context) rundir.Exit {
	line := s.spec.Worktree.Setup
	if line == "" {
		return rundir.Exit{Status: task.Succeeded}
	}
	s.announce("set-up: " + line)
	s.publisher.update(func(status *rundir.Status) { status.Progress = "setting up: " + line })
	workDir := s.processes.dir
	s.processes.dir = s.spec.Worktree.Path()
	exit := s.runCheck(ctx, []string{"/bin/sh", "-c", line})
	s.processes.dir = workDir
	s.publisher.update(func(status *rundir.Status) { status.Progress = "" })
	exit.Result = ""
	switch exit.Status {
	case task.Succeeded:
	case task.Failed:
		exit.Cause = "set-up failed, " + exit.Cause
	default:
		exit.Cause += ", in the set-up"
	}
	return exit
}

// announce puts a line of errand's own in the log, where the check's output goes.
func (s *shim) announce(text string) {
	fmt.Fprintf(s.pacedWriter(s.sideStream(), nil), "[errand: %s]\n", text)
}
