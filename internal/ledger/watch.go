package ledger

import (
	"maps"
	"slices"
	"sync"

	"github.com/errand-run/errand/task"
)

// Topic is a part of the ledger that can be watched.
type Topic string

// The topics that need no argument.
const (
	TopicEvents  Topic = "events"  // any new event
	TopicOutbox  Topic = "outbox"  // a notice became owed
	TopicInboxes Topic = "inboxes" // a session may have reason to take a turn
	TopicJobs    Topic = "jobs"    // a job has a new due time
	TopicNodes   Topic = "nodes"   // a node has joined, left or begun to drain
	// No commit touches this one, so it hears only of new settings.
	TopicSettings Topic = "settings"
	// Nor this one, which a node of a fleet wakes whenever it has renewed its lease.
	TopicBeat Topic = "beat"
)

// TopicTask covers the events of one task.
func TopicTask(id task.ID) Topic { return Topic("task " + id) }

// TopicEnd covers one task's end alone.
func TopicEnd(id task.ID) Topic { return Topic("end " + id) }

// TopicLog is woken when a task has a new log to follow. No commit touches it.
func TopicLog(id task.ID) Topic { return Topic("log " + id) }

// TopicQueue is woken when work is queued in a lane, or one of its slots comes free.
func TopicQueue(lane task.Lane) Topic { return Topic("queue " + lane) }

// TopicSession covers one session's record, transcript and inbox.
func TopicSession(key string) Topic { return Topic("session " + key) }

// TopicStop is woken when a person stops the turn that a session has open.
func TopicStop(key string) Topic { return Topic("stop " + key) }

// TopicDestination covers the notices owed to one destination.
func TopicDestination(destination string) Topic { return Topic("destination " + destination) }

// Watch returns a channel that receives after each commit that touches the topic: those
// of this process, and of all others while it does Listen. Commits that are close together may be told as one, so
// watch first, then read, then wait.
func (l *Ledger) Watch(topic Topic) (changed <-chan struct{}, stop func()) {
	return l.bells.add(topic)
}

// Wake makes a topic's watchers look again, for news that is not in the ledger.
func (l *Ledger) Wake(topic Topic) { l.bells.ring(topic) }

// WakeAll makes every watcher look again, for when another process may have
// written to the ledger or the settings have changed.
func (l *Ledger) WakeAll() { l.bells.ring(l.bells.topics()...) }

type bells struct {
	mu      sync.Mutex
	byTopic map[Topic]map[chan struct{}]bool
}

func (b *bells) add(topic Topic) (<-chan struct{}, func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byTopic == nil {
		b.byTopic = map[Topic]map[chan struct{}]bool{}
	}
	if b.byTopic[topic] == nil {
		b.byTopic[topic] = map[chan struct{}]bool{}
	}
	bell := make(chan struct{}, 1)
	b.byTopic[topic][bell] = true
	return bell, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.byTopic[topic], bell)
		if len(b.byTopic[topic]) == 0 {
			delete(b.byTopic, topic)
		}
	}
}

func (b *bells) topics() []Topic {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.byTopic))
}

func (b *bells) ring(topics ...Topic) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, topic := range topics {
		for bell := range b.byTopic[topic] {
			select {
			case bell <- struct{}{}:
			default:
			}
		}
	}
}
