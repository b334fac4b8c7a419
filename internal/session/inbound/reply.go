package inbound

import (
	"context"
	"fmt"
	"math"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/task"
)

// receiveFromChat reads a chat's message whole, and passes it on. A reply to a task's notice is about that task.
func (h *Handler) receiveFromChat(ctx context.Context, m Message, in chat.Incoming, stored session.Session) error {
	command, args, isCommand := findCommand(in.Text)
	if isCommand && !command.takesPrompt {
		_, err := h.Receive(ctx, m)
		return err
	}
	about, isAbout, err := h.taskRepliedTo(ctx, m, in.Reply)
	if err != nil {
		return err
	}
	toItsAgent := isAbout && !isCommand && h.takesReply(about, m, stored)
	if toItsAgent || !isCommand && knowsThreadStart(in.Reply, stored) {
		in.Reply = nil
	}
	switch {
	case isCommand:
		m.codingSession = h.newProjectSession(m, args)
	case toItsAgent:
		m.codingSession.Key = about.ChildSessionKey
	default:
		m.codingSession.Key = stored.BoundTo
	}
	if err := h.readContent(ctx, &m, in); err != nil || m.whole() == "" {
		return err
	}
	if toItsAgent {
		return h.replyToTask(ctx, m, about)
	}
	if isAbout && (stored.BoundTo == "" || about.ChildSessionKey != stored.BoundTo) {
		m.attached = chat.Lines(m.attached, "The message is about this task:",
			describe.ForAgent(h.Ledger.WithOutput(ctx, about)))
	}
	_, err = h.Receive(ctx, m)
	return err
}

// knowsThreadStart reports whether a reply is only to a thread whose first message its session has been shown.
func knowsThreadStart(reply *chat.Reply, s session.Session) bool {
	return reply != nil && reply.WholeThread && (s.LastSeq > 0 || s.BoundTo != "")
}

// taskRepliedTo returns the task whose notice a message replies to. Where a reply can only go to a whole
// thread, that is the notice that starts the thread, or else one that is the last thing said in it.
func (h *Handler) taskRepliedTo(ctx context.Context, m Message, reply *chat.Reply) (task.Task, bool, error) {
	if reply == nil {
		return task.Task{}, false, nil
	}
	for _, origin := range m.here {
		post, found, err := h.Ledger.FindPost(ctx, origin, reply.MessageID)
		if err != nil {
			return task.Task{}, false, err
		}
		if found {
			return h.Ledger.FindTask(ctx, post.TaskID)
		}
	}
	if !reply.WholeThread {
		return task.Task{}, false, nil
	}
	post, found, err := h.Ledger.LastPost(ctx, m.To.Route.Origin)
	if !found {
		return task.Task{}, false, err
	}
	said, err := session.MessagesBefore(ctx, h.Ledger.Reader, m.To.Key, math.MaxInt64, 1)
	if err != nil || len(said) > 0 && said[0].At > post.At {
		return task.Task{}, false, err
	}
	// Only /acp says whether a thread talks to a kept agent. What follows /acp close must not start it again.
	request, err := h.Ledger.Request(ctx, post.TaskID)
	if err != nil || request.Session != "" {
		return task.Task{}, false, err
	}
	return h.Ledger.FindTask(ctx, post.TaskID)
}

// takesReply reports whether a reply to a task's notice goes to the task's own agent. The coding agent
// that a conversation is bound to gets it as it gets any other message.
func (h *Handler) takesReply(t task.Task, m Message, stored session.Session) bool {
	agent, _ := h.Config().Agent(m.To.AgentID)
	isBound := stored.BoundTo != "" && t.ChildSessionKey == stored.BoundTo
	return t.IsCodingAgent() && !isBound && agent.Exec != config.ExecDeny
}

// replyToTask gives a message to a task's coding agent, and tells the chat which task will answer.
func (h *Handler) replyToTask(ctx context.Context, m Message, t task.Task) error {
	in := api.Reply{Common: api.Common{TaskID: input.DerivedID(m.ID)}, Text: h.Secrets().Hide(m.whole())}
	if t.IsJobRun() || t.InBatch() { // Its follow-up would inherit no destination.
		in.Chat = chatOf(m.To.Route.Origin)
	}
	answering, err := h.Admission.Reply(ctx, "", t, in)
	if err != nil {
		return err
	}
	text := fmt.Sprintf("Passed on to task %s.", t.ID.Short())
	if answering.ID != t.ID {
		text = fmt.Sprintf("Task %s goes on from task %s.", answering.ID.Short(), t.ID.Short())
	}
	_, err = session.RunOnce(ctx, h.Ledger, m.ID, m.replyTo(), func(context.Context) (session.Reply, error) {
		return session.Reply{Text: text}, nil
	})
	return err
}

func chatOf(o task.Origin) api.Chat {
	return api.Chat{Channel: o.Channel, Account: o.AccountID, To: o.To, ThreadID: o.Thread()}
}
