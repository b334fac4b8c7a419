package service

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

const help = `/tasks: this conversation's active and recent tasks
/status: what the agent is doing
/stop: stop the agent's turn and all of its tasks
/cancel ID: cancel one task
/approve ID REQUEST, /deny ID REQUEST: answer a task's permission request
/acp spawn AGENT: send what you write here to a coding agent
/acp close: talk to this agent again
/help: this list`

// command answers a message that starts with a slash, with no model and no task.
type command func(s *Service, ctx context.Context, r remark, args []string) (string, error)

// commandIn returns nil for any other text, such as one that starts with a path.
func commandIn(text string) (command, []string) {
	words := strings.Fields(text)
	if len(words) == 0 {
		return nil, nil
	}
	return map[string]command{
		"/help": (*Service).slashHelp, "/start": (*Service).slashHelp, "/tasks": (*Service).slashTasks,
		"/status": (*Service).slashStatus,
		"/stop":   (*Service).slashStop, "/cancel": (*Service).slashCancel, "/acp": (*Service).slashACP,
		"/approve": slashAnswer(task.Approved), "/deny": slashAnswer(task.Denied),
	}[strings.ToLower(words[0])], words[1:]
}

// runOnce carries out a command, and stores its effects, its reply and its message's id in
// one change. If the message comes again it gets the same reply, and nothing is done.
func (s *Service) runOnce(ctx context.Context, r remark, run command, args []string) (string, error) {
	reply, err := session.RunOnce(ctx, s.Ledger, r.id, r.replyTo(), func(ctx context.Context) (session.Reply, error) {
		text, err := run(s, ctx, r, args)
		return session.Reply{Text: text}, err
	})
	// A refusal is final too: an /approve that came too early must not answer a later request.
	refusal := refusalIn(err)
	if refusal != nil {
		refusal.Message = s.Secrets().Hide(refusal.Message)
		reply, err = session.RunOnce(ctx, s.Ledger, r.id, r.replyTo(), func(context.Context) (session.Reply, error) {
			return session.Reply{Text: refusal.Message, Refusal: refusal}, nil
		})
	}
	if reply.Refusal != nil {
		return "", reply.Refusal
	}
	return reply.Text, err
}

func (*Service) slashHelp(context.Context, remark, []string) (string, error) { return help, nil }

func (s *Service) slashTasks(ctx context.Context, r remark, _ []string) (string, error) {
	now := s.Ledger.Now()
	tasks, err := session.RecentTasks(ctx, s.Ledger, r.in.Key, describe.Shown)
	tasks = slices.DeleteFunc(tasks, func(t task.Task) bool { return t.CleanupAfter != 0 && t.CleanupAfter <= now })
	if len(tasks) > 0 || err != nil {
		return describe.TaskList(tasks, now), err
	}
	active, total, err := session.CountAgentTasks(ctx, s.Ledger.Reader, r.in.AgentID)
	return fmt.Sprintf("This conversation has no tasks. Agent %s: %d active · %d total", r.in.AgentID, active,
		total), err
}

func (s *Service) slashStatus(ctx context.Context, r remark, _ []string) (string, error) {
	stored, _, err := session.Find(ctx, s.Ledger.Reader, r.in.Key)
	if err != nil {
		return "", err
	}
	a, _ := s.Config().Agent(r.in.AgentID)
	stored.Key, stored.AgentID = r.in.Key, r.in.AgentID
	card, err := agent.Status(ctx, s.Ledger, a, stored.Session)
	bound, _ := sessionkey.Split(stored.BoundTo)
	if bound != "" {
		card += "\nWhat you write here goes to the coding agent " + bound + "."
	}
	return card, err
}

func (s *Service) slashStop(ctx context.Context, r remark, _ []string) (string, error) {
	stopped, hadTurn, err := session.Stop(ctx, s.Ledger, r.in.Key, "stopped by "+r.sender)
	if err != nil {
		return "", err
	}
	var done []string
	if hadTurn {
		done = append(done, "Stopped the agent's turn.")
	}
	if len(stopped) > 0 {
		done = append(done, "Cancelled "+describe.Count(len(stopped), "task", "tasks")+".")
	}
	if done == nil {
		return "Nothing was running.", nil
	}
	return strings.Join(done, " "), nil
}

// ownTask returns the task that a conversation's command names. Another conversation's
// is as good as absent.
func (s *Service) ownTask(ctx context.Context, r remark, args []string) (task.Task, error) {
	if len(args) != 1 {
		return task.Task{}, invalid("Give one task's id after the command; /tasks lists them.")
	}
	if t, err := s.Ledger.Lookup(ctx, args[0]); err == nil {
		line, err := s.Ledger.Lineage(ctx, t)
		sentHere := t.Origin != nil && slices.ContainsFunc(r.here, func(o task.Origin) bool {
			return ledger.SamePlace(o, *t.Origin)
		})
		if err != nil || sentHere ||
			slices.ContainsFunc(line, func(t task.Task) bool { return t.RequesterSessionKey == r.in.Key }) {
			return t, err
		}
	}
	return task.Task{}, invalid("This conversation has no task %.40q; /tasks lists them.", args[0])
}

func (s *Service) slashCancel(ctx context.Context, r remark, args []string) (string, error) {
	t, err := s.ownTask(ctx, r, args)
	if err == nil {
		_, err = s.Ledger.Cancel(ctx, t.ID, "cancelled by "+r.sender)
	}
	return fmt.Sprintf("Cancelling task %s (%s).", t.ID.Short(), describe.Title(t, 60)), err
}

func slashAnswer(decision task.Decision) command {
	return func(s *Service, ctx context.Context, r remark, args []string) (string, error) {
		a := task.Approval{Decision: decision, Reason: "by " + r.sender}
		if len(args) == 2 {
			a.ID, args = strings.ToLower(args[1]), args[:1]
		}
		if err := checkSizes(sized{"the request's number", len(a.ID), maxName}); err != nil {
			return "", err
		}
		t, err := s.ownTask(ctx, r, args)
		if err != nil {
			return "", err
		}
		a, err = s.decide(ctx, t, a)
		return fmt.Sprintf("The request is %s: %s", decision, describe.Permission(a.Title)), err
	}
}

func (s *Service) slashACP(ctx context.Context, r remark, args []string) (string, error) {
	stored, _, err := session.Find(ctx, s.Ledger.Reader, r.in.Key)
	bound, _ := sessionkey.Split(stored.BoundTo)
	verb := strings.ToLower(strings.Join(args[:min(len(args), 1)], ""))
	switch {
	case err != nil:
		return "", err
	case verb == "close" && bound == "":
		return "No coding agent is bound to this conversation.", nil
	case verb == "close":
		return s.unbind(ctx, r, stored.BoundTo)
	case verb != "spawn" || len(args) != 2:
		return "Write /acp spawn AGENT, such as /acp spawn codex, or /acp close.", nil
	case bound != "":
		return "This conversation is bound to " + bound + " already; /acp close ends that.", nil
	}
	workspace, err := s.codingDir(r.in.AgentID)
	if err != nil {
		return "", err
	}
	name, err := s.Admission.FindCodingAgent(args[1], workspace)
	if err != nil {
		return "", err
	}
	err = session.Bind(ctx, s.Ledger, r.in, admission.KeptAgentSession(name, uuid.NewString()))
	return fmt.Sprintf("What you write here now goes to %s, in %s. Each message is a task. /acp close ends that.",
		name, workspace), err
}

// unbind closes a conversation's kept agent. Its tasks are cancelled first: the one that
// runs would fail, and the next would start the agent again.
func (s *Service) unbind(ctx context.Context, r remark, key string) (string, error) {
	active, err := session.ActiveTasks(ctx, s.Ledger.Reader, r.in.Key)
	active = slices.DeleteFunc(active, func(t task.Task) bool { return t.ChildSessionKey != key })
	for _, t := range active {
		if err == nil {
			_, err = s.Ledger.Withdraw(ctx, t.ID, "cancelled by "+r.sender+", who closed the session")
		}
	}
	if err == nil {
		err = session.Bind(ctx, s.Ledger, r.in, ledger.SessionRef{})
	}
	if err != nil {
		return "", err
	}
	// This can take seconds. If it fails, or another node has the agent, the sweep ends it.
	ledger.AfterCommit(ctx, func() { _ = s.Files.CloseSession(key) })
	bound, _ := sessionkey.Split(key)
	if len(active) > 0 {
		bound += ", and cancelled " + describe.Count(len(active), "task", "tasks")
	}
	return "Closed the session with " + bound + ".", nil
}
