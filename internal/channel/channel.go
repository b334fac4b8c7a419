// Package channel says what a way of sending notices must do. Each is a package
// below this one.
package channel

import (
	"context"
	"time"

	"github.com/errand-run/errand/task"
)

// Sender makes one attempt to deliver a message. An error that is not a *Failure
// counts as a passing one.
type Sender interface {
	Send(ctx context.Context, m Message) error
}

// Message is one notice about a task.
type Message struct {
	// ID is the same on every attempt.
	ID string
	// To is the address within the channel. It may hold a secret.
	To string
	// Type is "task." and a status, or another kind of news.
	Type string
	At   time.Time
	Task task.Task
	// Text is the notice in words, as plain text.
	Text string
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
