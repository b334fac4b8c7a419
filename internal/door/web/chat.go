package web

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/task"
)

const (
	shownMessages = 100
	// configEvery is how soon the chat shows an edit that breaks or mends the config.
	configEvery = 3 * time.Second
)

func (u *UI) addChat() {
	u.mux.Handle("GET "+conversationsPath, u.show(u.conversationsPage))
	u.mux.HandleFunc("GET /ui/sessions/{key}/files/{seq}/{index}", u.serveAttachment)
	u.addAction("/ui/chat", func(ctx context.Context, _ string, form url.Values) (outcome, error) {
		message := api.Say{MessageID: form.Get("id"), Text: form.Get("text")}
		_, err := u.Service.SayAndKeep(ctx, form.Get("session"), message)
		return outcome{}, err
	})
	u.addAction("/ui/chat/stop", func(ctx context.Context, _ string, form url.Values) (outcome, error) {
		done, err := u.Service.StopTurn(ctx, form.Get("session"), form.Get("turn"))
		return outcome{Message: done}, err
	})
}

// stopURL is the action that stops the work on a conversation's answer, and no later work. It is "" if there is none.
func stopURL(c service.Conversation) string {
	switch {
	case c.TurnID != "":
		return withQuery("/ui/chat/stop", url.Values{"session": {c.Key}, "turn": {c.TurnID}})
	case c.Answering != "":
		return taskURL(c.Answering) + "/cancel"
	}
	return ""
}

func (u *UI) chatPage(r *http.Request) (page, error) {
	c, err := u.Service.Conversation(r.Context(), r.URL.Query().Get("session"))
	if err != nil {
		return page{section: "Chat"}, err
	}
	requests := func(ctx context.Context) (parts, error) {
		found, err := u.Service.ConversationRequests(ctx, c.Key)
		return parts{"asking": chatRequests(found)}, err
	}
	config := func(ctx context.Context) (parts, error) {
		problem, err := u.Service.ConfigProblem(ctx)
		return parts{"config-problem": chatConfigProblem(problem)}, err
	}
	return page{
		title: "Chat", section: "Chat",
		layout: func(p parts) templ.Component { return chatLayout(c, p) },
		feeds: []feed{
			u.conversationFeed(c.Key),
			u.railFeed(c.AgentID, c.Key, r.URL.Query().Get("open")),
			{draw: requests, topics: on(ledger.TopicEvents)},
			{draw: config, topics: on(ledger.TopicSettings), every: configEvery},
		},
	}, nil
}

// conversationFeed draws a conversation and the reply that is arriving. They are one feed so that
// a draft turns into its message in one step.
func (u *UI) conversationFeed(key string) feed {
	drawnUpTo, drawnName := int64(-1), ""
	return feed{
		// A bound coding agent's work shows in the events of tasks alone.
		topics: on(session.Topic(key), ledger.TopicSettings, ledger.TopicEvents),
		gap:    40 * time.Millisecond,
		draw: func(ctx context.Context) (parts, error) {
			c, err := u.Service.Conversation(ctx, key)
			drawn := parts{"pending": pending(c, agent.ReadReply(c.Draft).Text), "stop": stopButton(stopURL(c))}
			if err != nil || c.LastSeq == drawnUpTo {
				return drawn, err
			}
			var t api.Transcript
			drawnUpTo = c.LastSeq
			if c.LastSeq > 0 {
				t, err = u.Service.Session(ctx, key, api.TranscriptQuery{Before: c.LastSeq + 1, Limit: shownMessages})
			}
			drawn["transcript"] = messages(u.messageEntries(t.Session, t.Messages), earlierURL(t))
			if err != nil {
				return drawn, err
			}
			firstWords, err := u.Service.FirstWords(ctx, key)
			name := conversationName(key, firstWords)
			if err != nil || name == drawnName {
				return drawn, err
			}
			links, err := u.latestConversations(ctx)
			drawnName = name
			drawn["chat-name"], drawn["menu-links"] = chatName(name), conversationMenu(links, key)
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

// slashCommand is a line of the chat's help.
type slashCommand struct{ usage, purpose string }

// start is what to type before the arguments, which are written in capitals or in brackets.
func (c slashCommand) start() string {
	arguments := strings.IndexAny(c.usage, "ABCDEFGHIJKLMNOPQRSTUVWXYZ[")
	if arguments < 0 {
		return c.usage
	}
	return c.usage[:arguments]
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
					entries := u.messageEntries(found.Session, found.Messages)
					return parts{"transcript": messages(entries, earlierURL(found))}, err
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
