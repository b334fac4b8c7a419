package api

import "github.com/errand-run/errand/task"

// QueueList is the named queues, in the order of their names.
type QueueList struct {
	// Paused says that all work is paused, whatever each queue says, and PausedAt since when.
	Paused   bool         `json:"paused"`
	PausedAt task.Time    `json:"pausedAt,omitempty"`
	Queues   []task.Queue `json:"queues"`
}

// SetQueue makes a queue, or changes its limit.
type SetQueue struct {
	Name string `json:"name"`
	// Max is how many of its tasks may run at once.
	Max int `json:"max"`
}
