package worktree

import (
	"cmp"
	"strings"

	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// maxMessagePart bounds the prompt, and likewise the agent's answer, in a commit message.
const maxMessagePart = 4 << 10

// commitMessage returns the message for a task's work: its label or the start of its text, and then all of that text.
func commitMessage(t task.Task) string {
	const subjectWidth = 72
	text := strings.TrimSpace(t.Text)
	first, rest, _ := strings.Cut(text, "\n")
	subject := plain.Fit(cmp.Or(t.Label, first), subjectWidth)
	if subject == first {
		text = strings.TrimSpace(rest)
	}
	return strings.TrimSpace(subject + "\n\n" + plain.Cut(text, maxMessagePart))
}
