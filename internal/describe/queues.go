package describe

import (
	"strings"

	"github.com/errand-run/errand/task"
)

// FreeSlot is what a task waits for when nothing but max_running holds it up.
const FreeSlot = "a free slot"

const (
	isPaused  = " is paused"
	startTime = "its start time, "
)

// QueueWait returns what a task waits for once it is ready to start. queue is empty if it is in none.
func QueueWait(queue string, pauses task.Pauses) string {
	switch {
	case pauses[queue].Since != 0 && queue != "":
		return "the queue " + queue + ", which" + isPaused
	case pauses.Hold(queue):
		return "a resume, as all work" + isPaused
	case queue != "":
		return "its turn in the queue " + queue
	}
	return FreeSlot
}

// StartTime returns what a task with a delayed start waits for.
func StartTime(at task.Time) string {
	return startTime + at.Time().Format("2006-01-02 15:04:05 MST")
}

// IsHeldBack reports whether a task waits for the end of a pause or for its start time. Whoever has
// just asked for it is told so.
func IsHeldBack(t task.Task) bool {
	return strings.HasSuffix(t.WaitingFor, isPaused) || strings.HasPrefix(t.WaitingFor, startTime)
}
