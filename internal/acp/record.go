package acp

import (
	"encoding/json"
	"io"
	"strings"
	"time"
)

const (
	maxEntryTextBytes = 16 << 10
	maxEntryDataBytes = 4 << 10
)

// EntryType says what an Entry records.
type EntryType string

// The types of Entry, with the fields that each fills.
const (
	EntryPrompt     EntryType = "prompt"      // Text
	EntryMessage    EntryType = "message"     // Text: one streamed chunk
	EntryThought    EntryType = "thought"     // Text: one streamed chunk
	EntryToolCall   EntryType = "tool_call"   // ToolID, Title, Kind, Status, Input, Output
	EntryToolUpdate EntryType = "tool_update" // as for a call
	EntryPermission EntryType = "permission"  // ToolID, Title
	EntryAnswer     EntryType = "answer"      // ToolID, Decision, Reason
	EntryEnd        EntryType = "end"         // StopReason, Error
)

// Entry is one line of a transcript. Text is cut at 16 KiB, and Title, Input
// and Output at 4 KiB.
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

	Decision Decision `json:"decision,omitempty"`
	Reason   string   `json:"reason,omitempty"`

	StopReason string `json:"stopReason,omitempty"`
	Error      string `json:"error,omitempty"`
}

// recorder writes the log and the transcript. It ignores write errors: a full
// disk is no reason to abandon an agent halfway through its edits.
type recorder struct {
	log        io.Writer
	transcript io.Writer
	midLine    bool // the log does not end with a newline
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

func (r *recorder) tool(call *toolCall, report *toolReport, isNew bool) {
	entry := Entry{
		Type: EntryToolUpdate, ToolID: call.id, Title: call.title, Kind: call.kind, Status: string(call.status),
		Input:  clip(string(report.RawInput), maxEntryDataBytes),
		Output: clip(report.output(), maxEntryDataBytes),
	}
	if isNew {
		entry.Type = EntryToolCall
	}
	r.add(entry)
}

func (r *recorder) permission(toolID string, p Permission) {
	r.note("permission asked", p.Title)
	r.add(Entry{Type: EntryPermission, ToolID: toolID, Title: p.Title})
}

func (r *recorder) answer(toolID string, p Permission, a Answer) {
	r.note("permission "+a.summary(), p.Title)
	r.add(Entry{Type: EntryAnswer, ToolID: toolID, Decision: a.Decision, Reason: clip(a.Reason, maxCauseBytes)})
}

func (r *recorder) end(end ending) {
	r.endLine()
	entry := Entry{Type: EntryEnd, StopReason: clip(string(end.stop), maxWordBytes)}
	if end.failure != nil {
		entry.Error = end.failure.Error()
	}
	r.add(entry)
}

// note puts an event on a line of its own in the log.
func (r *recorder) note(event, subject string) {
	r.endLine()
	r.print("[" + event + "] " + oneLine(subject, maxTitleBytes) + "\n")
}

func (r *recorder) endLine() {
	if r.midLine {
		r.print("\n")
	}
}

func (r *recorder) print(text string) {
	_, _ = io.WriteString(r.log, text)
	r.midLine = !strings.HasSuffix(text, "\n")
}

func (r *recorder) add(entry Entry) {
	entry.Time = time.Now().UTC()
	entry.Text = clip(entry.Text, maxEntryTextBytes)
	// An encoder gives up for good after one failed write, so none is kept.
	encoder := json.NewEncoder(r.transcript)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(entry)
}
