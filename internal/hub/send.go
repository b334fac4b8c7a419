package hub

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/errand-run/errand/internal/channel"
	"github.com/errand-run/errand/internal/channel/chat"
	"github.com/errand-run/errand/internal/channel/markup"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/plain"
	"github.com/errand-run/errand/task"
)

const (
	// inlineBytes is the longest text that is posted as messages. A longer one goes as
	// a file, after its first excerptBytes.
	inlineBytes, excerptBytes = 16 << 10, 1 << 10
	// maxUpload is above what any of the services takes from a bot.
	maxUpload = 128 << 20
)

// Send implements channel.Sender.
func (h *Hub) Send(ctx context.Context, m channel.Message) error {
	a, err := h.Config().Account(m.Origin.Channel, m.Origin.AccountID)
	if err != nil || a.ID != m.Origin.AccountID {
		// Another bot would be another sender, in what may be another conversation.
		return &channel.Failure{Cause: fmt.Sprintf("errand.toml no longer has the %s account that this was to go through", m.Origin.Channel), Permanent: true}
	}
	l, err := h.link(a)
	if err != nil {
		return &channel.Failure{Cause: err.Error(), Hold: true}
	}
	to := chat.Address{To: m.Origin.To, Thread: m.Origin.Thread()}
	if m.IsProgress() {
		return showProgress(ctx, l, to, m)
	}
	steps := plan(l, to, m)
	for i := m.PartsSent; i < len(steps); i++ {
		if err := steps[i](ctx, fmt.Sprintf("%s_%d", m.ID, i)); err != nil {
			return err
		}
		if i+1 < len(steps) && m.Record != nil {
			if err := m.Record.Parts(i + 1); err != nil {
				return err
			}
		}
	}
	return nil
}

// step sends one of a notice's messages. key is the same on every try at it.
type step func(ctx context.Context, key string) error

// plan returns the same steps on every attempt.
func plan(s chat.Service, to chat.Address, m channel.Message) []step {
	text := words(m)
	var whole []byte
	if len(text) > inlineBytes {
		whole = []byte(text)
		text = plain.Cut(text, excerptBytes) + "\n\nThe whole text is attached."
	}
	var steps []step
	parts := s.Render(text)
	for i, part := range parts {
		post := chat.Post{Part: part}
		if m.Type == channel.TypeApproval && i == len(parts)-1 {
			post.Buttons = buttons(m.Task)
		}
		steps = append(steps, func(ctx context.Context, key string) error {
			post.Key = key
			_, err := s.Post(ctx, to, post)
			return err
		})
	}
	if whole != nil {
		steps = append(steps, func(ctx context.Context, key string) error {
			return s.Upload(ctx, to, chat.File{Name: "result.md", Data: whole, Key: key})
		})
	}
	for _, path := range m.Files {
		steps = append(steps, func(ctx context.Context, key string) error {
			data, err := readAttachment(path)
			if err != nil {
				return &channel.Failure{Cause: "cannot attach a file: " + err.Error(), Permanent: true}
			}
			return s.Upload(ctx, to, chat.File{Name: filepath.Base(path), Data: data, Key: key})
		})
	}
	return steps
}

func readAttachment(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && (info.Size() > maxUpload || !info.Mode().IsRegular()) {
		return nil, fmt.Errorf("%s is not a file of at most %d MiB", path, maxUpload>>20)
	}
	return os.ReadFile(path)
}

// words returns a message as Markdown. Only what an agent wrote is taken for Markdown.
func words(m channel.Message) string {
	t := m.Task
	switch {
	case m.Form == channel.Markdown:
		return m.Text
	case m.Form == channel.Plain:
		return literal(m.Text)
	case m.Type == channel.TypeApproval:
		return literal(describe.Headline(t) + ", and is waiting for " + t.WaitingFor)
	}
	text := literal(describe.Notice(t))
	switch fromAgent := t.Runner == task.RunnerAgent || t.Runtime == task.ACP || t.Runner == task.RunnerRemote; {
	case t.Status.Active():
	case t.Status == task.Succeeded && fromAgent:
		text = literal(describe.Headline(t)) + "\n\n" + t.Result()
	case t.Status.Failure() && !strings.HasSuffix(describe.Notice(t), plain.Line(t.Error)):
		text = literal(describe.Headline(t)) + "\n\n" + literal(t.Error) // The one line had no room for it.
	}
	if t.Note != "" {
		text += "\n\n" + literal("Note: "+t.Note)
	}
	return text
}

// literal returns Markdown that reads as text does, line for line.
func literal(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = markup.Escape(line)
	}
	return strings.Join(lines, "\n")
}

// showProgress keeps one message up to date with an active task.
func showProgress(ctx context.Context, s chat.Service, to chat.Address, m channel.Message) error {
	part := s.Render(literal(describe.Notice(m.Task)))[0] // A notice is short, and never blank.
	id, err := m.Record.StatusMessage()
	if err != nil {
		return err
	}
	if id != "" {
		err = s.Edit(ctx, to, id, part)
	}
	// A person may have deleted the message.
	if failure, _ := errors.AsType[*channel.Failure](err); id == "" || failure != nil && failure.Permanent {
		id, err = s.Post(ctx, to, chat.Post{Part: part, Key: m.ID})
	}
	if err != nil {
		return err
	}
	return m.Record.SetStatusMessage(id)
}

func buttons(t task.Task) []chat.Button {
	request := " " + string(t.ID) + " " + t.ApprovalID
	return []chat.Button{{Label: "Approve", Data: "y" + request}, {Label: "Deny", Data: "n" + request}}
}

func readButton(data string) (Decision, bool) {
	fields := strings.Fields(data)
	if len(fields) != 3 || fields[0] != "y" && fields[0] != "n" {
		return Decision{}, false
	}
	d := Decision{Task: task.ID(fields[1]), Answer: task.Approval{ID: fields[2], Decision: task.Denied}}
	if fields[0] == "y" {
		d.Answer.Decision = task.Approved
	}
	return d, true
}
