package process

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/followup"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/internal/worktree/checkout"
	"github.com/errand-run/errand/task"
)

// maxCheckOutput is how much of a failed check's output an agent is shown.
const maxCheckOutput = 16 << 10

var _ engine.Steerable = (*Runner)(nil)

// followUp completes a coding agent's spec with what the task's past calls for: its conversation, the news, and
// what is left of its time and its budget.
func (r *Runner) followUp(ctx context.Context, t task.Task, spec *rundir.Spec) error {
	l := r.Store.Ledger
	masked, _ := l.Request(ctx, t.ID) // A damaged one costs only the name of the check.
	next, err := followup.Prepare(ctx, l.Reader, t, masked.Check)
	if err != nil {
		return err
	}
	agent := spec.Agent
	agent.Conversation = r.Store.sessionDir(t.ChildSessionKey)
	agent.News, agent.Recap, agent.Replies = next.News, next.Recap, next.Replies
	spec.Continuation, spec.WorkedMs = t.Continuations, next.Worked.Milliseconds()

	if t.MaxTokens > 0 {
		agent.MaxTokens = t.MaxTokens - t.TreeUsage.Tokens()
	}
	if t.MaxCost > 0 {
		agent.MaxCost = t.MaxCost - t.TreeUsage.Cost
	}
	if t.MaxTokens > 0 && agent.MaxTokens <= 0 || t.MaxCost > 0 && agent.MaxCost <= 0 {
		return &engine.Refusal{Reason: "the tasks that it started have left nothing of its budget"}
	}
	if t.Continuations == 0 {
		return nil
	}
	approvals, err := l.Approvals(ctx, t.ID)
	for _, a := range approvals {
		if strings.HasPrefix(a.ID, strconv.Itoa(t.Attempt)+".") {
			agent.Asked++
		}
	}
	return err
}

// addAgentsEnd adds to an ending what decides how a coding agent goes on.
func (r *Runner) addAgentsEnd(t task.Task, exit rundir.Exit, secrets secret.Set, end *task.Ending) {
	end.Final, end.OverBudget, end.Replies = exit.Remedy.Final, exit.Remedy.OverBudget, exit.Last.Replies
	if exit.Remedy.UsageLimit {
		end.UsageLimit = &task.UsageLimit{
			ResetsAt: exit.Remedy.ResetsAt,
			MaxWait:  r.Config().Tasks.LimitWait.Duration,
			Worked:   time.Duration(exit.WorkedMs) * time.Millisecond,
		}
	}
	if exit.CheckFrom != nil && exit.Status.Failure() {
		output := outputSince(ownLog(r.dir(t).Output()), *exit.CheckFrom, maxCheckOutput, secrets)
		end.FailedCheck = &task.FailedCheck{Output: output, Tree: r.Store.TreeAfter(t)}
	}
}

// TreeAfter identifies the files in a git checkout as a task's ended attempt has left them, or returns "".
func (s *Store) TreeAfter(t task.Task) string {
	dir := s.taskDir(t.ID)
	exit, _ := dir.Attempt(t.Attempt).Exit()
	switch {
	case exit == nil || exit.Work == nil:
	case exit.Work.InPlace != nil:
		return checkout.InPlace{Dir: dir.Snapshots()}.TreeAfter()
	case exit.Work.Saved != nil && len(exit.Work.Saved.Unsaved) == 0:
		return exit.Work.Saved.Commit // A save of the same files gives the same commit.
	}
	return ""
}

// Steer sends a coding agent the replies that it has not taken yet.
func (r *Runner) Steer(ctx context.Context, t task.Task, progress ledger.Progress) error {
	unread, err := followup.Unread(ctx, r.Store.Ledger.Reader, t)
	for _, reply := range unread {
		if slices.Contains(progress.Replies, reply.ID) {
			continue
		}
		// One at a time, so that they keep their order. The shim's word that it is taken brings the next.
		return r.send(ctx, t, rundir.Order{Reply: new(acp.Reply(reply))})
	}
	return err
}
