package admission

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/followup"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// Reply gives the agent of task t a message, and returns the task that will answer it. That is t while it is
// active, and afterwards a new task in the same conversation.
func (a *Admitter) Reply(ctx context.Context, parent task.ID, t task.Task, in api.Reply) (task.Task, error) {
	id, err := input.IDOrNew("taskId", in.TaskID)
	if err = cmp.Or(err, checkReply(t, in)); err != nil {
		return task.Task{}, err
	}
	in.TaskID, in.Key = id, strings.TrimSpace(in.Key)
	if err := a.checkMayReply(ctx, t, in); err != nil {
		return task.Task{}, err
	}
	_, repeated, err := a.Ledger.Existing(ctx, in.TaskID, in.Key)
	if err != nil {
		return task.Task{}, err
	}
	if !repeated { // Admit answers for an id or a key that a task has.
		active, err := a.replyToActive(ctx, t, in)
		if !errors.Is(err, followup.ErrEnded) {
			return active, err
		}
	}
	d, err := a.replyToEnded(ctx, parent, t, in)
	if err != nil {
		return task.Task{}, err
	}
	return a.Admit(ctx, d)
}

func checkReply(t task.Task, in api.Reply) error {
	switch {
	case strings.TrimSpace(in.Text) == "":
		return input.Invalid("the reply is empty; say what the agent should do")
	case t.LeadsFlow():
		return input.Conflict("errand tasks flow show "+t.ID.Short(),
			"task %s is a whole flow; reply to the task of one of its agents' steps", t.ID.Short())
	case !followup.Applies(t):
		return input.Invalid("task %s has no agent that errand runs, so there is nobody to reply to", t.ID.Short())
	}
	return cmp.Or(input.CheckSize("the reply", len(in.Text), input.MaxPrompt), checkCommon(in.Common))
}

func (a *Admitter) checkMayReply(ctx context.Context, t task.Task, in api.Reply) error {
	if !in.UnlessApproveAll {
		return nil
	}
	request, err := a.Ledger.Request(ctx, t.ID)
	if err == nil && request.Approve == task.ApproveAll && !request.IsSandboxed() {
		return input.Invalid("refused: task %s has every request approved and no sandbox, so only a person may "+
			"give it more to do, with errand tasks reply", t.ID.Short())
	}
	return err
}

func (a *Admitter) replyToActive(ctx context.Context, t task.Task, in api.Reply) (task.Task, error) {
	secrets := a.Secrets()
	if t.Status.Active() {
		env, envErr := a.Files.Env(ctx, t.ID)
		own, err := a.Files.Secrets(t)
		if err = cmp.Or(envErr, err); err != nil {
			return task.Task{}, err
		}
		secrets = slices.Concat(secrets, own, secret.InEnv(env))
	}
	reply := followup.Reply{ID: string(in.TaskID), Text: secrets.Redact(in.Text)}
	if in.Key != "" {
		reply.ID = "key " + in.Key
	}
	return followup.Add(ctx, a.Ledger, t.ID, reply)
}

// replyToEnded drafts a task with t's request and conversation, and the reply as its prompt.
func (a *Admitter) replyToEnded(ctx context.Context, parent task.ID, t task.Task, in api.Reply) (*Draft, error) {
	conversation, found, err := session.Find(ctx, a.Ledger.Reader, t.ChildSessionKey)
	switch {
	case err != nil:
		return nil, err
	case !found && t.IsBuiltinAgent():
		return nil, input.Conflict("errand tasks rerun "+t.ID.Short(),
			"the conversation of task %s has been deleted; start the work again", t.ID.Short())
	case t.IsConversationTask():
		ask := api.Ask{Common: in.Common, Message: in.Text}
		ask.SessionKey = t.ChildSessionKey
		return a.Turn(ctx, parent, ask)
	}
	spec, err := a.Repeat(ctx, parent, t, api.Rerun{Common: in.Common})
	if err != nil {
		return nil, err
	}
	spec.Prompt, spec.repliesTo = in.Text, t.ID
	spec.ContinueIn(t)
	if t.Worktree == nil {
		spec.Worktree = new(false) // Whatever the config says by now.
	}
	spec.AgentSession = &ledger.SessionRef{
		Key: t.ChildSessionKey, AgentID: t.AgentID, Kind: cmp.Or(conversation.Kind, task.SessionACP),
	}
	return a.Work(ctx, spec)
}
