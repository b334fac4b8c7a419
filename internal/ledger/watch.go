package ledger

import (
	"strings"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// Topic is a part of the ledger that can be watched.
type Topic = sqldb.Topic

// The topics that need no argument.
const (
	TopicEvents Topic = "events" // any new event
	TopicOutbox Topic = "outbox" // a notice was enqueued
	TopicNodes  Topic = "nodes"  // a node has joined, left or begun to drain
	// TopicQueues is woken, on every node, when a named queue or a pause may let other work start.
	TopicQueues Topic = "queues"
	// No commit wakes this one. The gateway does, when it has new settings.
	TopicSettings Topic = "settings"
	// Nor this one, which a node of a fleet wakes whenever it has renewed its lease.
	TopicRenewed Topic = "beat"
)

// TopicTask covers the events of one task.
func TopicTask(id task.ID) Topic { return Topic("task " + id) }

// TopicEnd covers one task's end alone.
func TopicEnd(id task.ID) Topic { return Topic("end " + id) }

// TopicLog is woken when a task has a new log to follow. No commit touches it.
func TopicLog(id task.ID) Topic { return Topic("log " + id) }

// TopicQueue is woken when work is queued in a lane, or one of its slots comes free.
func TopicQueue(lane task.Lane) Topic { return Topic("queue " + lane) }

// TopicDestination covers the notices for one destination.
func TopicDestination(destination string) Topic { return Topic("destination " + destination) }

func isQueueTopic(t Topic) bool { return strings.HasPrefix(string(t), string(TopicQueue(""))) }
