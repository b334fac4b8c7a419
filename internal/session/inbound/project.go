package inbound

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// taskKey is the idempotency key of the task that a message starts.
func (m Message) taskKey() string {
	if m.ID == "" {
		return ""
	}
	return fmt.Sprintf("message %.16x", sha256.Sum256([]byte(m.ID)))
}

// afterWords returns a text without its first n words, and with its lines as they are.
func afterWords(text string, n int) string {
	for range n {
		text = strings.TrimLeftFunc(strings.TrimSpace(text), func(r rune) bool { return !unicode.IsSpace(r) })
	}
	return strings.TrimSpace(text)
}

// labelFor names a task by the sender's own words, if its prompt has more than those.
func (m Message) labelFor(words string) string {
	if m.attached == "" {
		return ""
	}
	return plain.Fit(words, 60)
}

// projectName reads the first word after /do.
func projectName(word string) string { return strings.TrimRight(word, ":,") }

// newProjectSession names the conversation that /do would start with a project's coding agent. It returns none
// if there is no such agent, and startInProject then says what is wrong.
func (h *Handler) newProjectSession(m Message, args []string) ledger.SessionRef {
	if len(args) == 0 {
		return ledger.SessionRef{}
	}
	project, err := h.Config().Project(projectName(args[0]))
	if err != nil || project.Agent == "" {
		return ledger.SessionRef{}
	}
	agent, err := h.Admission.FindCodingAgent(project.Agent, project.Dir)
	if err != nil {
		return ledger.SessionRef{}
	}
	return admission.KeptAgentSession(agent, string(input.DerivedID(m.ID)))
}

// startInProject carries out /do. A message that comes again finds the task by its key.
func (h *Handler) startInProject(ctx context.Context, m Message, args []string) (string, error) {
	if len(args) < 2 {
		names := h.Config().ProjectNames()
		if len(names) == 0 {
			return "", input.Invalid(
				"Write /do PROJECT PROMPT. There is no project yet; add [projects.NAME] to errand.toml.")
		}
		return "", input.Invalid("Write /do PROJECT PROMPT. The projects are %s.", strings.Join(names, ", "))
	}
	if _, err := h.codingDir(m.To.AgentID); err != nil {
		return "", err
	}
	in := api.Submit{Project: projectName(args[0]), Request: task.Request{Prompt: afterWords(m.whole(), 2)}}
	in.Label = m.labelFor(afterWords(m.Text, 2))
	t, err := h.startForConversation(ctx, m, in)
	if err != nil {
		return "", err
	}
	reply := fmt.Sprintf("Started task %s in %s (%s). /cancel %[1]s stops it.",
		t.ID.Short(), plain.Line(in.Project), describe.Title(t, 60))
	if m.hasFiles && t.Sandboxed && t.IsBuiltinAgent() {
		reply += " Your files are outside its sandbox, so it may be unable to read them."
	}
	return reply, nil
}

// startForConversation admits work whose result goes straight to the conversation. No agent of
// errand's stands between the two, even in a group.
func (h *Handler) startForConversation(ctx context.Context, m Message, in api.Submit) (task.Task, error) {
	in.Common = api.Common{Requester: m.To.Key, Key: m.taskKey(), Label: in.Label}
	agent, _ := h.Config().Agent(m.To.AgentID)
	if agent.Exec == config.ExecSandbox {
		in.Sandbox = new(true)
	}
	spec := admission.Spec{Submit: in, Parent: m.FromTask}
	if m.hasFiles && in.Session == "" && m.codingSession.Key != "" { // Its files are there already.
		spec.AgentSession = &m.codingSession
	}
	d, err := h.Admission.Work(ctx, spec)
	if err != nil {
		return task.Task{}, err
	}
	d.ReportTo(m.To, m.To.Route)
	d.Via = ledger.ViaDirect
	return h.Admission.Admit(ctx, d)
}
