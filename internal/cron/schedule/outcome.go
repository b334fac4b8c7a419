package schedule

import (
	"cmp"
	"fmt"
	"time"

	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// This file has the rules by which a job's runs change its state: when it backs off, when it is
// paused, and when its owner must hear of it.

const (
	// AgentPauseAfter is how many failures in a row pause a job that runs an agent, by default.
	AgentPauseAfter = 10
	// maxKept bounds the words of a run that its job keeps.
	maxKept = 500
)

// Alert is what the end of a run gives a job's owner to hear.
type Alert int

// The alerts.
const (
	NoAlert Alert = iota
	Failing
	Paused
	Recovered
)

// DefaultPauseAfter returns the PauseAfter of a job that sets none. Backing off and pausing save
// tokens. For a command they would only stop work that someone relies on.
func DefaultPauseAfter(kind task.PayloadKind) int {
	if kind.PromptsAgent() || kind == task.PayloadSystemEvent {
		return AgentPauseAfter
	}
	return 0
}

// PauseAfter returns how many failures in a row pause a job, or zero if it neither pauses nor
// backs off. Whether a flow runs agents is known only for each run, which reads the file afresh.
func PauseAfter(j task.Job, run task.RunDetail) int {
	if j.PauseAfter == 0 && run.HasAgentSteps {
		return AgentPauseAfter
	}
	return j.PauseAfter
}

// backoff is how long a job rests after its nth failure in a row. One failure may be chance, and
// costs no run.
func backoff(n int) time.Duration {
	rests := [...]time.Duration{0, 30 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour}
	return rests[min(n, len(rests))-1]
}

// RecordRun enters a run that has ended in its job's state. It may pause the job.
func RecordRun(j *task.Job, run task.Task) Alert {
	state, detail := &j.State, run.RunDetail()
	if run.RunStatus() == task.RunSkipped {
		state.ConsecutiveSkipped += max(detail.Count, 1)
		state.LastSkipReason = plain.Cut(run.SkipReason(), maxKept)
		// A skip must not hide how the work last went.
		if state.LastRunStatus == "" || state.LastRunStatus == task.RunSkipped {
			setLastRun(state, run)
		}
		return NoAlert
	}
	state.ConsecutiveSkipped, state.LastSkipReason = 0, ""
	setLastRun(state, run)
	// Neither a run that makes up for a missed one, nor one that caused a miss, shows that all is well.
	if state.Missed != nil && cmp.Or(detail.DueAt, run.CreatedAt) > state.Missed.At {
		state.Missed = nil
	}
	switch {
	case run.Status.Failure():
		return recordFailure(j, run)
	case run.Status != task.Succeeded:
		return NoAlert
	}
	wasAlerted := state.Alerted
	state.ConsecutiveErrors, state.BackoffUntil, state.Alerted = 0, 0, false
	if wasAlerted {
		return Recovered
	}
	return NoAlert
}

func setLastRun(state *task.JobState, run task.Task) {
	state.LastTaskID, state.LastRunStatus = run.ID, run.RunStatus()
	state.LastRunAt = cmp.Or(run.StartedAt, run.CreatedAt)
	state.LastDurationMs = run.EndedAt.Sub(state.LastRunAt).Milliseconds()
	state.LastError, state.LastSummary = plain.Cut(run.Error, maxKept), plain.Cut(run.Result(), maxKept)
}

func recordFailure(j *task.Job, run task.Task) Alert {
	state, detail := &j.State, run.RunDetail()
	state.ConsecutiveErrors++
	failures, limit := state.ConsecutiveErrors, PauseAfter(*j, detail)
	if limit > 0 && backoff(failures) > 0 {
		state.BackoffUntil = run.EndedAt.Add(backoff(failures))
	}
	alertAfter := max(j.FailureAlert.After, 1)
	switch {
	case j.Enabled && detail.Broken:
		return pause(j, run, state.LastError)
	case j.Enabled && limit == 1:
		return pause(j, run, "it failed: "+state.LastError)
	case j.Enabled && limit > 0 && failures >= limit:
		return pause(j, run, fmt.Sprintf("it failed %d times in a row: %s", failures, state.LastError))
	case j.FailureAlert.Disabled, failures < alertAfter:
		return NoAlert
	case state.Alerted && failures > alertAfter:
		return NoAlert // Enabling a job starts the count again, so a repair that did not work is reported.
	}
	state.Alerted = true
	return Failing
}

// pause is reported even where failures are not, since nothing would run again to remind anyone.
func pause(j *task.Job, run task.Task, reason string) Alert {
	j.Enabled = false
	j.State.AutoDisabled = &task.AutoDisabled{Reason: reason, At: run.EndedAt}
	j.State.Alerted = !j.FailureAlert.Disabled
	return Paused
}

// RecordMissed enters due runs that did not happen in their job's state, and reports whether its
// owner must be told. That is so only for the first since the job last ran on time.
func RecordMissed(j *task.Job, missed task.MissedRuns) (alert bool) {
	missed.Reason = plain.Cut(missed.Reason, maxKept)
	earlier := j.State.Missed
	if earlier != nil {
		missed.Count += earlier.Count
	}
	j.State.Missed = &missed
	return earlier == nil && !j.FailureAlert.Disabled
}
