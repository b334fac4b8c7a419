package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/delivery/hub"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

var _ hub.InboundHandler = (*Service)(nil)

// remark is a person's message, through whichever door it came.
type remark struct {
	// id is the same if the message comes again. It may be empty.
	id, text string
	// in has the route to answer on, if the message came from a chat.
	in     ledger.SessionRef
	sender string
	// here are the origins that lead to its chat.
	here []task.Origin
}

// Say takes a person's message for a session. Its turn makes no task.
func (s *Service) Say(ctx context.Context, key string, in api.Say) (api.Said, error) {
	if err := Authorize(ctx, TalkToAgents); err != nil {
		return api.Said{}, err
	}
	session, err := s.Admission.ChatSession(key, "")
	if err = cmp.Or(err, checkMessage(in.Text, in.MessageID)); err != nil {
		return api.Said{}, err
	}
	r := remark{text: in.Text, in: session, sender: "the operator"}
	if in.MessageID != "" {
		// Each session's callers choose their ids with no regard to the others.
		r.id = "session " + session.Key + " " + in.MessageID
	}
	reply, err := s.take(ctx, r)
	return answer(api.Said{SessionKey: session.Key, Reply: reply}, err)
}

// HandleMessage takes a chat message from an allowed sender. It is stored when this returns nil.
func (s *Service) HandleMessage(ctx context.Context, a config.Account, m chat.Incoming) error {
	agent, _ := s.Config().Agent(a.Agent) // The config has checked it.
	route := task.Route{Origin: hub.Origin(a, m.From), Group: m.Group}
	r := remark{
		id: a.Section() + " " + m.ID, text: m.Text, sender: cmp.Or(plain.Fit(m.SenderName, 60), m.SenderID),
		in: ledger.SessionRef{
			Key:     sessionkey.Chat(agent.ID, route, a.Kind().Room, a.Kind().Thread),
			AgentID: agent.ID,
			Kind:    task.SessionChat,
			Route:   &route,
		},
	}
	r.here = []task.Origin{route.Origin}
	if !m.Group {
		r.here = append(r.here, hub.Person(a, m.SenderID).InThread(m.From.Thread))
	}
	stored, _, err := session.Find(ctx, s.Ledger.Reader, r.in.Key)
	forOthers := m.Group && !m.Addressed && stored.BoundTo == ""
	if err != nil || forOthers || strings.TrimSpace(m.Text) == "" {
		return err
	}
	if heard, err := session.WasReceived(ctx, s.Ledger.Reader, r.id); heard || err != nil {
		return err
	}
	_, err = s.take(ctx, r)
	failure, failed := errors.AsType[*api.Error](explain(err))
	if !failed || ctx.Err() != nil {
		return err
	}
	// An error is the answer, or the message would come again and again, ahead of everyone
	// else's. If it is the ledger that fails, so does storing the answer.
	reply := session.Reply{Text: s.Secrets().Hide(failure.Message)}
	if failure.Status >= 500 {
		reply.Text = "errand could not take that message in: " + reply.Text
	}
	_, err = session.RunOnce(ctx, s.Ledger, r.id, r.replyTo(), func(context.Context) (session.Reply, error) {
		return reply, nil
	})
	return err
}

// replyTo returns the chat that the message came from, or nil.
func (r remark) replyTo() *task.Origin {
	if r.in.Route == nil {
		return nil
	}
	return &r.in.Route.Origin
}

// take carries out a command, and returns its answer, or else passes the message on to
// the session's agent.
func (s *Service) take(ctx context.Context, r remark) (reply string, err error) {
	r.text = s.Secrets().Hide(strings.TrimSpace(r.text))
	run, args := commandIn(r.text)
	if run != nil {
		return s.runOnce(ctx, r, run, args)
	}
	stored, _, err := session.Find(ctx, s.Ledger.Reader, r.in.Key)
	if err != nil {
		return "", err
	}
	if stored.BoundTo != "" {
		return "", s.followUp(ctx, r, stored.BoundTo)
	}
	if _, err := s.Admission.FindAgent(task.Request{AgentID: r.in.AgentID}); err != nil {
		return "", err
	}
	if r.in.Route != nil && r.in.Route.Group {
		r.text = r.sender + ": " + r.text
	}
	// What an agent's own command says is no person's message, to the breaker.
	depth, err := s.Ledger.WakeDepth(ctx, callerOf(ctx))
	if err != nil {
		return "", err
	}
	return "", session.Send(ctx, s.Ledger, session.WakeLimitFrom(s.Config), r.in, r.id, session.Item{
		Role:    task.RoleUser,
		Text:    r.text,
		Urgency: session.AtOnce,
		Route:   r.in.Route,
		Depth:   depth,
	})
}

// followUp makes a message a task of the ACP agent that its conversation is bound to.
func (s *Service) followUp(ctx context.Context, r remark, boundTo string) error {
	workspace, err := s.codingDir(r.in.AgentID)
	if err != nil {
		return err
	}
	acpAgent, rest := sessionkey.Split(boundTo)
	in := api.Submit{
		Common: api.Common{Requester: r.in.Key},
		Request: task.Request{
			Agent:   acpAgent,
			Session: strings.TrimPrefix(rest, "acp:"),
			Prompt:  r.text,
			Dir:     task.OSString(workspace),
		},
	}
	if r.id != "" {
		in.Key = fmt.Sprintf("message %.16x", sha256.Sum256([]byte(r.id)))
	}
	d, err := s.Admission.Work(ctx, admission.Spec{Submit: in, Parent: callerOf(ctx)})
	if err != nil {
		return err
	}
	// No agent of errand's stands between the two, even in a group.
	d.ReportTo(r.in, r.in.Route)
	d.Via = ledger.ViaDirect
	if _, err := s.Admission.Admit(ctx, d); err != nil {
		return err
	}
	// The key alone would not keep a repeat from the agent, once the binding has ended.
	return session.MarkReceived(ctx, s.Ledger, r.id)
}

// codingDir returns where a coding agent works for an agent's conversation, if it may.
func (s *Service) codingDir(agentID string) (string, error) {
	a, _ := s.Config().Agent(agentID)
	if a.Exec == config.ExecDeny {
		return "", invalid(`No coding agent may be started here, as [agents.%s] has exec = "deny".`, a.ID)
	}
	dir, err := s.Root.Workspace(a.ID, a.Workspace)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return "", fmt.Errorf("cannot make the workspace of the agent %s: %w", a.ID, err)
	}
	return dir, nil
}

// HandleDecision answers a permission request for an allowed sender who pressed a button.
func (s *Service) HandleDecision(ctx context.Context, a config.Account, d hub.Decision) (chat.Pressed, error) {
	t, err := s.Ledger.Task(ctx, d.Task)
	if err == nil && (t.Origin == nil || t.Origin.Channel != a.Channel || t.Origin.AccountID != a.ID) {
		return chat.Pressed{Text: "That request was not made here."}, nil
	}
	d.Answer.Reason = s.line(d.Answer.Reason)
	if err == nil {
		_, err = s.Ledger.Answer(ctx, t.ID, d.Answer)
	}
	switch {
	case errors.Is(err, ledger.ErrConflict), errors.Is(err, ledger.ErrNotFound):
		return chat.Pressed{Text: "Too late: " + plain.Fit(err.Error(), 150) + ".", Settled: true}, nil
	case d.Answer.Decision == task.Approved:
		return chat.Pressed{Text: "Approved.", Settled: true}, err
	}
	return chat.Pressed{Text: "Denied.", Settled: true}, err
}
