package hub

import (
	"strings"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/markup"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// inlineBytes is the longest text that is posted as messages. A longer one goes as a
// file, after about excerptBytes of it.
const inlineBytes, excerptBytes = 16 << 10, 1 << 10

// passage is a paragraph or more of a message.
type passage struct {
	text string
	// markdown is set only for what an agent wrote.
	markdown bool
}

// passagesOf returns what a message says.
func passagesOf(m channel.Message) []passage {
	t := m.Task
	switch {
	case m.Form != channel.Notice:
		return []passage{{m.Text, m.Form == channel.Markdown}}
	case m.Type == channel.TypeApproval:
		return []passage{{text: describe.Headline(t) + ", and is waiting for " + describe.WaitingInFull(t)}}
	}
	headline := passage{text: describe.Headline(t)}
	all := []passage{{text: describe.Notice(t)}}
	answered := t.Status == task.Succeeded &&
		(t.IsBuiltinAgent() || t.Runtime == task.ACP || t.IsRemote())
	switch {
	case answered && strings.TrimSpace(t.Result()) == "NO_REPLY":
		all = []passage{headline}
	case answered:
		all = []passage{headline, {t.Result(), true}}
	case t.Status.Failure() && describe.Why(t, 300) != t.Error:
		all = []passage{headline, {text: t.Error}} // The one line has no room for it.
	}
	work := describe.Work(t)
	if work != "" && all[0] == headline { // The one line has it already.
		all = append(all, passage{text: "[" + work + "]"})
	}
	if t.Note != "" && !strings.Contains(work, t.Note) {
		all = append(all, passage{text: "Note: " + t.Note})
	}
	return all
}

// compose returns the Markdown to post and, if that is only the start, the whole text.
func compose(passages []passage) (markdown string, whole []byte) {
	var texts, shown []string
	for _, p := range passages {
		texts = append(texts, p.text)
	}
	all := strings.Join(texts, "\n\n")
	if len(all) > inlineBytes {
		whole = []byte(all)
	}
	for _, p := range passages {
		cut := whole != nil && len(p.text) > excerptBytes
		if cut {
			// This comes first, since the cut may leave a code block open.
			shown, p.text = append(shown, "The whole text is attached. It begins:"), plain.Cut(p.text, excerptBytes)
		}
		if !p.markdown {
			p.text = literal(p.text)
		}
		shown = append(shown, p.text)
		if cut {
			break
		}
	}
	return strings.Join(shown, "\n\n"), whole
}

// literal returns Markdown that reads as text does, line for line.
func literal(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = markup.Escape(line)
	}
	return strings.Join(lines, "\n")
}
