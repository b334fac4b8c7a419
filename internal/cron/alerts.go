package cron

import (
	"fmt"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// This file decides when a job's owner is alerted, and in which words. Each function that is named
// for an event returns "" if no alert is due. report.go sends the alerts.

// alertOnFailure is called once a failure has been counted, unless that paused the job.
func (j *job) alertOnFailure(run task.Task) string {
	failures, threshold := j.State.ConsecutiveErrors, max(j.FailureAlert.After, 1)
	// Enabling a job starts the count again, so a repair that did not work is reported too.
	alreadyKnown := j.State.Alerted && failures > threshold
	if j.FailureAlert.Disabled || failures < threshold || alreadyKnown {
		return ""
	}
	j.State.Alerted = true
	text := j.sentence(describe.Join("failed", describe.Why(run, 300)))
	limit := j.pauseAfter(run)
	if j.Enabled && limit > 0 {
		text += fmt.Sprintf("\nYou will hear when it recovers, or when it is paused after %d failures in a row.", limit)
	} else if j.Enabled {
		text += "\nIt stays on its schedule, and you will hear when it recovers."
	}
	return plain.Disarm(text + j.seeRuns())
}

// alertOnSuccess is called before the job's failures are forgotten.
func (j *job) alertOnSuccess() string {
	if !j.State.Alerted {
		return ""
	}
	j.State.Alerted = false
	text := "has recovered"
	if j.State.ConsecutiveErrors > 0 {
		text += ", after " + plain.Count(j.State.ConsecutiveErrors, "failure", "failures")
	}
	return plain.Disarm(j.sentence(text))
}

// alertOnMiss counts due runs that did not happen. Only the first since the job last ran on time alerts.
func (j *job) alertOnMiss(missed task.MissedRuns) string {
	earlier := j.State.Missed
	if earlier != nil {
		missed.Count += earlier.Count
	}
	missed.Reason = plain.Cut(missed.Reason, maxKeptText)
	j.State.Missed = &missed
	if earlier != nil || j.FailureAlert.Disabled {
		return ""
	}
	text := j.sentence(plain.Line(j.describeMissed()))
	if j.Enabled {
		text += "\nYou will hear of no more missed runs until it has run on time again."
	}
	return plain.Disarm(text + j.seeRuns())
}

// pauseAlert is sent even if failure alerts are off, since no later run would remind anyone.
func (j job) pauseAlert() string {
	text := j.sentence("is paused, as " + plain.Fit(j.State.AutoDisabled.Reason, 400))
	return plain.Disarm(text + "\nIt does not run again until you resume it: errand cron enable " + j.quotedID())
}

// Trouble says what keeps a job from running as it should, or returns "" if nothing does.
func Trouble(view api.Job, now task.Time) string {
	j, s := job{Job: view.Job}, view.State
	failures := plain.Count(s.ConsecutiveErrors, "failure", "failures")
	var text string
	switch {
	case view.Problem != "":
		text = view.Problem
	case s.ApprovalTaskID != "":
		text = "an agent asked for it; enable it with errand tasks approve " + s.ApprovalTaskID.Short()
	case s.AutoDisabled != nil:
		text = "paused, as " + s.AutoDisabled.Reason + "; " + j.howToResume()
	case view.Overdue:
		text = "overdue since " + describe.JobTime(j.Schedule, s.NextRunAt) + "; jobs run only while a gateway does"
	case j.Enabled && s.BackoffUntil > now:
		rest := plain.Duration(s.BackoffUntil.Sub(now))
		text = describe.Join("backing off for "+rest+" after "+failures+" in a row", s.LastError)
	case s.Missed != nil && (s.ConsecutiveErrors == 0 || s.RunningAt != 0):
		text = j.describeMissed()
	case s.ConsecutiveErrors > 0:
		text = describe.Join(failures, s.LastError)
	case s.LastDeliveryError != "":
		text = "its last result was not delivered: " + s.LastDeliveryError
	}
	return plain.Line(text)
}

func (j job) describeMissed() string {
	missed := j.State.Missed
	due := describe.JobTime(j.Schedule, missed.DueAt)
	switch missed.Count {
	case 0:
		return "is behind its schedule: " + missed.Reason
	case 1:
		return "missed its run of " + due + ": " + missed.Reason
	}
	return fmt.Sprintf("missed %d runs, the latest of %s: %s", missed.Count, due, missed.Reason)
}

// sentence returns "The job ID (NAME)", then what happened to it, and a full stop.
func (j job) sentence(happened string) string {
	return "The " + describe.Job(j.Job) + " " + strings.TrimSuffix(happened, ".") + "."
}

func (j job) quotedID() string    { return describe.Quote(plain.Line(j.ID.Short())) }
func (j job) howToResume() string { return "errand cron enable " + j.quotedID() + " resumes it" }
func (j job) seeRuns() string     { return "\nSee errand cron runs " + j.quotedID() }
