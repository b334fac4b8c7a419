package inbound

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

// command answers a message that starts with a slash, with no model and no task. All that it
// changes with ctx commits together with its reply.
type command func(h *Handler, ctx context.Context, m Message, args []string) (reply string, err error)

// slashCommand is a command with its name, and its lines in the reply to /help.
type slashCommand struct {
	name string
	run  command
	help string
	// slow, if set, does what would hold up a transaction. It comes first, and must be safe to repeat.
	// Its reply is the command's if there is no run.
	slow command
	// takesPrompt is set if an agent is to get the whole message, with its files.
	takesPrompt bool
}

// slashCommands lists every command, in the order of /help. To add one, add a row here.
func slashCommands() []slashCommand {
	return []slashCommand{
		{name: "/tasks", run: (*Handler).slashTasks, help: "/tasks: this conversation's active and recent tasks"},
		{name: "/status", run: (*Handler).slashStatus, help: "/status: what the agent is doing"},
		{
			name: "/digest", slow: (*Handler).makeDigest,
			help: "/digest [12h]: what needs you, and what has failed and succeeded",
		},
		{name: "/stop", run: (*Handler).slashStop, help: "/stop: stop the agent's turn and all of its tasks"},
		{name: "/cancel", run: (*Handler).slashCancel, help: "/cancel ID: cancel one task"},
		{
			name: "/approve", run: slashAnswer(task.Approved),
			help: "/approve ID REQUEST, /deny ID REQUEST: answer a task's permission request",
		},
		{name: "/deny", run: slashAnswer(task.Denied)},
		{
			name: "/do", slow: (*Handler).startInProject, takesPrompt: true,
			help: "/do PROJECT PROMPT: give the project's coding agent a task",
		},
		{
			name: "/acp", run: (*Handler).slashACP,
			help: "/acp spawn AGENT [PROJECT]: send what you write here to a coding agent\n" +
				"/acp close: talk to this agent again",
		},
		{name: "/new", run: (*Handler).slashNew, help: "/new: start the conversation afresh"},
		{
			name: "/model", slow: (*Handler).checkModel, run: (*Handler).slashModel,
			help: "/model [PROVIDER/MODEL]: show or set this conversation's model",
		},
		{name: "/help", run: (*Handler).slashHelp, help: "/help: this list"},
		{name: "/start", run: (*Handler).slashHelp}, // Telegram sends it when a chat begins.
	}
}

// findCommand reports false for a text that is no command, such as one that starts with a path.
func findCommand(text string) (c slashCommand, args []string, found bool) {
	words := strings.Fields(text)
	for _, c := range slashCommands() {
		if len(words) > 0 && strings.ToLower(words[0]) == c.name {
			return c, words[1:], true
		}
	}
	return slashCommand{}, nil, false
}

// runOnce carries out a command, and stores its effects, its reply and its message's id in
// one change. If the message comes again it gets the same reply, and nothing is done.
func (h *Handler) runOnce(ctx context.Context, m Message, c slashCommand, args []string) (string, error) {
	isRepeat, err := session.WasReceived(ctx, h.Ledger.Reader, m.ID)
	var text string
	if err == nil && !isRepeat && c.slow != nil {
		text, err = c.slow(h, ctx, m, args)
	}
	var reply session.Reply
	if err == nil {
		reply, err = session.RunOnce(ctx, h.Ledger, m.ID, m.replyTo(),
			func(ctx context.Context) (session.Reply, error) {
				answer, err := h.runAndKeep(ctx, m, c, args, text)
				return session.Reply{Text: answer}, err
			})
	}
	// A refusal is final too: an /approve that came too early must not answer a later request.
	refusal, failed := errors.AsType[*api.Error](h.Explain(err))
	if failed && refusal.Status < http.StatusInternalServerError {
		refusal.Message = h.Secrets().Hide(refusal.Message)
		reply, err = session.RunOnce(ctx, h.Ledger, m.ID, m.replyTo(), func(context.Context) (session.Reply, error) {
			return session.Reply{Text: refusal.Message, Refusal: refusal}, nil
		})
	}
	if reply.Refusal != nil {
		return "", reply.Refusal
	}
	return reply.Text, err
}

// runAndKeep runs a command, and returns its answer, or else that of its slow part. If the command is to be
// kept, it goes in the transcript before its effects, and its answer after them.
func (h *Handler) runAndKeep(
	ctx context.Context, m Message, c slashCommand, args []string, slowAnswer string,
) (answer string, err error) {
	keep := func(kind task.NoticeKind, text string) error {
		if !m.KeepCommand {
			return nil
		}
		return session.AddNotice(ctx, h.Ledger, m.To, kind, text)
	}
	if err := keep(task.NoticeCommand, m.Text); err != nil {
		return "", err
	}
	answer = slowAnswer
	if c.run != nil {
		if answer, err = c.run(h, ctx, m, args); err != nil {
			return "", err
		}
	}
	return answer, keep(task.NoticeAnswer, answer)
}

func (*Handler) slashHelp(context.Context, Message, []string) (string, error) { return Help(), nil }

// Help lists the commands, one to a line, as "/name ARGS: what it does".
func Help() string {
	var lines []string
	for _, c := range slashCommands() {
		if c.help != "" {
			lines = append(lines, c.help)
		}
	}
	return strings.Join(lines, "\n")
}

func (h *Handler) slashTasks(ctx context.Context, m Message, _ []string) (string, error) {
	now := h.Ledger.Now()
	tasks, err := session.RecentTasks(ctx, h.Ledger, m.To.Key, describe.Shown)
	tasks = slices.DeleteFunc(tasks, func(t task.Task) bool { return t.CleanupAfter != 0 && t.CleanupAfter <= now })
	if len(tasks) > 0 || err != nil {
		return describe.TaskList(tasks, now), err
	}
	active, total, err := session.CountAgentTasks(ctx, h.Ledger.Reader, m.To.AgentID)
	return fmt.Sprintf("This conversation has no tasks. Agent %s: %d active · %d total", m.To.AgentID, active,
		total), err
}

func (h *Handler) slashStatus(ctx context.Context, m Message, _ []string) (string, error) {
	stored, _, err := session.Find(ctx, h.Ledger.Reader, m.To.Key)
	if err != nil {
		return "", err
	}
	a, _ := h.Config().Agent(m.To.AgentID)
	stored.Key, stored.AgentID = m.To.Key, m.To.AgentID
	card, err := agent.Status(ctx, h.Ledger, a, stored.Session)
	bound, _ := sessionkey.Split(stored.BoundTo)
	if bound != "" {
		card += "\nWhat you write here goes to the coding agent " + bound + "."
	}
	return card, err
}

func (h *Handler) slashStop(ctx context.Context, m Message, _ []string) (string, error) {
	stopped, err := session.Stop(ctx, h.Ledger, m.To.Key, "stopped by "+m.Sender)
	if err != nil {
		return "", err
	}
	var done []string
	if stopped.HadTurn {
		done = append(done, "Stopped the agent's turn.")
	}
	if len(stopped.Tasks) > 0 {
		done = append(done, "Cancelled "+plain.Count(len(stopped.Tasks), "task", "tasks")+".")
	}
	if stopped.Unread > 0 {
		done = append(done, "Withdrew "+plain.Count(stopped.Unread, "message", "messages")+" that it had not read.")
	}
	if done == nil {
		return "Nothing was running.", nil
	}
	answer := strings.Join(done, " ")
	if !m.KeepCommand {
		// Whoever reads the transcript must see why it breaks off, through whichever door this came.
		err = session.AddNotice(ctx, h.Ledger, m.To, task.NoticeAnswer, "/stop by "+m.Sender+": "+answer)
	}
	return answer, err
}

// ownTask returns the task that a conversation's command names. Another conversation's
// is reported as missing.
func (h *Handler) ownTask(ctx context.Context, m Message, args []string) (task.Task, error) {
	if len(args) != 1 {
		return task.Task{}, input.Invalid("Give one task's id after the command; /tasks lists them.")
	}
	if t, err := h.Ledger.Lookup(ctx, args[0]); err == nil {
		line, err := h.Ledger.Lineage(ctx, t)
		sentHere := t.Origin != nil && slices.ContainsFunc(m.here, func(o task.Origin) bool {
			return ledger.SamePlace(o, *t.Origin)
		})
		if err != nil || sentHere ||
			slices.ContainsFunc(line, func(t task.Task) bool { return t.RequesterSessionKey == m.To.Key }) {
			return t, err
		}
	}
	return task.Task{}, input.Invalid("This conversation has no task %.40q; /tasks lists them.", args[0])
}

func (h *Handler) slashCancel(ctx context.Context, m Message, args []string) (string, error) {
	t, err := h.ownTask(ctx, m, args)
	if err == nil {
		_, err = h.Ledger.Cancel(ctx, t.ID, "cancelled by "+m.Sender)
	}
	return fmt.Sprintf("Cancelling task %s (%s).", t.ID.Short(), describe.Title(t, 60)), err
}

func slashAnswer(decision task.Decision) command {
	return func(h *Handler, ctx context.Context, m Message, args []string) (string, error) {
		a := task.Approval{Decision: decision, Reason: "by " + m.Sender}
		if len(args) == 2 {
			a.ID, args = strings.ToLower(args[1]), args[:1]
		}
		if err := input.CheckSize("the request's number", len(a.ID), input.MaxName); err != nil {
			return "", err
		}
		t, err := h.ownTask(ctx, m, args)
		if err != nil {
			return "", err
		}
		a, err = h.Answer(ctx, t, a)
		return fmt.Sprintf("The request is %s: %s", decision, describe.Permission(a.Title)), err
	}
}
