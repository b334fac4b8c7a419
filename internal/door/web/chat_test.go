package web

import (
	"strings"
	"testing"

	"github.com/a-h/templ"

	"github.com/errand-run/errand/task"
)

func TestATranscriptLeadsBackToWhoeverAsked(t *testing.T) {
	const key = "agent:main:asker"
	for kind, want := range map[task.SessionKind]string{
		task.SessionChat: "Back to the chat",
		task.SessionTask: "Back to its parent",
	} {
		var html strings.Builder
		page := sessionLayout("child", false, task.Session{Key: key, Kind: kind}, task.Task{RequesterSessionKey: key},
			parts{"transcript": templ.NopComponent})
		if err := page.Render(t.Context(), &html); err != nil || !strings.Contains(html.String(), want) ||
			strings.Count(html.String(), "Back to") != 1 {
			t.Errorf("asked by a %s session, it lacks %q or has more (%v)", kind, want, err)
		}
	}
}

func TestACommandIsCompletedUpToItsArguments(t *testing.T) {
	var starts []string
	for _, command := range slashCommands() {
		starts = append(starts, command.start())
	}
	const want = "/tasks,/status,/digest ,/stop,/cancel ,/approve ,/deny ,/do ,/acp spawn ,/acp close,/new," +
		"/model ,/help"
	if strings.Join(starts, ",") != want {
		t.Errorf("got %q", starts)
	}
}

func TestAConversationsName(t *testing.T) {
	for key, want := range map[string]string{
		"agent:main:main":              "main",
		"agent:main:deploys":           "deploys",
		"agent:main:web-rwzxhh":        "Why is it red?",
		"agent:ops:web-rwzxhh":         "ops · Why is it red?",
		"agent:main:telegram:direct:7": "Telegram · Why is it red?",
	} {
		got := conversationName(key, "Why is\nit red?")
		if got != want {
			t.Errorf("%s is named %q, not %q", key, got, want)
		}
	}
}
