package task

// Event is one entry in a task's history.
type Event struct {
	// ID rises in the order of commits, across all tasks.
	ID     int64     `json:"eventId"`
	TaskID ID        `json:"taskId"`
	At     Time      `json:"at"`
	Kind   EventKind `json:"kind"`
	// Status is the task's status after the event.
	Status  Status `json:"status"`
	Attempt int    `json:"attempt,omitempty"`
	Message string `json:"message,omitempty"`
}

// EventKind says what happened. Later versions may add kinds.
type EventKind string

// What happens to the work.
const (
	EventCreated           EventKind = "created"
	EventImported          EventKind = "imported"
	EventStarted           EventKind = "started" // once for each attempt
	EventProgress          EventKind = "progress"
	EventStalled           EventKind = "stalled"           // the attempt cannot be started yet
	EventPaused            EventKind = "paused"            // it waits, and holds no slot
	EventModelUnavailable  EventKind = "model_unavailable" // once for each outage; the message says what it waits for
	EventResumed           EventKind = "resumed"
	EventMoved             EventKind = "moved" // it was taken from a node that stayed away, to go on elsewhere
	EventMovedToFront      EventKind = "moved_to_front"
	EventApprovalRequested EventKind = "approval_requested"
	EventApprovalAnswered  EventKind = "approval_answered"
	EventHost              EventKind = "host"    // its sandbox let a host through, or refused it
	EventReplied           EventKind = "replied" // its agent was sent a reply, which is the message
	EventCancelRequested   EventKind = "cancel_requested"
	EventRunnerGone        EventKind = "runner_gone"
	EventAttemptEnded      EventKind = "attempt_ended" // another attempt follows
	EventEnded             EventKind = "ended"
	EventReviewed          EventKind = "reviewed"    // a person pressed Land or Discard in a chat
	EventWorktree          EventKind = "worktree"    // its worktree has a new state, which is the message
	EventLateResult        EventKind = "late_result" // an outcome that came after the status was settled
)

// What happens to its notices.
const (
	EventNotifyChanged     EventKind = "notify_changed"
	EventDelivered         EventKind = "delivered"
	EventDeliveryDelayed   EventKind = "delivery_delayed"
	EventDeliveryUncertain EventKind = "delivery_uncertain" // sent, but no answer came
	EventDeliveryFailed    EventKind = "delivery_failed"
	EventDeliveryReopened  EventKind = "delivery_reopened"
	EventDismissed         EventKind = "dismissed"
)
