// Package inbound takes what people write to a session, from a chat, the API or the UI. A message
// is a slash command, a task for the coding agent that the session is bound to, or an item for the
// inbox of its built-in agent.
//
// A slash command runs inside the transaction that records its message. So a message that is sent again finds its
// reply, and a crash cannot part the effect from the record.
package inbound

import (
	"context"
	"strings"

	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/digest"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/internal/worktree"
	"github.com/errand-run/errand/task"
)

// Handler takes messages. All of its fields must be set.
type Handler struct {
	Ledger    *ledger.Ledger
	Admission *admission.Admitter
	Root      home.Root
	Config    func() *config.Config
	Secrets   func() secret.Set
	Worktrees *worktree.Worktrees
	// SecretsOf returns the secrets that a task was given.
	SecretsOf func(context.Context, task.ID) (secret.Set, error)
	// Answer answers a permission request of a task, or of the one below it that waits.
	Answer func(context.Context, task.Task, task.Approval) (task.Approval, error)
	// CloseCodingAgent stops the process of the coding agent that is kept for a session.
	CloseCodingAgent func(sessionKey string) error
	// Digest returns the text of a digest.
	Digest func(context.Context, digest.Query) (string, error)
	// ConfigProblem returns why the config's files are not in force, or nil.
	ConfigProblem func() *config.Problem
	// Explain turns an error into the *api.Error that a caller would get.
	Explain func(error) error
}

// Message is a person's message, through whichever door it came.
type Message struct {
	// ID is the same if the message is delivered again. It may be empty.
	ID   string
	Text string
	// To has the route to answer on, if the message came from a chat.
	To     ledger.SessionRef
	Sender string
	// FromTask is set if a task's own process has sent it, and so no person.
	FromTask task.ID
	// KeepCommand stores a slash command and its answer in the transcript, for a door that has no history
	// of its own.
	KeepCommand bool

	// here are the origins that lead to its chat.
	here []task.Origin
	// attached tells an agent of the message's files and of what it quotes, and images are the paths of
	// the pictures among those.
	attached string
	images   []string
	hasFiles bool
	// codingSession is the conversation of the coding agent that is to get its files, if one is.
	codingSession ledger.SessionRef
}

// whole returns the sender's words, with all else that the message shows.
func (m Message) whole() string { return strings.TrimSpace(m.Text + "\n\n" + m.attached) }

// replyTo returns the chat that the message came from, or nil.
func (m Message) replyTo() *task.Origin {
	if m.To.Route == nil {
		return nil
	}
	return &m.To.Route.Origin
}

// Receive carries out a slash command and returns its reply, or else passes the message on to
// the session's agent.
func (h *Handler) Receive(ctx context.Context, m Message) (reply string, err error) {
	m.Text = h.Secrets().Hide(strings.TrimSpace(m.Text))
	command, args, isCommand := findCommand(m.Text)
	if isCommand {
		return h.runOnce(ctx, m, command, args)
	}
	stored, _, err := session.Find(ctx, h.Ledger.Reader, m.To.Key)
	if err != nil {
		return "", err
	}
	if stored.BoundTo != "" {
		return "", h.sendToCodingAgent(ctx, m, stored)
	}
	// This comes after the coding agent, which has slash commands of its own.
	if err := refuseUnknownCommand(m.Text); err != nil && m.attached == "" {
		return "", err
	}
	if err := h.CheckAgent(m.To.AgentID); err != nil {
		return "", err
	}
	if m.To.Route != nil && m.To.Route.Group {
		m.Text = m.Sender + ": " + m.Text
	}
	// A message from an agent's own command counts towards the wake limit.
	depth, err := h.Ledger.WakeDepth(ctx, m.FromTask)
	if err != nil {
		return "", err
	}
	return "", session.Send(ctx, h.Ledger, session.WakeLimitFrom(h.Config), m.To, m.ID, session.Item{
		Role:    task.RoleUser,
		Text:    m.whole(),
		Images:  m.images,
		Urgency: session.AtOnce,
		Route:   m.To.Route,
		Depth:   depth,
	})
}

// CheckAgent returns why an agent cannot answer, if it cannot. While the config is broken that is the likely
// cause, and advice to add a model would mislead someone who has just done so.
func (h *Handler) CheckAgent(id string) error {
	_, err := h.Admission.FindAgent(task.Request{AgentID: id})
	if err == nil {
		return nil
	}
	problem := h.ConfigProblem()
	if problem != nil {
		return input.Invalid("the agent %s has no model until this is mended: %s", id, problem.Brief())
	}
	return err
}
