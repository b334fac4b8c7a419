package inbound

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

func (h *Handler) slashACP(ctx context.Context, m Message, args []string) (string, error) {
	stored, _, err := session.Find(ctx, h.Ledger.Reader, m.To.Key)
	bound, _ := sessionkey.Split(stored.BoundTo)
	verb := strings.ToLower(strings.Join(args[:min(len(args), 1)], ""))
	switch {
	case err != nil:
		return "", err
	case verb == "close" && bound == "":
		return "No coding agent is bound to this conversation.", nil
	case verb == "close":
		return h.unbind(ctx, m, stored.BoundTo)
	case verb != "spawn" || len(args) < 2 || len(args) > 3:
		return "Write /acp spawn AGENT, such as /acp spawn codex, with a project after it if you like; " +
			"or /acp close.", nil
	case bound != "":
		return "This conversation is bound to " + bound + " already; /acp close ends that.", nil
	}
	workspace, err := h.codingDir(m.To.AgentID)
	if err != nil {
		return "", err
	}
	inProject := strings.Join(args[2:], "")
	if inProject != "" {
		project, err := h.Config().Project(inProject)
		if err != nil {
			return "", input.Invalid("%v", err)
		}
		workspace = project.Dir
	}
	name, err := h.Admission.FindCodingAgent(args[1], workspace)
	if err != nil {
		return "", err
	}
	err = session.Bind(ctx, h.Ledger, m.To, admission.KeptAgentSession(name, uuid.NewString()), inProject)
	return fmt.Sprintf("What you write here now goes to %s, in %s. Each message is a task. /acp close ends that.",
		name, workspace), err
}

// unbind closes a conversation's kept agent. Its tasks are cancelled first: the one that
// runs would fail, and the next would start the agent again.
func (h *Handler) unbind(ctx context.Context, m Message, key string) (string, error) {
	active, err := session.ActiveTasks(ctx, h.Ledger.Reader, m.To.Key)
	active = slices.DeleteFunc(active, func(t task.Task) bool { return t.ChildSessionKey != key })
	for _, t := range active {
		if err == nil {
			_, err = h.Ledger.Withdraw(ctx, t.ID, "cancelled by "+m.Sender+", who closed the session")
		}
	}
	if err == nil {
		err = session.Bind(ctx, h.Ledger, m.To, ledger.SessionRef{}, "")
	}
	if err != nil {
		return "", err
	}
	// This can take seconds. If it fails, or another node has the agent, the sweep ends it.
	ledger.AfterCommit(ctx, func() { _ = h.CloseCodingAgent(key) })
	bound, _ := sessionkey.Split(key)
	if len(active) > 0 {
		bound += ", and cancelled " + plain.Count(len(active), "task", "tasks")
	}
	return "Closed the session with " + bound + ".", nil
}

// sendToCodingAgent makes a message a task of the ACP agent that its conversation is bound to.
func (h *Handler) sendToCodingAgent(ctx context.Context, m Message, conversation session.Session) error {
	workspace, err := h.codingDir(m.To.AgentID)
	if err != nil {
		return err
	}
	acpAgent, rest := sessionkey.Split(conversation.BoundTo)
	in := api.Submit{
		Project: conversation.BoundProject,
		Request: task.Request{Agent: acpAgent, Session: strings.TrimPrefix(rest, "acp:"), Prompt: m.whole()},
	}
	in.Label = m.labelFor(m.Text)
	if in.Project == "" {
		in.Dir = task.OSString(workspace)
	}
	if _, err := h.startForConversation(ctx, m, in); err != nil {
		return err
	}
	// The key alone would not keep a repeat from the agent, once the binding has ended.
	return session.MarkReceived(ctx, h.Ledger, m.ID)
}

// codingDir returns where a coding agent works for an agent's conversation, if it may.
func (h *Handler) codingDir(agentID string) (string, error) {
	a, _ := h.Config().Agent(agentID)
	if a.Exec == config.ExecDeny {
		return "", input.Invalid(`No coding agent may be started here, as [agents.%s] has exec = "deny".`, a.ID)
	}
	dir, err := h.Root.Workspace(a.ID, a.Workspace)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return "", fmt.Errorf("cannot make the workspace of the agent %s: %w", a.ID, err)
	}
	return dir, nil
}
