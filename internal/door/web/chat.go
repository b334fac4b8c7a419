package web

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

const (
	shownMessages      = 100
	shownConversations = 12
	railFinished       = 20
)

func (u *UI) chatPage(r *http.Request) (page, error) {
	c, err := u.Service.Conversation(r.Context(), r.URL.Query().Get("session"))
	if err != nil {
		return page{section: "Chat"}, err
	}
	others, err := u.conversations(r.Context())
	rail := func(ctx context.Context) (parts, error) {
		b, err := u.Service.Board(ctx, service.BoardQuery{Agent: c.AgentID})
		active := b.Running.Total + b.Queued.Total
		return parts{
			"rail-tasks":  railTasks(b, c.AgentID),
			"rail-count":  count(active),
			"float-count": count(active),
			"asking":      chatRequests(b),
		}, err
	}
	return page{
		title: "Chat", section: "Chat",
		layout: func(p parts) templ.Component { return chatLayout(c, others, p) },
		feeds:  []feed{u.conversationFeed(c.Key), {draw: rail, topics: on(ledger.TopicEvents)}},
	}, err
}

// conversationFeed draws a conversation and the reply that is arriving. They are one feed so that
// a draft turns into its message in one step.
func (u *UI) conversationFeed(key string) feed {
	drawnUpTo := int64(-1)
	return feed{
		topics: on(session.Topic(key), ledger.TopicSettings),
		gap:    40 * time.Millisecond,
		draw: func(ctx context.Context) (parts, error) {
			c, err := u.Service.Conversation(ctx, key)
			drawn := parts{"pending": pending(c, agent.ReadReply(c.Draft).Text)}
			if err != nil || c.LastSeq == drawnUpTo {
				return drawn, err
			}
			var t api.Transcript
			drawnUpTo = c.LastSeq
			if c.LastSeq > 0 {
				t, err = u.Service.Session(ctx, key, api.TranscriptQuery{Before: c.LastSeq + 1, Limit: shownMessages})
			}
			drawn["transcript"] = messages(u.messageEntries(t.Messages), earlierURL(t))
			return drawn, err
		},
	}
}

// earlierURL leads to the messages before these, if there are any.
func earlierURL(t api.Transcript) string {
	if len(t.Messages) < shownMessages || t.Messages[0].Seq == 1 {
		return ""
	}
	return sessionURL(t.Key) + "?before=" + strconv.FormatInt(t.Messages[0].Seq, 10)
}

// conversations returns each agent's main session, and then the latest other chats.
func (u *UI) conversations(ctx context.Context) (keys []string, err error) {
	agents := u.Service.Config().AgentIDs()
	for _, id := range agents {
		keys = append(keys, sessionkey.Main(id))
	}
	recent, err := u.Service.Sessions(ctx, api.SessionQuery{Limit: 200})
	for _, s := range recent.Sessions {
		if s.Kind == task.SessionChat && slices.Contains(agents, s.AgentID) && !slices.Contains(keys, s.Key) &&
			len(keys) < len(agents)+shownConversations {
			keys = append(keys, s.Key)
		}
	}
	return keys, err
}

func conversationName(key string) string {
	agentID, name := sessionkey.Split(key)
	if name == "main" {
		return agentID
	}
	return agentID + " · " + name
}

func newChatURL(agentID string) string {
	return chatURL("agent:" + agentID + ":web-" + strings.ToLower(rand.Text()[:6]))
}

// slashCommand is a line of the chat's help.
type slashCommand struct{ usage, purpose string }

// start is what to type, less the arguments that are written in capitals.
func (c slashCommand) start() string {
	return strings.TrimRight(c.usage, "ABCDEFGHIJKLMNOPQRSTUVWXYZ[]")
}

func slashCommands() (commands []slashCommand) {
	for line := range strings.SplitSeq(service.SlashHelp(), "\n") {
		usages, purpose, _ := strings.Cut(line, ": ")
		for usage := range strings.SplitSeq(usages, ", ") {
			commands = append(commands, slashCommand{usage, purpose})
		}
	}
	return commands
}

// latest returns a task's most recent progress or result.
func latest(t task.Task) string { return cmp.Or(t.Error, t.Result(), t.Progress) }

// sessionPage shows any session, and changes none.
func (u *UI) sessionPage(r *http.Request) (page, error) {
	key := r.PathValue("key")
	before, _ := strconv.ParseInt(r.URL.Query().Get("before"), 10, 64)
	p := page{title: "Transcript", section: "Chat"}
	stored, err := u.Service.Session(r.Context(), key, api.TranscriptQuery{Limit: 1})
	t, taskErr := u.Service.Task(r.Context(), key)
	if taskErr != nil || t.ChildSessionKey != key || stored.Kind == task.SessionChat {
		t = task.Task{}
	}
	switch {
	case t.IsProcess():
		p.feeds = []feed{u.transcriptFeed(t)} // A coding agent's transcript is its task's.
	case err == nil:
		p.feeds = []feed{
			{
				topics: on(session.Topic(stored.Key)),
				gap:    250 * time.Millisecond,
				draw: func(ctx context.Context) (parts, error) {
					found, err := u.Service.Session(ctx, key, api.TranscriptQuery{Before: before, Limit: shownMessages})
					return parts{"transcript": messages(u.messageEntries(found.Messages), earlierURL(found))}, err
				},
			},
		}
	case api.HasCode(err, api.CodeNotFound) && taskErr == nil:
		// A session of OpenClaw or of another program, which only a task names.
		p.feeds = []feed{
			{draw: func(context.Context) (parts, error) { return parts{"transcript": transcript(nil, false)}, nil }},
		}
	default:
		return p, err
	}
	var asker api.Transcript
	if t.RequesterSessionKey != "" {
		// It may be pruned.
		asker, _ = u.Service.Session(r.Context(), t.RequesterSessionKey, api.TranscriptQuery{Limit: 1})
	}
	p.layout = func(p parts) templ.Component {
		return sessionLayout(key, stored.Kind == task.SessionChat, asker.Session, t, p)
	}
	return p, nil
}
