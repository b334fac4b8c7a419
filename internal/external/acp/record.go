package acp

import (
	"encoding/json"
	"io"
	"strings"
	"sync"
	"time"
)

const (
	maxEntryTextBytes  = 16 << 10
	maxEntryInputBytes = 4 << 10
)

// EntryType says what an Entry records.
type EntryType string

// The types of Entry, with the fields that each fills.
const (
	EntryPrompt     EntryType = "prompt"      // Text
	EntryMessage    EntryType = "message"     // Text: one streamed chunk
	EntryThought    EntryType = "thought"     // Text: one streamed chunk
	EntryToolCall   EntryType = "tool_call"   // ToolID, Title, Kind, Status, Input, Output, ExitCode, Diff
	EntryToolUpdate EntryType = "tool_update" // as for a call
	EntryPermission EntryType = "permission"  // ToolID, Title
	EntryAnswer     EntryType = "answer"      // ToolID, Decision, Reason
	EntryEnd        EntryType = "end"         // StopReason, Error
)

// Entry is one line of a transcript. Text is cut at 16 KiB, a tool's Title and Input at
// 4 KiB and its Diff at 256 KiB. Output over 64 KiB loses its middle.
type Entry struct {
	Time time.Time `json:"time"`
	Type EntryType `json:"type"`
	Text string    `json:"text,omitempty"`

	ToolID string `json:"toolId,omitempty"`
	Title  string `json:"title,omitempty"`
	Kind   string `json:"kind,omitempty"`
	Status string `json:"status,omitempty"`
	// Input and Output are strings because JSON that was cut is no longer JSON.
	Input  string `json:"input,omitempty"`
	Output string `json:"output,omitempty"`
	// ExitCode is that of a command, where the agent tells it.
	ExitCode *int `json:"exitCode,omitempty"`
	// Diff is an edit, as a unified diff.
	Diff string `json:"diff,omitempty"`

	Decision Decision `json:"decision,omitempty"`
	Reason   string   `json:"reason,omitempty"`

	StopReason string `json:"stopReason,omitempty"`
	Error      string `json:"error,omitempty"`
}

// recorder writes the log and the transcript. It ignores write errors: a full
// disk is no reason to abandon an agent halfway through its edits.
type recorder struct {
	// mu is held for each write, since noise can come at any time.
	mu         sync.Mutex
	log        io.Writer
	transcript io.Writer
	midLine    bool   // the log does not end with a newline
	lastEscape string // the latest noise that had no visible text
}

func newRecorder(log, transcript io.Writer) *recorder {
	if log == nil {
		log = io.Discard
	}
	if transcript == nil {
		transcript = io.Discard
	}
	return &recorder{log: log, transcript: transcript}
}

func (r *recorder) prompt(text string) { r.add(Entry{Type: EntryPrompt, Text: text}) }

func (r *recorder) thought(text string) { r.add(Entry{Type: EntryThought, Text: text}) }

// message takes text that is already plain.
func (r *recorder) message(text string) {
	r.print(text)
	r.add(Entry{Type: EntryMessage, Text: text})
}

// tool records a call as it stands, with those of its details that are news.
func (r *recorder) tool(call *toolCall, news toolNews) {
	entry := Entry{
		Type: EntryToolUpdate, ToolID: call.id, Kind: call.kind, Status: string(call.status),
		Title: clip(call.title, maxEntryInputBytes), Input: news.input,
		Output: news.output, ExitCode: news.exitCode, Diff: news.diff,
	}
	if news.isNew {
		entry.Type = EntryToolCall
	}
	r.add(entry)
}

// noise logs what the agent printed that is no protocol message. An escape sequence with no
// text is spelled out, but not again and again: some agents put one before every message.
func (r *recorder) noise(text string) {
	line := oneLine(text, maxEntryTextBytes)
	if line == "" {
		if text == r.lastEscape {
			return
		}
		r.lastEscape = text
		line = oneLine(spellOut(text), maxTitleBytes)
	}
	r.printLine("[agent printed] " + line)
}

func (r *recorder) permission(toolID string, p Permission) {
	r.note("permission asked", p.summary)
	r.add(Entry{Type: EntryPermission, ToolID: toolID, Title: p.Title})
}

func (r *recorder) answer(toolID string, p Permission, a Answer) {
	r.note("permission "+a.summary(), p.summary)
	r.add(Entry{Type: EntryAnswer, ToolID: toolID, Decision: a.Decision, Reason: clip(a.Reason, maxCauseBytes)})
}

// end writes the last entry. Whatever is recorded after it is dropped.
func (r *recorder) end(end ending) {
	entry := Entry{Type: EntryEnd, StopReason: clip(string(end.stop), maxWordBytes)}
	if end.failure != nil {
		entry.Error = end.failure.Error()
	}
	r.add(entry)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.endLine()
	r.log, r.transcript = io.Discard, io.Discard
}

// note puts an event on a line of its own in the log.
func (r *recorder) note(event, subject string) {
	r.printLine("[" + event + "] " + oneLine(subject, maxTitleBytes))
}

func (r *recorder) printLine(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endLine()
	r.write(line + "\n")
}

func (r *recorder) print(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.write(text)
}

func (r *recorder) endLine() {
	if r.midLine {
		r.write("\n")
	}
}

func (r *recorder) write(text string) {
	_, _ = io.WriteString(r.log, text)
	r.midLine = !strings.HasSuffix(text, "\n")
}

func (r *recorder) add(entry Entry) {
	entry.Time = time.Now().UTC()
	entry.Text = clip(entry.Text, maxEntryTextBytes)

	r.mu.Lock()
	defer r.mu.Unlock()
	// An encoder gives up for good after one failed write, so none is kept.
	encoder := json.NewEncoder(r.transcript)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(entry)
}
