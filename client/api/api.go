// Package api defines the requests and answers of errand's /v1 routes.
package api

import (
	"errors"

	"github.com/errand-run/errand/task"
)

// HeaderTaskID names the task that a request comes from inside of. Work that
// such a request starts is that task's child, the task gives up its slot while
// the request waits, and the request cannot answer an approval.
const HeaderTaskID = "Errand-Task-Id"

// DefaultOwner owns work that names no requester.
const DefaultOwner = "local"

// Error is the body of every answer that is not a success.
type Error struct {
	// Status is the HTTP status.
	Status  int    `json:"status"`
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Hint, if set, is a command that the caller might try next.
	Hint string `json:"hint,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Code is the class of an Error.
type Code string

// The codes.
const (
	CodeInvalid      Code = "invalid"
	CodeUnauthorized Code = "unauthorized"
	CodeForbidden    Code = "forbidden"
	CodeNotFound     Code = "not_found"
	CodeAmbiguous    Code = "ambiguous"
	CodeConflict     Code = "conflict" // the record's state rules the request out
	CodeTooMany      Code = "too_many" // a job's webhook is over its rate or its backlog; ask again later
	CodeDiskFull     Code = "disk_full"
	CodeNotSent      Code = "not_sent"    // a chat service did not take a test message
	CodeUnavailable  Code = "unavailable" // the gateway is stopping, or its database is away; ask again
	CodeInternal     Code = "internal"
)

// HasCode reports whether err is an Error with this code.
func HasCode(err error, code Code) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == code
}

// Health is the answer of /healthz.
type Health struct {
	OK bool `json:"ok"`
}

// Gateway says whether a gateway runs and, if so, which.
type Gateway struct {
	Running bool   `json:"running"`
	PID     int    `json:"pid,omitempty"`
	URL     string `json:"url,omitempty"`
	Version string `json:"version,omitempty"`
	// NotAnswering is set by a command that found the gateway's process, and got no answer from it.
	NotAnswering bool `json:"notAnswering,omitempty"`
}

// EventQuery selects events.
type EventQuery struct {
	// Task limits the events to one task's. It is a lookup.
	Task string
	// After is the id of the last event that the caller has. If it is nil, the
	// stream starts with the next event that happens.
	After *int64
}

// History is all of one task's events, oldest first.
type History struct {
	TaskID task.ID      `json:"taskId"`
	Events []task.Event `json:"events"`
}
