package inbound

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/delivery/hub"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

var _ hub.InboundHandler = (*Handler)(nil)

// HandleMessage takes a chat message from an allowed sender. It is stored when this returns nil.
func (h *Handler) HandleMessage(ctx context.Context, a config.Account, in chat.Incoming) error {
	agent, _ := h.Config().Agent(a.Agent) // The config has checked it.
	route := task.Route{Origin: hub.Origin(a, in.From), Group: in.Group}
	m := Message{
		ID: a.Section() + " " + in.ID, Text: in.Text, Sender: cmp.Or(plain.Fit(in.SenderName, 60), in.SenderID),
		To: ledger.SessionRef{
			Key:     sessionkey.Chat(agent.ID, route, a.Kind().Room, a.Kind().Thread),
			AgentID: agent.ID,
			Kind:    task.SessionChat,
			Route:   &route,
		},
	}
	m.here = []task.Origin{route.Origin}
	if !in.Group {
		m.here = append(m.here, hub.Person(a, in.SenderID).InThread(in.From.Thread))
	}
	stored, _, err := session.Find(ctx, h.Ledger.Reader, m.To.Key)
	forOthers := in.Group && !in.Addressed && stored.BoundTo == ""
	if err != nil || forOthers || in.IsEmpty() {
		return err
	}
	if seen, err := session.WasReceived(ctx, h.Ledger.Reader, m.ID); seen || err != nil {
		return err
	}
	err = h.receiveFromChat(ctx, m, in, stored)
	failure, failed := errors.AsType[*api.Error](h.Explain(err))
	if !failed || ctx.Err() != nil {
		return err
	}
	// An error is the answer, or the message would come again and again, ahead of everyone
	// else's. If it is the ledger that fails, so does storing the answer.
	reply := session.Reply{Text: h.Secrets().Hide(failure.Message)}
	if failure.Status >= http.StatusInternalServerError {
		reply.Text = "errand could not take that message in: " + reply.Text
	}
	_, err = session.RunOnce(ctx, h.Ledger, m.ID, m.replyTo(), func(context.Context) (session.Reply, error) {
		return reply, nil
	})
	return err
}

// HandleDecision answers a permission request for an allowed sender who pressed a button.
func (h *Handler) HandleDecision(ctx context.Context, a config.Account, d hub.Decision) (chat.Pressed, error) {
	t, err := h.Ledger.Task(ctx, d.Task)
	if err == nil && (t.Origin == nil || t.Origin.Channel != a.Channel || t.Origin.AccountID != a.ID) {
		return chat.Pressed{Text: "That request was not made here."}, nil
	}
	d.Answer.Reason = plain.Line(h.Secrets().Hide(d.Answer.Reason))
	if err == nil {
		_, err = h.Ledger.Answer(ctx, t.ID, d.Answer)
	}
	switch {
	case errors.Is(err, ledger.ErrConflict), errors.Is(err, ledger.ErrNotFound):
		return chat.Pressed{Text: "Too late: " + plain.Fit(err.Error(), 150) + ".", Settled: true}, nil
	case d.Answer.Decision == task.Approved:
		return chat.Pressed{Text: "Approved.", Settled: true}, err
	}
	return chat.Pressed{Text: "Denied.", Settled: true}, err
}

// maxConversations is how many of a service's conversations are searched for missed messages.
const maxConversations = 100

// Past returns where an account has been written to, and the last message that it received.
func (h *Handler) Past(ctx context.Context, a config.Account) (past chat.Past, err error) {
	sessions, sessionsErr := session.OnChannel(ctx, h.Ledger.Reader, a.Channel, maxConversations)
	for _, s := range sessions {
		r := s.LastRoute
		if r != nil && r.Channel == a.Channel && r.AccountID == a.ID {
			past.Conversations = append(past.Conversations, chat.Conversation{
				Address: chat.Address{To: r.To, Thread: r.Thread()},
				Group:   r.Group,
			})
		}
	}
	id, at, err := session.LastReceived(ctx, h.Ledger.Reader, a.Section()+" ")
	past.LastID, past.LastAt = id, at.Time()
	restoredAt, restoreErr := session.RestoredAt(ctx, h.Ledger.Reader)
	past.RestoredAt = restoredAt.Time()
	return past, cmp.Or(sessionsErr, err, restoreErr)
}
