package task

import "slices"

// Status is where a task stands in its life.
type Status string

// A task is queued, then running, then in one of the five terminal statuses.
const (
	Queued    Status = "queued"
	Running   Status = "running"
	Succeeded Status = "succeeded"
	Failed    Status = "failed"
	TimedOut  Status = "timed_out"
	Cancelled Status = "cancelled"
	Lost      Status = "lost"
)

// Statuses lists every status, in the order of a task's life.
func Statuses() []Status {
	return []Status{Queued, Running, Succeeded, Failed, TimedOut, Cancelled, Lost}
}

// Known reports whether s is one of Statuses.
func (s Status) Known() bool { return slices.Contains(Statuses(), s) }

// Active reports whether the task has yet to end.
func (s Status) Active() bool { return s == Queued || s == Running }

// Terminal reports whether the task has ended. An unknown status is neither
// active nor terminal, so nothing acts on a damaged row.
func (s Status) Terminal() bool { return s.Known() && !s.Active() }

// Failure reports whether the task ended in a way that nobody asked for.
func (s Status) Failure() bool { return s == Failed || s == TimedOut || s == Lost }

// CanBecome is the state machine: it reports whether a task may move from s to
// next. A terminal status never changes.
func (s Status) CanBecome(next Status) bool {
	switch s {
	case Queued:
		return next == Running || next == Cancelled || next == Lost
	case Running:
		return next.Terminal()
	default:
		return false
	}
}

// Scope says whether a session asked for the task.
type Scope string

// The scopes.
const (
	ScopeSession Scope = "session"
	ScopeSystem  Scope = "system"
)

// Outcome qualifies a success.
type Outcome string

// The outcomes.
const (
	OutcomeSucceeded Outcome = "succeeded"
	OutcomeBlocked   Outcome = "blocked" // the work ended, but a person must follow up
)

// DeliveryStatus says whether a task's result has reached whoever asked. It is
// a separate fact from the task's Status.
type DeliveryStatus string

// The delivery statuses.
const (
	DeliveryPending       DeliveryStatus = "pending"
	Delivered             DeliveryStatus = "delivered"
	DeliverySessionQueued DeliveryStatus = "session_queued"
	DeliveryFailed        DeliveryStatus = "failed"
	DeliveryParentMissing DeliveryStatus = "parent_missing"
	DeliveryNotApplicable DeliveryStatus = "not_applicable"
	DeliveryDismissed     DeliveryStatus = "dismissed"
)

// NotifyPolicy says which changes of a task are sent to its origin.
type NotifyPolicy string

// The policies.
const (
	DoneOnly     NotifyPolicy = "done_only"     // the terminal status
	StateChanges NotifyPolicy = "state_changes" // every change of status, and progress
	Silent       NotifyPolicy = "silent"        // nothing
)

// NotifyPolicies lists every policy.
func NotifyPolicies() []NotifyPolicy { return []NotifyPolicy{DoneOnly, StateChanges, Silent} }
