package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// A page shows the end of a transcript. The download has it all.
const (
	transcriptLines   = 10_000
	transcriptBytes   = 2 << 20
	transcriptEntries = 200
	foldedBytes       = 4 << 10
)

// entry is one thing in a transcript, whichever kind of agent it is from.
type entry struct {
	id   string
	kind entryKind
	// title is what shows of an entry that is folded.
	title string
	text  string
	// output, diff and exitCode are a tool's.
	output   string
	diff     string
	exitCode *int
	// status is a tool's, as a task would have it.
	status task.Status
	about  task.ID
	files  []file
}

type entryKind int

const (
	fromPerson entryKind = iota
	fromAgent
	toolCall
	aside // a thought or a system event, folded
	notice
	commandAnswer
	taskAnswer // an agent's answer, under a line about its task
)

func (u *UI) transcriptFeed(t task.Task) feed {
	id := string(t.ID)
	return feed{
		gap: 100 * time.Millisecond, topics: on(ledger.TopicTask(t.ID)),
		watch: func(ctx context.Context, changed func()) {
			// What goes wrong here goes wrong in the drawing too, which reports it.
			_ = u.Service.Logs(ctx, id, api.LogQuery{Transcript: true, Follow: true, Tail: new(0)},
				func(api.LogChunk) error { changed(); return nil })
		},
		draw: func(ctx context.Context) (parts, error) {
			var end logPiece
			err := u.Service.Logs(ctx, id, api.LogQuery{Transcript: true, Tail: new(transcriptLines)},
				func(chunk api.LogChunk) error {
					end.add(chunk, transcriptBytes)
					return nil
				})
			var entries []entry
			if t.IsBuiltinAgent() {
				entries = u.messageEntries(task.Session{}, jsonLines[task.Message](end.Data))
			} else {
				entries = acpEntries(jsonLines[acp.Entry](end.Data))
			}
			if len(entries) > 0 && entries[0].kind == fromPerson {
				entries[0].kind, entries[0].title = aside, "Prompt" // It is the task's input.
			}
			over := max(len(entries)-transcriptEntries, 0)
			cut := end.Skipped || over > 0 || bytes.Count(end.Data, []byte("\n")) >= transcriptLines
			return parts{"transcript": transcript(entries[over:], cut)}, err
		},
	}
}

// jsonLines leaves out the lines that are not whole, as the first and the last may be.
func jsonLines[T any](data []byte) (values []T) {
	for line := range bytes.Lines(data) {
		var value T
		if json.Unmarshal(line, &value) == nil {
			values = append(values, value)
		}
	}
	return values
}

// messageEntries reads a built-in agent's messages. A tool's result joins its call. in is their session, or
// zero if they are a task's.
func (u *UI) messageEntries(in task.Session, messages []task.Message) (entries []entry) {
	calls := map[string]int{}
	for n, m := range messages {
		e := entry{id: fmt.Sprint("m", m.Seq), text: m.Text, about: m.About}
		switch m.Role {
		case task.RoleUser:
			entries = append(entries, e)
		case task.RoleAssistant:
			reply := agent.ReadReply(m.Text)
			if reply.Text != "" || reply.Files != nil {
				entries = append(entries, entry{
					id:    e.id,
					kind:  fromAgent,
					text:  reply.Text,
					files: u.attachmentsOf(in, m.Seq, reply.Files),
				})
			}
			for i, c := range m.Calls {
				calls[c.ID] = len(entries)
				entries = append(entries, entry{
					id:     fmt.Sprint(e.id, "-", i),
					kind:   toolCall,
					title:  c.Name,
					text:   c.Arguments,
					status: task.Queued,
				})
			}
		case task.RoleTool:
			if i, ok := calls[m.CallID]; ok {
				entries[i].output, entries[i].status = m.Text, task.Succeeded
				if m.Failed {
					entries[i].status = task.Failed
				}
			}
		case task.RoleNotice:
			// What the message tool sent follows that tool's result, and is shown in place of the call.
			call, followsResult := calls[messages[max(n-1, 0)].CallID]
			if m.Notice == task.NoticeSent && followsResult {
				entries[call] = u.noticeEntry(in, m)
			} else {
				entries = append(entries, u.noticeEntry(in, m))
			}
		default:
			e.kind = aside
			e.title, _, _ = strings.Cut(m.Text, "\n")
			if m.Role == task.RoleHeartbeat {
				e.title = "Heartbeat"
			}
			entries = append(entries, e)
		}
	}
	return entries
}

func (u *UI) noticeEntry(in task.Session, m task.Message) entry {
	e := entry{id: fmt.Sprint("m", m.Seq), kind: notice, text: m.Text, about: m.About}
	switch m.Notice {
	case task.NoticeCommand, task.NoticeForwarded:
		e.kind = fromPerson
	case task.NoticeAnswer:
		e.kind = commandAnswer
	case task.NoticeResult:
		e.kind = taskAnswer
		e.title, e.text, _ = strings.Cut(m.Text, "\n")
	case task.NoticeSent:
		sent := agent.ReadMessage(m)
		e.kind, e.text, e.files = fromAgent, sent.Text, u.attachmentsOf(in, m.Seq, sent.Files)
	}
	return e
}

// acpEntries reads a coding agent's transcript. Chunks of text join up, and so do the
// reports about one tool call.
func acpEntries(lines []acp.Entry) (entries []entry) {
	calls := map[string]int{}
	var text strings.Builder // of the last entry
	for n, l := range lines {
		e := entry{id: fmt.Sprint("a", l.Time.UnixNano(), l.Type), text: l.Text}
		switch l.Type {
		case acp.EntryPrompt:
			clear(calls) // Another attempt may use the same ids.
		case acp.EntryMessage, acp.EntryThought:
			if n > 0 && lines[n-1].Type == l.Type {
				text.WriteString(l.Text)
				entries[len(entries)-1].text = text.String()
				continue
			}
			text.Reset()
			text.WriteString(l.Text)
			e.kind = fromAgent
			if l.Type == acp.EntryThought {
				e.kind, e.title = aside, "Thinking"
			}
		case acp.EntryToolCall, acp.EntryToolUpdate:
			if _, known := calls[l.ToolID]; !known {
				calls[l.ToolID] = len(entries)
				entries = append(entries, entry{id: e.id, kind: toolCall, status: task.Queued})
			}
			call := &entries[calls[l.ToolID]]
			call.title = cmp.Or(l.Title, call.title, "tool")
			call.text = cmp.Or(l.Input, call.text)
			call.output = cmp.Or(l.Output, call.output)
			call.diff = cmp.Or(l.Diff, call.diff)
			call.exitCode = cmp.Or(l.ExitCode, call.exitCode)
			call.status = cmp.Or(map[string]task.Status{"completed": task.Succeeded, "failed": task.Failed}[l.Status],
				call.status)
			continue
		case acp.EntryPermission:
			e.kind, e.text = notice, "Asked for permission: "+l.Title
		case acp.EntryAnswer:
			e.kind, e.text = notice, strings.TrimSpace(heading(l.Decision)+" "+l.Reason)
		default:
			e.kind, e.text = notice, l.Error
			if l.Error == "" {
				continue
			}
		}
		entries = append(entries, e)
	}
	return entries
}

// mainArgument picks from a tool's arguments the one that says most.
func mainArgument(arguments string) string {
	var a struct{ Label, Command, Task, Prompt, Message, Path, URL, Action string }
	_ = json.Unmarshal([]byte(arguments), &a) // A model can write anything there.
	return plain.Fit(cmp.Or(a.Label, a.Command, a.Task, a.Prompt, a.Message, a.Path, a.URL, a.Action,
		strings.TrimPrefix(arguments, "{}")), 120)
}

func folded(text string) string { return plain.Text(plain.Cut(text, foldedBytes)) }
