package describe

import (
	"fmt"
	"slices"

	"github.com/errand-run/errand/task"
)

// FreeSlot is what a task waits for when nothing but max_running holds it up.
const FreeSlot = "a free slot"

// QueueWait returns what a task waits for once it is ready to start. queue is empty if it is in none.
func QueueWait(queue string, pauses task.Pauses) task.Wait {
	switch {
	case pauses[queue].Since != 0 && queue != "":
		return task.Wait{Cause: task.WaitPaused, For: "the queue " + queue + ", which is paused"}
	case pauses.Hold(queue):
		return task.Wait{Cause: task.WaitPaused, For: "a resume, as all work is paused"}
	case queue != "":
		return task.Wait{For: "its turn in the queue " + queue}
	}
	return task.Wait{For: FreeSlot}
}

// StartTime returns what a task with a delayed start waits for.
func StartTime(at task.Time) task.Wait {
	return task.Wait{Cause: task.WaitStartTime, For: "its start time, " + at.Time().Format("2006-01-02 15:04:05 MST")}
}

// Deadlock says why a task can never get a place in its queue. holder has one, and others are the
// other queues in the deadlock.
func Deadlock(queue string, holder task.Task, others []string) string {
	advice := "run one of the two in another queue"
	if len(others) > 0 {
		advice = "have all tasks take the queues " + listOf(slices.Sorted(slices.Values(append(others, queue)))) +
			" in the same order"
	}
	return fmt.Sprintf("deadlock: the queue %s is held by task %s (%s), which cannot end before this one; %s",
		queue, holder.ID.Short(), Title(holder, 40), advice)
}
