package service

import (
	"cmp"
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/session/inbound"
	"github.com/errand-run/errand/task"
)

// shownRequests is how many of a conversation's requests are returned at once.
const shownRequests = 5

// Conversation is a session as a person chats in it. It need not be stored yet.
type Conversation struct {
	task.Session
	// Queued is what a person has said, and the agent has yet to hear.
	Queued []string
	// Draft is what the model has written so far of its next message.
	Draft string
	// Mute says why the agent cannot answer, if it cannot.
	Mute string
	// TurnID names the open turn, if that has no task.
	TurnID string
	// Answering is the task that is at work on an answer: the open turn's, or the bound coding agent's.
	Answering task.ID
	// Outage is set while the open turn waits for a model.
	Outage session.Outage
}

// Conversation returns how a chat session stands.
func (s *Service) Conversation(ctx context.Context, key string) (c Conversation, err error) {
	if err := Authorize(ctx, ReadSessions); err != nil {
		return Conversation{}, err
	}
	ref, err := s.Admission.ChatSession(key, "")
	if err != nil {
		return c, err
	}
	stored, found, findErr := session.Find(ctx, s.Ledger.Reader, ref.Key)
	c.Session, c.Answering = stored.Session, stored.TaskID
	if !found {
		c.Key, c.AgentID, c.Kind = ref.Key, ref.AgentID, ref.Kind
	}
	if stored.Turn != nil {
		c.Outage = stored.Turn.Outage
		if c.TaskID == "" {
			c.TurnID = stored.Turn.ID
		}
	}
	if c.BoundTo != "" && !c.Busy {
		bound, _, err := session.Find(ctx, s.Ledger.Reader, c.BoundTo)
		c.Answering, findErr = bound.TaskID, err
	}
	inbox, err := session.Inbox(ctx, s.Ledger.Reader, ref.Key)
	for _, item := range inbox {
		if item.Role == task.RoleUser {
			c.Queued = append(c.Queued, item.Text)
		}
	}
	if err := s.inbound().CheckAgent(ref.AgentID); err != nil && c.BoundTo == "" {
		c.Mute = err.Error()
	}
	c.Draft = s.Secrets().Hide(s.Agents.Draft(ref.Key))
	return answer(c, cmp.Or(findErr, err))
}

// SlashHelp lists the commands of a chat, one to a line, as "/name ARGS: what it does".
func SlashHelp() string { return inbound.Help() }

// StopTurn ends the turn of a conversation that has this id, and refuses if that is over. It returns what was done.
func (s *Service) StopTurn(ctx context.Context, key, turnID string) (string, error) {
	if err := Authorize(ctx, TalkToAgents); err != nil {
		return "", err
	}
	ref, err := s.Admission.ChatSession(key, "")
	if err != nil {
		return "", err
	}
	return answer(session.StopTurn(ctx, s.Ledger, ref.Key, turnID, operator))
}

// ListedConversation is a session that people talk in.
type ListedConversation struct {
	task.Session
	// FirstWords is the start of the first thing that a person said in it.
	FirstWords string
}

// ConversationPage is one page of conversations.
type ConversationPage struct {
	Conversations []ListedConversation
	NextCursor    string
}

// Conversations returns a page of conversations, the most recently used first.
func (s *Service) Conversations(ctx context.Context, q api.SessionQuery) (page ConversationPage, err error) {
	if err := Authorize(ctx, ReadSessions); err != nil {
		return page, err
	}
	after, limit, err := parsePage(q.Cursor, q.Limit)
	if err != nil {
		return page, err
	}
	chats, next, err := session.Chats(ctx, s.Ledger.Reader, after, limit)
	page.NextCursor = formatCursor(next)
	for _, chat := range chats {
		words, wordsErr := session.FirstWords(ctx, s.Ledger.Reader, chat.Key)
		page.Conversations = append(page.Conversations, ListedConversation{chat.Session, words})
		err = cmp.Or(err, wordsErr)
	}
	return answer(page, err)
}

// FirstWords returns the start of the first thing that a person said in a session, or "".
func (s *Service) FirstWords(ctx context.Context, key string) (string, error) {
	if err := Authorize(ctx, ReadSessions); err != nil {
		return "", err
	}
	return answer(session.FirstWords(ctx, s.Ledger.Reader, key))
}

// ConversationRequests is the open permission requests, as one conversation sees them.
type ConversationRequests struct {
	// Own are the oldest of those from the work that it asked for. OwnTotal counts them all.
	Own      []Detail
	OwnTotal int
	// Elsewhere counts those from all other work.
	Elsewhere int
}

// ConversationRequests tells a conversation's permission requests from the others. Of each Detail it
// fills in the task, the request and the parent.
func (s *Service) ConversationRequests(ctx context.Context, key string) (r ConversationRequests, err error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return r, err
	}
	// The count comes first, so that a request made meanwhile is not taken for another conversation's.
	all, countErr := s.Ledger.Asking(ctx, ledger.Selection{}, ledger.Cursor{}, 0)
	own, err := session.AskingTasks(ctx, s.Ledger.Reader, key)
	err = cmp.Or(countErr, err)
	r.OwnTotal, r.Elsewhere = len(own), max(all.Total-len(own), 0)
	for _, t := range own[:min(len(own), shownRequests)] {
		request, requestErr := s.openRequest(ctx, t)
		parent, hasParent, parentErr := s.Ledger.FindTask(ctx, t.ParentTaskID)
		d := Detail{Task: t, Request: request}
		if hasParent {
			d.Parent = &parent
		}
		r.Own, err = append(r.Own, d), cmp.Or(err, requestErr, parentErr)
	}
	return answer(r, err)
}
