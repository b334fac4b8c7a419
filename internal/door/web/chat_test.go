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
