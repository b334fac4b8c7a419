package schedule_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/task"
)

func ended(status task.Status, detail task.RunDetail) task.Task {
	run := task.Task{Status: status, StartedAt: 1, EndedAt: 2, Error: "exit 1"}
	run.Detail, _ = json.Marshal(detail)
	return run
}

func jobOf(kind task.PayloadKind) *task.Job {
	return &task.Job{Enabled: true, JobSpec: task.JobSpec{PauseAfter: schedule.DefaultPauseAfter(kind)}}
}

// fail records n failures, and returns the alerts that they call for.
func fail(j *task.Job, n int, detail task.RunDetail) (alerts []schedule.Alert) {
	for range n {
		alert := schedule.RecordRun(j, ended(task.Failed, detail))
		if alert != schedule.NoAlert {
			alerts = append(alerts, alert)
		}
	}
	return alerts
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
		j, want := jobOf(c.kind), []schedule.Alert{schedule.Failing}
		if c.pauses {
			want = append(want, schedule.Paused)
		}
		alerts := fail(j, 30, c.detail)
		if !slices.Equal(alerts, want) || j.Enabled == c.pauses || (j.State.BackoffUntil != 0) != c.pauses {
			t.Errorf("%s, %+v: the alerts are %v, and the job is %+v", c.kind, c.detail, alerts, j)
		}
	}
}

func TestAPauseAlertsEvenIfFailuresDoNot(t *testing.T) {
	j := jobOf(task.PayloadACP)
	j.FailureAlert.Disabled = true
	alerts := fail(j, 10, task.RunDetail{})
	if !slices.Equal(alerts, []schedule.Alert{schedule.Paused}) {
		t.Errorf("the alerts are %v", alerts)
	}
}

func TestAJobThatFailsAgainAfterItWasEnabledAlertsAgain(t *testing.T) {
	j := jobOf(task.PayloadCommand)
	fail(j, 3, task.RunDetail{})
	j.State.ConsecutiveErrors = 0
	alerts := fail(j, 3, task.RunDetail{})
	if !slices.Equal(alerts, []schedule.Alert{schedule.Failing}) {
		t.Errorf("the alerts are %v", alerts)
	}
}

func TestMissedRunsAlertOnceUntilARunIsOnTimeAgain(t *testing.T) {
	j := jobOf(task.PayloadCommand)
	miss := func(at task.Time) bool { return schedule.RecordMissed(j, task.MissedRuns{Count: 2, At: at}) }
	succeed := func(due task.Time) { schedule.RecordRun(j, ended(task.Succeeded, task.RunDetail{DueAt: due})) }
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
