package service

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/session/inbound"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

// draftEvery bounds how often a stream is sent a reply that is still arriving.
const draftEvery = 40 * time.Millisecond

// operator names whoever talks to an agent through errand's own doors.
const operator = "the operator"

// Sessions returns a page of sessions, the most recently used first.
func (s *Service) Sessions(ctx context.Context, q api.SessionQuery) (api.SessionPage, error) {
	if err := Authorize(ctx, ReadSessions); err != nil {
		return api.SessionPage{}, err
	}
	after, limit, err := parsePage(q.Cursor, q.Limit)
	if err != nil {
		return api.SessionPage{}, err
	}
	found, next, err := session.Page(ctx, s.Ledger.Reader, after, limit)
	page := api.SessionPage{Sessions: make([]task.Session, len(found)), NextCursor: formatCursor(next)}
	for i, session := range found {
		page.Sessions[i] = session.Session
	}
	return answer(page, err)
}

// findSession returns the session that a key names, or else that of the task it names.
func (s *Service) findSession(ctx context.Context, lookup string) (session.Session, error) {
	key, _, err := sessionkey.Parse(lookup, "")
	if err != nil {
		return session.Session{}, input.Invalid("%v", err)
	}
	stored, err := session.Get(ctx, s.Ledger.Reader, key)
	if err != nil {
		if t, taskErr := s.Ledger.Lookup(ctx, lookup); taskErr == nil && t.ChildSessionKey != "" {
			stored, err = session.Get(ctx, s.Ledger.Reader, t.ChildSessionKey)
		}
	}
	return stored, withHint(err, "errand sessions list")
}

// Session returns a session with its last messages.
func (s *Service) Session(ctx context.Context, lookup string, q api.TranscriptQuery) (api.Transcript, error) {
	if err := Authorize(ctx, ReadSessions); err != nil {
		return api.Transcript{}, err
	}
	_, limit, err := parsePage("", q.Limit)
	if err != nil {
		return api.Transcript{}, err
	}
	stored, err := s.findSession(ctx, lookup)
	if err != nil {
		return api.Transcript{}, err
	}
	transcript := api.Transcript{Session: stored.Session, Queued: []task.Message{}}
	inbox, inboxErr := session.Inbox(ctx, s.Ledger.Reader, stored.Key)
	for _, item := range inbox {
		transcript.Queued = append(transcript.Queued, task.Message{Role: item.Role, Text: item.Text, About: item.About})
	}
	transcript.Messages, err = session.MessagesBefore(ctx, s.Ledger.Reader, stored.Key,
		cmp.Or(q.Before, stored.LastSeq+1), limit)
	return answer(transcript, cmp.Or(inboxErr, err))
}

// FollowSession gives each update of a session to each until ctx ends. It starts after
// message number from or, if that is nil, with how the session stands now. The session
// need not exist yet.
func (s *Service) FollowSession(ctx context.Context, lookup string, from *int64, each func(
	api.SessionUpdate,
) error) error {
	if err := Authorize(ctx, ReadSessions); err != nil {
		return err
	}
	key, _, err := sessionkey.Parse(lookup, "")
	if err != nil {
		return input.Invalid("%v", err)
	}
	changed, stop := s.Ledger.Watch(session.Topic(key))
	defer stop()
	var last *api.SessionUpdate
	for {
		// In this order, a session that seems idle has no message that is not sent.
		inbox, inboxErr := session.Inbox(ctx, s.Ledger.Reader, key)
		stored, _, err := session.Find(ctx, s.Ledger.Reader, key)
		if err = cmp.Or(inboxErr, err); err != nil {
			return explain(err)
		}
		state := api.SessionUpdate{Seq: min(*cmp.Or(from, &stored.LastSeq), stored.LastSeq)}
		for state.Seq < stored.LastSeq {
			messages, err := session.MessagesAfter(ctx, s.Ledger.Reader, key, state.Seq, api.MaxPage)
			state.Seq = stored.LastSeq
			for i := 0; err == nil && i < len(messages); i++ {
				state.Seq, last = messages[i].Seq, nil
				err = each(api.SessionUpdate{Message: &messages[i], Seq: state.Seq})
			}
			if err != nil {
				return explain(err)
			}
		}
		state.Idle = !stored.Busy && !slices.ContainsFunc(inbox, func(i session.Item) bool { return i.Wakes(stored) })
		state.Draft, from = s.Agents.Draft(key), &state.Seq
		if last == nil || *last != state {
			if err := each(state); err != nil {
				return explain(err)
			}
		}
		last = &state
		if state.Draft != "" {
			time.Sleep(draftEvery)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return explain(ctx.Err())
		}
	}
}

// Say takes a person's message for a session. Its turn makes no task.
func (s *Service) Say(ctx context.Context, key string, in api.Say) (api.Said, error) {
	return s.say(ctx, key, in, inbound.Message{})
}

// SayAndKeep is Say for a door that shows only the transcript. A slash command and its answer are stored there.
func (s *Service) SayAndKeep(ctx context.Context, key string, in api.Say) (api.Said, error) {
	return s.say(ctx, key, in, inbound.Message{KeepCommand: true})
}

// say fills in the rest of a message, and passes it on.
func (s *Service) say(ctx context.Context, key string, in api.Say, m inbound.Message) (api.Said, error) {
	if err := Authorize(ctx, TalkToAgents); err != nil {
		return api.Said{}, err
	}
	ref, err := s.Admission.ChatSession(key, "")
	if err = cmp.Or(err, checkMessage(in.Text, in.MessageID)); err != nil {
		return api.Said{}, err
	}
	m.Text, m.To, m.Sender, m.FromTask = in.Text, ref, operator, callerOf(ctx)
	if in.MessageID != "" {
		// Each session's callers choose their ids with no regard to the others.
		m.ID = "session " + ref.Key + " " + in.MessageID
	}
	reply, err := s.inbound().Receive(ctx, m)
	return answer(api.Said{SessionKey: ref.Key, Reply: reply}, err)
}

// ListenToChats receives messages from the chat accounts for which isOurs is true, until ctx ends.
func (s *Service) ListenToChats(ctx context.Context, isOurs func(config.Account) bool) {
	reconfigured, stop := s.Ledger.Watch(ledger.TopicSettings)
	defer stop()
	s.Chats.Listen(ctx, s.inbound(), isOurs, reconfigured)
}

// Past returns the conversations in which a chat account has been written to.
func (s *Service) Past(ctx context.Context, a config.Account) (chat.Past, error) {
	return s.inbound().Past(ctx, a)
}

func (s *Service) inbound() *inbound.Handler {
	return &inbound.Handler{
		Ledger: s.Ledger, Admission: s.Admission, Root: s.Root, Config: s.Config, Secrets: s.Secrets,
		Answer: s.decide, CloseCodingAgent: s.Files.CloseSession, Explain: explain,
		Worktrees: s.Checkouts, SecretsOf: s.SecretsOf, Digest: s.DigestText, ConfigProblem: s.configProblem,
	}
}

// SystemEvent stores a line of text for an agent's next turn.
func (s *Service) SystemEvent(ctx context.Context, in api.SystemEvent) (api.Said, error) {
	if err := Authorize(ctx, TalkToAgents); err != nil {
		return api.Said{}, err
	}
	ref, err := s.Admission.ChatSession(in.SessionKey, in.AgentID)
	if err = cmp.Or(err, checkMessage(in.Text, in.MessageID)); err != nil {
		return api.Said{}, err
	}
	mode, err := input.ChooseIfSet("the mode", in.Mode, api.WakeNow, api.WakeNextHeartbeat)
	if err != nil {
		return api.Said{}, err
	}
	item := session.Item{
		Role:    task.RoleSystem,
		Text:    s.Secrets().Hide(strings.TrimSpace(in.Text)),
		Urgency: session.AtHeartbeat,
	}
	if item.Depth, err = s.Ledger.WakeDepth(ctx, callerOf(ctx)); err != nil {
		return api.Said{}, explain(err)
	}
	if mode == api.WakeNow || mode == "" && in.SessionKey != "" {
		stored, _, err := session.Find(ctx, s.Ledger.Reader, ref.Key)
		if err != nil {
			return api.Said{}, explain(err)
		}
		item.Urgency, item.Route = session.AtOnce, cmp.Or(stored.LastRoute, s.DefaultRoute())
	}
	return answer(api.Said{SessionKey: ref.Key},
		session.Send(ctx, s.Ledger, session.WakeLimitFrom(s.Config), ref, in.MessageID, item))
}

func checkMessage(text, id string) error {
	if strings.TrimSpace(text) == "" {
		return input.Invalid("the text is empty")
	}
	return cmp.Or(
		input.CheckSize("the text", len(text), input.MaxPrompt),
		input.CheckSize("the message's id", len(id), input.MaxName))
}
