package agents_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

const mainSession = "agent:main:main"

func asksForSummary(r request) bool { return strings.Contains(r.System, "You condense") }

var factPattern = regexp.MustCompile(`fact-\d+`)

// summarising gives a script a model that can summarise: it keeps every "fact-N", and nothing else.
func summarising(s script) script {
	return func(r request) reply {
		if !asksForSummary(r) {
			return s(r)
		}
		return say("Facts: " + strings.Join(factPattern.FindAllString(r.First(), -1), " "))
	}
}

func wholeOf(r request) (text string) {
	for _, m := range r.Messages {
		text += m.Text + "\n"
	}
	return text
}

// slash sends a command to the main session, and returns its reply or its refusal.
func (w world) slash(text string) string {
	said, err := w.Client().Say(w.T.Context(), mainSession, api.Say{Text: text})
	if err != nil {
		return err.Error()
	}
	return said.Reply
}

func TestALongConversationKeepsItsFactsAndItsOpenTasksThroughACrash(t *testing.T) {
	var summaries atomic.Int64
	model := summarising(steps(say("ok")))
	w := start(t, "context_tokens = 6000", func(r request) reply {
		if asksForSummary(r) {
			summaries.Add(1)
		}
		return model(r)
	})
	open := w.Start("run", "--session-key", mainSession, "--label", "the long job", "--", "sleep", "600")
	const messages = 12
	for i := range messages {
		w.Run("agent", "-m", fmt.Sprintf("fact-%d%s", i, strings.Repeat(" and so on", 200)))
	}
	made := summaries.Load()
	if made == 0 || made > messages/2 {
		t.Errorf("%d messages took %d summaries", messages, made)
	}

	w.KillGateway()
	w.Run("agent", "-m", "What do you know?")
	sent := wholeOf(w.lastRequest())
	for i := range messages {
		rig.Same(t, fmt.Sprint("mentions of fact ", i), len(regexp.MustCompile(fmt.Sprintf(`fact-%d\b`, i)).
			FindAllString(sent, -1)), 1)
	}
	rig.Has(t, w.lastRequest().First(), "in summary", open[:8]+" the long job")
	rig.Has(t, w.Run("sessions", "show", mainSession), "was summarised", "Facts: fact-0")
}

func TestASummaryThatTakesSeveralRequestsHasOneNotice(t *testing.T) {
	w := start(t, "context_tokens = 60000", summarising(steps(say("ok"))))
	for i := range 10 {
		w.Run("agent", "-m", fmt.Sprintf("fact-%d%s", i, strings.Repeat(" and so on", 200)))
	}
	path := filepath.Join(w.Root, "errand.toml")
	settings, _ := os.ReadFile(path)
	smaller := strings.Replace(string(settings), "context_tokens = 60000", "context_tokens = 6000", 1)
	rig.Same(t, "writing the config", os.WriteFile(path, []byte(smaller), 0o600), nil)
	w.Run("agent", "-m", "What do you know?")
	if len(w.model.Requests()) < 13 {
		t.Errorf("only %d requests were made, so the summary took one at most", len(w.model.Requests()))
	}
	rig.Same(t, "notices", len(w.said("main", task.RoleNotice)), 1)
}

func TestAPersonIsToldWhenASummaryFails(t *testing.T) {
	w := start(t, "context_tokens = 6000", func(r request) reply {
		if asksForSummary(r) {
			return say(" ")
		}
		return say("ok")
	})
	for range 7 {
		w.Run("agent", "-m", strings.Repeat("and so on ", 200))
	}
	rig.Has(t, w.Run("sessions", "show", mainSession), "could not summarise")
	rig.Has(t, w.lastRequest().First(), "could not be summarised")
}

func TestNewForgetsAndEarlierTasksStillReport(t *testing.T) {
	w := start(t, "", steps(say("ok")))
	w.Run("agent", "-m", "fact-1")
	id := w.Start("run", "--session-key", mainSession, "--", "until [ -e go ]; do sleep 0.05; done; echo harvested")
	rig.Has(t, w.slash("/new"), "Started afresh", "1 task goes on")

	if err := os.WriteFile(filepath.Join(w.Dir, "go"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	rig.Same(t, "delivery", w.Wait(id).Delivery, task.Delivered)
	rig.Has(t, w.Run("sessions", "show", mainSession), "fact-1", "harvested")
	w.Run("agent", "-m", "fact-2")
	rig.Same(t, "what the model gets", wholeOf(w.lastRequest()), "fact-2\n")
	rig.Same(t, "requests", len(w.model.Requests()), 2)
}

func TestMemoryIsShownInAConversationAndNotToASubAgent(t *testing.T) {
	w := start(t, "workspace = 'notes'", steps(say("ok")))
	if err := os.Mkdir(filepath.Join(w.Root, "notes"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(w.Root, "notes/MEMORY.md"), []byte("Prefers tea."), 0o600); err != nil {
		t.Fatal(err)
	}
	w.Run("agent", "-m", "hello")
	rig.Has(t, w.lastRequest().System, "Prefers tea.", "update that file")
	w.Run("spawn", "--wait", "a job")
	rig.Lacks(t, w.lastRequest().System, "Prefers tea.", "MEMORY.md")
}

func TestAnArgumentThatAToolDoesNotKnowIsAnError(t *testing.T) {
	w := start(t, "", echoResults(call("sessions_spawn", args{"task": "a job", "verify": "make test"})))
	rig.Has(t, w.Run("agent", "-m", "go"), `no argument "verify"`)
	rig.Same(t, "requests", len(w.model.Requests()), 2)
}

func TestAnAgentStartsWorkInAProjectOnceAPersonHasSeenItsCheck(t *testing.T) {
	dir := t.TempDir()
	job := args{"task": "sh touch worked\nsay done", "project": "Shop", "check": "touch checked"}
	w := start(t, "[projects.shop]\ndir = '"+dir+"'\nagent = 'fake'", steps(call("sessions_spawn", job), say("ok")))
	w.Run("agent", "-m", "go")
	asking, err := w.Client().Approvals(t.Context())
	if err != nil || len(asking.Tasks) != 1 {
		t.Fatalf("the requests are %+v (%v)", asking, err)
	}
	rig.Has(t, asking.Tasks[0].WaitingFor, "run fake in the project Shop", "touch checked")
	w.Run("tasks", "approve", string(asking.Tasks[0].ID))
	rig.Same(t, "status", w.Wait(string(asking.Tasks[0].ID)).Status, task.Succeeded)
	made, _ := filepath.Glob(dir + "/*")
	rig.Same(t, "files", made, []string{dir + "/checked", dir + "/worked"})
}
