package task

import (
	"encoding/json"
	"strings"
)

// The kinds of task that a cron job has.
const (
	KindRun = "automation_run"
	// KindJobApproval asks a person whether an agent may have a job that starts processes.
	KindJobApproval = "job_approval"
)

// RunDetail is the Detail of a job's task. It is fixed when the task is made, so an
// edit of the job changes nothing for a run that is under way.
type RunDetail struct {
	// Kind is "cron-run".
	Kind string `json:"kind"`
	// DueAt is zero for a run that was asked for by hand, or by a webhook.
	DueAt Time `json:"dueAtMs,omitempty"`
	// Count and Through are set on one record of many skipped runs, from DueAt on.
	Count   int  `json:"skippedCount,omitempty"`
	Through Time `json:"skippedThroughMs,omitempty"`
	// Missed marks a skip that the job's owner must be told of, unlike one while the job backs off.
	Missed bool `json:"missed,omitempty"`
	// Broken marks the failure that stands for a job whose stored schedule cannot be used.
	Broken bool `json:"broken,omitempty"`
	// Webhook marks a run that a request to the job's URL started. DeliveryID is the sender's id for
	// that, and Event is GitHub's name for what happened.
	Webhook    bool   `json:"webhook,omitempty"`
	DeliveryID string `json:"deliveryId,omitempty"`
	Event      string `json:"event,omitempty"`

	Payload PayloadKind `json:"payloadKind,omitempty"`
	// HasAgentSteps is set for a flow that gives work to an agent.
	HasAgentSteps bool `json:"hasAgentSteps,omitempty"`
	// Deliver is set if the result is to be sent, and SessionKey if a session is told of it.
	Deliver    bool   `json:"deliver,omitempty"`
	BestEffort bool   `json:"bestEffort,omitempty"`
	SessionKey string `json:"sessionKey,omitempty"`
	// JobSessionKey is the session that the job belongs to, whether or not that is told.
	JobSessionKey string `json:"jobSessionKey,omitempty"`
}

// RunDetail reads a run's Detail. What cannot be read is left empty.
func (t Task) RunDetail() (d RunDetail) {
	_ = json.Unmarshal(t.Detail, &d)
	return d
}

// RunStatus returns the outcome of a run, or "" while it is active.
func (t Task) RunStatus() RunStatus {
	switch {
	case t.Status.Active():
		return ""
	case t.Status == Succeeded:
		return RunOK
	case t.Status == Cancelled && t.StartedAt == 0:
		return RunSkipped
	}
	return RunError
}

// SkipPrefix starts the Error of a task that was skipped.
const SkipPrefix = "skipped: "

// SkipReason returns why a run was skipped.
func (t Task) SkipReason() string { return strings.TrimPrefix(t.Error, SkipPrefix) }

// RunDelivery returns the delivery status of a run.
func (t Task) RunDelivery() RunDelivery {
	switch t.Delivery {
	case Delivered, DeliverySessionQueued:
		return RunDelivered
	case DeliveryPending:
		return RunUnknown
	case DeliveryNotApplicable:
		return RunNotRequested
	}
	return RunNotDelivered
}
