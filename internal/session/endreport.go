package session

import (
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

const (
	// answerTime is how long an agent has to tell a chat of an outcome, before a plain notice does.
	answerTime = 2 * time.Minute
	// mediaAnswerTime is the same for generated files.
	mediaAnswerTime = 10 * time.Minute
)

// reader is who, in the session that asked for a task, would read of it.
type reader int

const (
	// nobody: the session is closed or gone, or is a sub-agent's whose task has ended.
	nobody reader = iota
	// parentTask: the task that started this one is still active in the session.
	parentTask
	// chatAgent: the agent, in a chat turn.
	chatAgent
	// people: the conversation has started afresh since, so its agent knows nothing of the task.
	people
)

// endReport says who is told of a task's end, and how. The zero value tells the session nothing.
type endReport struct {
	// Delivery, if set, becomes the task's delivery status. The ledger sends a pending one itself.
	Delivery task.DeliveryStatus
	// ToInbox gives the outcome to the session as an item of this Urgency.
	ToInbox bool
	Urgency Urgency
	// ToTranscript shows the outcome to the people who read the session.
	ToTranscript bool
	// HoldNotice, if set, queues a plain notice that is sent unless the agent answers in this time.
	HoldNotice time.Duration
	// AnnounceLimit says that the wake limit has kept the agent from being woken.
	AnnounceLimit bool
}

// decideEndReport chooses who is told of the end of a task that a session asked for. pastLimit says
// whether waking the session's agent would exceed the wake limit.
func decideEndReport(t task.Task, route ledger.DeliveryRoute, who reader, pastLimit bool) endReport {
	wanted := t.Notify != task.Silent || t.IsToolCall()
	hasDestination := route.Destination != ""
	switch {
	case !wanted && who == parentTask:
		return endReport{ToInbox: true, Urgency: IfWaiting}
	case !wanted:
		return endReport{}
	case who == nobody:
		return endReport{Delivery: deliveryWithoutAgent(t, route)}

	case who == people && hasDestination:
		return endReport{Delivery: task.DeliveryPending}
	case who == people:
		return endReport{Delivery: task.Delivered, ToTranscript: true}

	case who == chatAgent && pastLimit && hasDestination:
		return endReport{Delivery: deliveryWithoutAgent(t, route), ToInbox: true, AnnounceLimit: true}
	case who == chatAgent && pastLimit:
		return endReport{Delivery: task.DeliverySessionQueued, ToInbox: true, AnnounceLimit: true}

	case route.Via == ledger.ViaDirect && hasDestination:
		return endReport{ToInbox: true, Urgency: IfWaiting}
	case route.Via == ledger.ViaDirect:
		return endReport{Delivery: task.Delivered, ToInbox: true, Urgency: IfWaiting, ToTranscript: true}
	}

	// The agent is woken to report the outcome in its own words.
	report := endReport{Delivery: task.DeliverySessionQueued, ToInbox: true, Urgency: AtOnce}
	switch {
	case !hasDestination:
	case t.IsMediaJob():
		report.HoldNotice = mediaAnswerTime
	case who == chatAgent && !t.IsExecCall(): // A parent has its own notice, and a command gets none.
		report.HoldNotice = answerTime
	}
	return report
}

// deliveryWithoutAgent returns how a task is delivered when no agent will report on it.
func deliveryWithoutAgent(t task.Task, route ledger.DeliveryRoute) task.DeliveryStatus {
	switch {
	case t.IsExecCall():
		return task.DeliveryNotApplicable
	case route.Destination != "":
		return task.DeliveryPending
	}
	return task.DeliveryParentMissing
}
