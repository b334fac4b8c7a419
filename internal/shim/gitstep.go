package shim

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/internal/worktree/checkout"
)

// A shim reaps every child as it dies, so it cannot wait for git as os/exec does. Each step with
// git is therefore taken by a helper, which is this binary. A helper is never confined.
const (
	roleGit = "git"
	// envGitStep holds a helper's gitStep.
	envGitStep = "ERRAND_INTERNAL_GIT_STEP"
	// SaveTimeout bounds a step that goes on after a cancel or a timeout.
	SaveTimeout = 10 * time.Minute
)

type gitAction string

const (
	gitOpen    gitAction = "open"
	gitSave    gitAction = "save"
	gitRebase  gitAction = "rebase"
	gitReset   gitAction = "reset"
	gitForward gitAction = "forward"
	gitPropose gitAction = "propose"
)

// gitStep is a helper's order.
type gitStep struct {
	Action gitAction `json:"action"`
	// Rebased is the outcome of the landing's latest rebase, if it has had one.
	Rebased checkout.Rebased `json:"rebased"`
}

// gitResult is a helper's answer.
type gitResult struct {
	Work    rundir.Work      `json:"work"`
	Rebased checkout.Rebased `json:"rebased"`
	// TargetMoved says that the landing must be rebased again.
	TargetMoved bool   `json:"targetMoved,omitempty"`
	Error       string `json:"error,omitempty"`
}

var errHelperDied = errors.New("the process that runs git ended early")

// git has a helper take a step, and stops it if ctx ends. Every step may be repeated, so a helper
// that is killed gets a successor.
func (s *shim) git(ctx context.Context, step gitStep) (gitResult, error) {
	result, err := s.runHelper(ctx, step)
	if errors.Is(err, errHelperDied) && ctx.Err() == nil {
		return s.runHelper(ctx, step)
	}
	return result, err
}

func (s *shim) runHelper(ctx context.Context, step gitStep) (gitResult, error) {
	order, err := json.Marshal(step)
	if err != nil {
		return gitResult{}, err
	}
	var answer bytes.Buffer
	output, err := newPump(&answer)
	if err != nil {
		return gitResult{}, err
	}
	helper, err := s.processes.startHelper(string(step.Action), output.w,
		proc.EnvRole+"="+roleGit, EnvDir+"="+string(s.dir), envGitStep+"="+string(order))
	output.start()
	if err != nil {
		output.finish()
		return gitResult{}, err
	}
	stop := context.AfterFunc(ctx, func() { _ = helper.process.Signal(syscall.SIGTERM) })
	<-helper.exited
	stop()
	output.finish()

	var result gitResult
	if json.Unmarshal(answer.Bytes(), &result) != nil {
		return result, fmt.Errorf("%w: %s", errHelperDied, helper.describeEnd(&rundir.Exit{}))
	}
	if result.Error != "" {
		return result, errors.New(result.Error)
	}
	return result, nil
}

// gitToEnd is git for a step that a cancel or a timeout must not cut short.
func (s *shim) gitToEnd(step gitStep) (gitResult, error) {
	ctx, cancel := context.WithTimeout(context.Background(), SaveTimeout)
	defer cancel()
	result, err := s.git(ctx, step)
	if err != nil && ctx.Err() != nil {
		err = errors.New("git did not finish in " + plain.Duration(SaveTimeout))
	}
	return result, err
}

// runGitHelper is the main function of a helper.
func runGitHelper(dir rundir.Dir) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	proc.SetName("errand-git")
	var step gitStep
	if err := json.Unmarshal([]byte(os.Getenv(envGitStep)), &step); err != nil {
		return err
	}
	result, err := takeGitStep(ctx, dir, step)
	if err != nil {
		result.Error = err.Error()
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}

func takeGitStep(ctx context.Context, dir rundir.Dir, step gitStep) (result gitResult, err error) {
	spec, err := dir.Spec()
	if err != nil {
		return result, err
	}
	env, err := dir.Task().Env()
	if err != nil {
		return result, err
	}
	client := git.New(env)
	if spec.InPlace != nil {
		spec.InPlace.Git = client
		if step.Action == gitOpen {
			return result, spec.InPlace.Begin(ctx)
		}
		changes, err := spec.InPlace.End(ctx)
		if err == nil {
			result.Work.InPlace = &changes
		}
		return result, err
	}

	c := spec.Worktree
	c.Git = client
	switch step.Action {
	case gitOpen:
		if result.Work.Lacks, err = c.Open(ctx); err == nil {
			err = c.MakeDir(string(spec.Dir))
		}
	case gitSave:
		var saved checkout.Saved
		if saved, err = c.Save(ctx); err == nil {
			result.Work.Saved = &saved
		}
	case gitRebase:
		if step.Rebased.Commit == "" {
			result.Rebased, err = c.Rebase(ctx, *c.Landing)
		} else {
			result.Rebased, err = c.Redo(ctx, *c.Landing, step.Rebased)
		}
	case gitReset:
		err = c.Reset(ctx, step.Rebased)
	case gitForward:
		return fastForward(ctx, c, step.Rebased)
	case gitPropose:
		result.Work.PullRequest, err = c.Propose(ctx, *c.Landing)
	}
	return result, err
}

func fastForward(ctx context.Context, c *rundir.WorktreeSpec, rebased checkout.Rebased) (result gitResult, err error) {
	seam.At(seam.LandingChecked)
	err = c.Git.FastForward(ctx, c.Repo, c.Landing.Target, rebased.Onto, rebased.Commit)
	if errors.Is(err, git.ErrMoved) {
		return gitResult{TargetMoved: true}, nil
	}
	if err != nil {
		return result, err
	}
	seam.At(seam.TargetMoved)
	result.Work.Landed = &rebased.Work
	// The work has landed whatever happens here, and upkeep tidies up if this cannot.
	_ = c.MarkLanded(ctx, rebased.Work.Commit)
	return result, nil
}
