package sqldb

import (
	"maps"
	"slices"
	"sync"
)

// Topic names a part of the database that can be watched.
type Topic string

// Watch returns a channel that receives after each commit that touches the topic: those
// of this process, and of all others while Listen runs. Commits that are close together
// may cause one wake, so watch first, then read, then wait.
func (db *DB) Watch(topic Topic) (changed <-chan struct{}, stop func()) {
	return db.watchers.add(topic)
}

// Wake makes a topic's watchers look again, for a change that is not in the database.
func (db *DB) Wake(topic Topic) { db.watchers.wake(topic) }

// WakeAll makes every watcher look again, for when another process may have
// written or the settings have changed.
func (db *DB) WakeAll() { db.watchers.wake(db.watchers.topics()...) }

type watchers struct {
	mu      sync.Mutex
	byTopic map[Topic]map[chan struct{}]bool
}

func (w *watchers) add(topic Topic) (<-chan struct{}, func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byTopic == nil {
		w.byTopic = map[Topic]map[chan struct{}]bool{}
	}
	if w.byTopic[topic] == nil {
		w.byTopic[topic] = map[chan struct{}]bool{}
	}
	watcher := make(chan struct{}, 1)
	w.byTopic[topic][watcher] = true
	return watcher, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.byTopic[topic], watcher)
		if len(w.byTopic[topic]) == 0 {
			delete(w.byTopic, topic)
		}
	}
}

func (w *watchers) topics() []Topic {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.byTopic))
}

func (w *watchers) wake(topics ...Topic) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, topic := range topics {
		for watcher := range w.byTopic[topic] {
			select {
			case watcher <- struct{}{}:
			default:
			}
		}
	}
}
