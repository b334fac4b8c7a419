package turn

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// ReadLog sends a task's part of its session's transcript as a log: the agent's words
// and a line for each tool, or under query.Transcript each message as a JSON line. It
// starts after message number after, and its last chunk carries the task.
func ReadLog(
	ctx context.Context, l *ledger.Ledger, t task.Task, query api.LogQuery, after int64, send func(api.LogChunk) error,
) (err error) {
	changed, stop := l.Watch(ledger.TopicTask(t.ID))
	defer stop()
	grown, stop := l.Watch(session.Topic(t.ChildSessionKey))
	defer stop()
	cursor := func() string { return fmt.Sprintf("1:%d", after) }
	for first := true; ; first = false {
		// The task is read first: if it has ended, the transcript after that is whole.
		if t, err = l.Task(ctx, t.ID); err != nil {
			return err
		}
		messages, err := session.MessagesOf(ctx, l.Reader, t, after, math.MaxInt)
		if err != nil {
			return err
		}
		var lines []string
		whole := first && after == 0
		for _, m := range messages {
			lines, after = slices.AppendSeq(lines, strings.Lines(logEntry(m, query.Transcript))), m.Seq
		}
		if query.Tail != nil && whole {
			lines = lines[max(len(lines)-*query.Tail, 0):]
		}
		if first || len(lines) > 0 {
			if err := send(api.LogChunk{Data: []byte(strings.Join(lines, "")), Cursor: cursor()}); err != nil {
				return err
			}
		}
		if !query.Follow || !t.Status.Active() {
			return send(api.LogChunk{Cursor: cursor(), Task: &t})
		}
		select {
		case <-changed:
		case <-grown:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func logEntry(m task.Message, asJSON bool) string {
	if asJSON {
		data, _ := json.Marshal(m) // Text and numbers cannot fail.
		return string(data) + "\n"
	}
	var b strings.Builder
	headline, _, _ := strings.Cut(m.Text, "\n")
	switch {
	case m.Role == task.RoleAssistant && m.Text != "":
		b.WriteString(plain.Text(m.Text) + "\n")
	case m.Role == task.RoleNotice && m.CallID == task.CheckCallID:
		b.WriteString(plain.Text(m.Text) + "\n")
	case m.Role == task.RoleTask:
		b.WriteString("[" + plain.Fit(headline, 200) + "]\n")
	case m.Role == task.RoleTool && m.Failed:
		// A command's result ends with its outcome, in brackets, and other failures are one line.
		cause := m.Text[strings.LastIndexByte(m.Text, '\n')+1:]
		b.WriteString("[tool failed] " + plain.Fit(strings.Trim(cause, "[]"), 200) + "\n")
	}
	for _, c := range m.Calls {
		b.WriteString("[" + plain.Fit(c.Name+" "+c.Arguments, 200) + "]\n")
	}
	return b.String()
}
