package shim

import (
	"context"
	"fmt"

	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/worktree/checkout"
	"github.com/errand-run/errand/task"
)

// maxRebases is how often a landing starts again because its target moved during the check.
const maxRebases = 5

// land rebases the checkout's work on its target, checks it there, and fast-forwards the target.
func (s *shim) land(ctx context.Context) rundir.Exit {
	landing := s.spec.Worktree.Landing
	if landing.PullRequest {
		return s.propose(ctx)
	}
	var rebased checkout.Rebased
	for range maxRebases {
		s.announce("rebasing on " + landing.Target)
		result, err := s.git(ctx, gitStep{Action: gitRebase, Rebased: rebased})
		if err != nil {
			return stopped(ctx, err)
		}
		rebased = result.Rebased
		if len(rebased.Conflicts) > 0 {
			exit := failed(fmt.Errorf("it conflicts with %s in %s", landing.Target, git.Names(rebased.Conflicts)))
			exit.Work = &rundir.Work{Conflicts: rebased.Conflicts, Unmarked: rebased.Unmarked}
			return exit
		}
		exit := s.checkRebased(ctx, rebased)
		if exit.Status != task.Succeeded {
			return exit
		}
		if ctx.Err() != nil {
			return interrupted(ctx)
		}
		result, err = s.gitToEnd(gitStep{Action: gitForward, Rebased: rebased})
		if err != nil {
			return failed(err)
		}
		if result.TargetMoved {
			s.announce(landing.Target + " has moved meanwhile")
			continue
		}
		summary := fmt.Sprintf("landed on %s as %.8s", landing.Target, rebased.Commit)
		if rebased.Commit == rebased.Onto {
			summary = landing.Target + " has this change already"
			s.checked = task.CheckSkipped
		}
		s.announce(summary)
		return rundir.Exit{Status: task.Succeeded, EndedAt: now(), Result: summary, Work: &result.Work}
	}
	return failed(fmt.Errorf("%s moved during each of %d checks; land it again", landing.Target, maxRebases))
}

// checkRebased runs the check on the commit that is to land, and then undoes what the check wrote.
func (s *shim) checkRebased(ctx context.Context, rebased checkout.Rebased) rundir.Exit {
	exit := rundir.Exit{Status: task.Succeeded}
	if s.spec.Check == "" || rebased.Commit == rebased.Onto {
		return exit
	}
	exit, ran := s.setUp(ctx)
	// The target may need other dependencies. A set-up that cannot be repeated is left for the check to judge.
	if !ran && rebased.Moved && s.runSetUp(ctx).Status == task.Failed {
		s.announce("the set-up failed when it was repeated")
	}
	if exit.Status == task.Succeeded {
		s.announce("check: " + s.spec.Check)
		exit = s.check(ctx, exit)
	}
	if _, err := s.gitToEnd(gitStep{Action: gitReset, Rebased: rebased}); err != nil {
		s.announce("what the check wrote is still in the checkout: " + err.Error())
	}
	return exit
}

func (s *shim) propose(ctx context.Context) rundir.Exit {
	s.announce("pushing " + s.spec.Worktree.Branch())
	result, err := s.git(ctx, gitStep{Action: gitPropose})
	s.processes.end(leftoverGrace)
	if err != nil {
		return stopped(ctx, err)
	}
	s.announce(result.Work.PullRequest)
	return rundir.Exit{Status: task.Succeeded, EndedAt: now(), Result: result.Work.PullRequest, Work: &result.Work}
}

// stopped returns the end of a step that failed, which a cancel or a timeout may have caused.
func stopped(ctx context.Context, err error) rundir.Exit {
	if ctx.Err() != nil {
		return interrupted(ctx)
	}
	return failed(err)
}
