package cron

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/errand-run/errand/task"
)

func ended(status task.Status, detail task.RunDetail) task.Task {
	run := task.Task{Status: status, StartedAt: 1, EndedAt: 2, Error: "exit 1"}
	run.Detail, _ = json.Marshal(detail)
	return run
}

func jobOf(kind task.PayloadKind) *job {
	return &job{Job: task.Job{Enabled: true, JobSpec: task.JobSpec{PauseAfter: defaultPauseAfter(kind)}}}
}

// fail records n failures, and returns the alerts that they call for.
func fail(j *job, n int, detail task.RunDetail) (alerts []string) {
	for range n {
		alert := j.recordRun(ended(task.Failed, detail))
		if alert != "" {
			alerts = append(alerts, alert)
		}
	}
	return alerts
}

func wantAlerts(t *testing.T, alerts []string, parts ...string) {
	t.Helper()
	if !slices.EqualFunc(alerts, parts, strings.Contains) {
		t.Errorf("the alerts are %q, want one with each of %q", alerts, parts)
	}
}

func TestOnlyJobsThatRunAgentsBackOffAndPauseByDefault(t *testing.T) {
	for _, c := range []struct {
		kind   task.PayloadKind
		detail task.RunDetail
		pauses bool
	}{
		{task.PayloadCommand, task.RunDetail{}, false},
		{task.PayloadFlow, task.RunDetail{}, false},
		{task.PayloadFlow, task.RunDetail{HasAgentSteps: true}, true},
		{task.PayloadAgentTurn, task.RunDetail{}, true},
		{task.PayloadACP, task.RunDetail{}, true},
	} {
		j, want := jobOf(c.kind), []string{"stays on its schedule"}
		if c.pauses {
			want = []string{"paused after 10 failures", "is paused, as it failed 10 times"}
		}
		wantAlerts(t, fail(j, 30, c.detail), want...)
		if j.Enabled == c.pauses || (j.State.BackoffUntil != 0) != c.pauses {
			t.Errorf("%s, %+v: the job is %+v", c.kind, c.detail, j)
		}
	}
}

func TestTheBackOffGrowsToAnHour(t *testing.T) {
	j := jobOf(task.PayloadACP)
	for i, want := range []time.Duration{
		0, 30 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour, time.Hour,
	} {
		run := ended(task.Failed, task.RunDetail{})
		j.recordRun(run)
		rest := max(j.State.BackoffUntil, run.EndedAt).Sub(run.EndedAt)
		if rest != want {
			t.Errorf("after %d failures it rests for %v, want %v", i+1, rest, want)
		}
	}
}

func TestAPauseAlertsEvenIfFailuresDoNot(t *testing.T) {
	j := jobOf(task.PayloadACP)
	j.FailureAlert.Disabled = true
	wantAlerts(t, fail(j, 10, task.RunDetail{}), "is paused")
}

func TestAJobThatFailsAgainAfterItWasEnabledAlertsAgain(t *testing.T) {
	j := jobOf(task.PayloadCommand)
	fail(j, 3, task.RunDetail{})
	j.forgetFailures()
	wantAlerts(t, fail(j, 3, task.RunDetail{}), "failed")
}

func TestMissedRunsAlertOnceUntilARunIsOnTimeAgain(t *testing.T) {
	j := jobOf(task.PayloadCommand)
	miss := func(at task.Time) bool { return j.alertOnMiss(task.MissedRuns{Count: 2, At: at}) != "" }
	succeed := func(due task.Time) { j.recordRun(ended(task.Succeeded, task.RunDetail{DueAt: due})) }
	if !miss(100) {
		t.Error("the first miss gave no alert")
	}
	succeed(90) // It makes up for the downtime.
	if miss(200) || j.State.Missed.Count != 4 {
		t.Errorf("the second miss alerted, or left %+v", j.State.Missed)
	}
	succeed(150) // It was still going when the second was due.
	if j.State.Missed == nil {
		t.Fatal("the run that caused a miss cleared it")
	}
	succeed(300)
	if j.State.Missed != nil || !miss(400) {
		t.Error("a miss after a run on time gave no alert")
	}
}

func TestScheduleOptionsKeepWhatTheyDoNotName(t *testing.T) {
	staggered := task.Schedule{Kind: task.ScheduleCron, Expr: "@daily", TZ: "Asia/Tokyo", StaggerMs: 5}
	for name, c := range map[string]struct {
		was     task.Schedule
		options ScheduleOptions
		want    task.Schedule
	}{
		"a new job is in the caller's zone": {
			options: ScheduleOptions{At: "2027-01-31T18:00"},
			want:    task.Schedule{Kind: task.ScheduleAt, At: "2027-01-31T17:00:00Z", TZ: "Europe/Berlin"},
		},
		"a new expression keeps the zone and the stagger": {
			staggered, ScheduleOptions{Cron: "@hourly"},
			task.Schedule{Kind: task.ScheduleCron, Expr: "@hourly", TZ: "Asia/Tokyo", StaggerMs: 5},
		},
		"a period has neither": {
			staggered, ScheduleOptions{Every: "1m"}, task.Schedule{Kind: task.ScheduleEvery, EveryMs: 60_000},
		},
		"nothing is given": {staggered, ScheduleOptions{}, staggered},
	} {
		spec := task.JobSpec{Schedule: c.was}
		c.options.CallerZone = func() (string, error) { return "Europe/Berlin", nil }
		if err := c.options.Apply(&spec, time.Time{}); err != nil || spec.Schedule != c.want {
			t.Errorf("%s: got %+v and %v", name, spec.Schedule, err)
		}
	}
}

func TestPayloadOptionsKeepWhatStillApplies(t *testing.T) {
	const acp = task.PayloadACP
	was := task.Payload{Kind: acp, Agent: "codex", Message: "old", Model: "m", ReadOnly: true, Dir: "/d"}
	for _, c := range []struct {
		options PayloadOptions
		want    task.Payload
	}{
		{PayloadOptions{}, was},
		{
			PayloadOptions{Message: "new"},
			task.Payload{Kind: acp, Agent: "codex", Message: "new", Model: "m", ReadOnly: true, Dir: "/d"},
		},
		{
			PayloadOptions{ACP: "claude"},
			task.Payload{Kind: acp, Agent: "claude", Message: "old", ReadOnly: true, Dir: "/d"},
		},
		{
			PayloadOptions{Argv: []string{"ls"}},
			task.Payload{Kind: task.PayloadCommand, Argv: []string{"ls"}, Dir: "/d"},
		},
		{PayloadOptions{SystemEvent: "hi"}, task.Payload{Kind: task.PayloadSystemEvent, Text: "hi"}},
	} {
		spec := task.JobSpec{Payload: was}
		err := c.options.Apply(&spec)
		diff := cmp.Diff(c.want, spec.Payload)
		if err != nil || diff != "" {
			t.Errorf("%+v: %v (-want +got):\n%s", c.options, err, diff)
		}
	}
}
