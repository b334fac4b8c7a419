// Package channel defines Sender, the interface for delivering a notice. Each implementation is a package below
// this one.
package channel

import (
	"context"
	"errors"
	"time"

	"github.com/errand-run/errand/task"
)

// Sender makes one attempt to deliver a message. An error that is not a *Failure counts as transient.
type Sender interface {
	Send(ctx context.Context, m Message) error
}

// Message is one notice about a task, or something that an agent says.
type Message struct {
	// ID is the same on every attempt.
	ID     string
	Origin task.Origin
	// To is the origin's address with any secret that the ledger has masked.
	To string
	// Type is "task." and a status, or another kind of news.
	Type string
	At   time.Time
	Task task.Task
	Text string
	Form Form
	// Files are the paths of attachments, for a channel that has those.
	Files []string

	// PartsSent is what an earlier attempt gave to Record.Parts.
	PartsSent int
	Record    Record
}

// The types of message besides "task." and a status.
const (
	TypeProgress = "task.progress"
	TypeApproval = "task.approval_requested"
	TypeMessage  = "message" // it belongs to no task
)

// IsProgress reports whether the message only says how an active task is going.
func (m Message) IsProgress() bool { return m.Task.Status.Active() && m.Type != TypeApproval }

// Form says what a message's Text is.
type Form int

// The forms.
const (
	Notice   Form = iota // one line about Task, of which a chat has room to say more
	Plain                // errand's own words
	Markdown             // an agent's
)

// Record keeps, across attempts and restarts, what a chat's sender has done.
type Record interface {
	// Parts notes how many of the message's parts have arrived.
	Parts(sent int) error
	// Posted notes that a message with this id holds the task's notice, or a part of it.
	Posted(messageID string) error
	// StatusMessage returns the id of the message that shows the task's progress, or "".
	StatusMessage() (string, error)
	SetStatusMessage(id string) error
}

// Failure is a send that did not get through.
type Failure struct {
	// Cause is fit for the ledger: it holds no secret.
	Cause string
	// Permanent means that sending again would not help.
	Permanent bool
	// Uncertain means that the message may have arrived all the same.
	Uncertain bool
	// Hold means that the trouble is the receiver's, not the message's, so that
	// its other messages should wait too.
	Hold bool
	// RetryAfter is the pause that the receiver asked for.
	RetryAfter time.Duration
}

func (f *Failure) Error() string { return f.Cause }

// IsPermanent reports whether err is a Failure that trying again would not mend.
func IsPermanent(err error) bool {
	failure, ok := errors.AsType[*Failure](err)
	return ok && failure.Permanent
}
