package task

import "slices"

// MaxPriority is the highest priority of a task, and its negative the lowest.
const MaxPriority = 1_000_000

// Queue is a named group of tasks, of which only so many run at once.
type Queue struct {
	Name string `json:"name"`
	// Max is how many places it has. A task takes one when it starts, and keeps it until it ends.
	Max int `json:"max"`
	// Paused says that none of its tasks starts, and PausedAt since when.
	Paused   bool `json:"paused"`
	PausedAt Time `json:"pausedAt,omitempty"`

	// Running is how many places are taken. A task shares its place with those that it waits for.
	Running int `json:"running"`
	// The other counts are of the tasks that are still kept. Failed includes timed out and lost.
	Queued    int `json:"queued"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
}

// Pause says whether something is paused, or when it last was.
type Pause struct {
	// Since is zero unless it is paused now.
	Since     Time
	ResumedAt Time
}

// Pauses has the pause of each queue by its name, and that of all work under the empty name.
type Pauses map[string]Pause

// Hold reports whether work in a queue is kept from starting. The name is empty for work in none.
func (p Pauses) Hold(queue string) bool { return p[""].Since != 0 || p[queue].Since != 0 }

// PausedQueues returns the names of the queues that are paused by name, in order.
func (p Pauses) PausedQueues() (names []string) {
	for name, pause := range p {
		if name != "" && pause.Since != 0 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// HeldUntil returns the latest time, up to now, at which work in a queue was kept from starting.
// It is zero if that never happened.
func (p Pauses) HeldUntil(queue string, now Time) Time {
	if p.Hold(queue) {
		return now
	}
	return max(p[""].ResumedAt, p[queue].ResumedAt)
}

// AwaitsStart reports whether the task's first attempt, or its next, has yet to start. A pause holds
// such a task. An agent's tool call does not count, as it is a part of work that has started.
func (t Task) AwaitsStart() bool {
	return t.Runner.Local() && !t.IsToolCall() && (t.Status == Queued || t.AwaitsRetry())
}

// AwaitsRetry reports whether an attempt has failed, and the next has yet to start.
func (t Task) AwaitsRetry() bool {
	return t.Status == Running && t.Attempt > 1 && t.AttemptStartedAt == 0
}
