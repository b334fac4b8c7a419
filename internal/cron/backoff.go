package cron

import (
	"fmt"
	"time"

	"github.com/errand-run/errand/task"
)

// This file decides when a failing job backs off, for how long, and when it is paused.

// AgentPauseAfter is how many failures in a row pause a job that runs an agent, by default.
const AgentPauseAfter = 10

// backoffs are how long a job backs off after its first, second and later failures in a row. The last
// one repeats. One failure may be chance, and so costs no run.
var backoffs = [...]time.Duration{0, 30 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour}

// defaultPauseAfter returns the PauseAfter of a job that sets none. Backing off and pausing save
// tokens. For a command they would only stop work that someone relies on.
func defaultPauseAfter(kind task.PayloadKind) int {
	if kind.PromptsAgent() || kind == task.PayloadSystemEvent {
		return AgentPauseAfter
	}
	return 0
}

// pauseAfter returns how many failures in a row pause the job, or zero if it neither pauses nor
// backs off. Whether a flow runs agents is known only for each run, which reads the file afresh.
func (j job) pauseAfter(run task.Task) int {
	if j.PauseAfter == 0 && run.RunDetail().HasAgentSteps {
		return AgentPauseAfter
	}
	return j.PauseAfter
}

// backOff counts a failed run against the job, and reports whether that has paused it,
// which the job's state calls AutoDisabled.
func (j *job) backOff(run task.Task) (paused bool) {
	j.State.ConsecutiveErrors++
	failures, limit := j.State.ConsecutiveErrors, j.pauseAfter(run)
	rest := backoffs[min(failures, len(backoffs))-1]
	if limit > 0 && rest > 0 && !j.Schedule.Kind.IsTrigger() { // An event does not come again.
		j.State.BackoffUntil = run.EndedAt.Add(rest)
	}

	var reason string
	switch {
	case !j.Enabled:
		return false
	case run.RunDetail().Broken:
		reason = j.State.LastError
	case limit == 0 || failures < limit:
		return false
	case limit == 1:
		reason = "it failed: " + j.State.LastError
	default:
		reason = fmt.Sprintf("it failed %d times in a row: %s", failures, j.State.LastError)
	}
	j.Enabled = false
	j.State.AutoDisabled = &task.AutoDisabled{Reason: reason, At: run.EndedAt}
	return true
}

// backsOffAt reports whether a due time is skipped because the job rests then. A one-shot's never
// is, as it has no later time.
func (j job) backsOffAt(due task.Time) bool {
	return due < j.State.BackoffUntil && j.Schedule.Kind != task.ScheduleAt
}

// forgetFailures ends any back-off, and starts the count of failures again.
func (j *job) forgetFailures() { j.State.ConsecutiveErrors, j.State.BackoffUntil = 0, 0 }
