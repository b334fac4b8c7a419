package imported

import (
	"context"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

func TestProbe_AppliesTheRuleOfEachRuntime(t *testing.T) {
	t.Parallel()
	const gone, unknown, ended = engine.Gone, engine.Unknown, engine.Ended
	for name, c := range map[string]struct {
		runtime          task.Runtime
		child, detail    string
		gateway, without engine.State
		minGrace         time.Duration
	}{
		"an agent's stored session is not a live turn": {task.ACP, "s", "", gone, unknown, 0},
		"a command's session is not a live run":        {task.CLI, "s", "", gone, unknown, 0},
		"anyone can see that a session is missing":     {task.Subagent, "s", "", gone, gone, 0},
		"a backing instance needs a gateway": {
			task.Subagent, "s", `{"kind":"task_backing_instance"}`, gone, unknown, 0,
		},
		"a sub-agent with no session gets longer": {task.Subagent, "", "", gone, unknown, 30 * time.Minute},
		"a cron run with no outcome":              {task.Cron, "", `{"kind":"cron-run"}`, gone, unknown, 0},
		"a cron run with an outcome": {
			task.Cron, "", `{"kind":"cron-run","status":"ok"}`, ended, ended, 0,
		},
		"a detail of another shape": {task.Cron, "", `["ok"]`, gone, unknown, 0},
		"only cron has stored outcomes": {
			task.CLI, "", `{"kind":"cron-run","status":"ok"}`, gone, unknown, 0,
		},
		"an unknown runtime": {"bogus", "", "", unknown, unknown, 0},
	} {
		row := task.Task{
			Runtime:         c.runtime,
			Status:          task.Running,
			ChildSessionKey: c.child,
			Detail:          []byte(c.detail),
			LastEventAt:     7,
		}
		in, out := Runner{InGateway: true}.Probe(t.Context(), row), Runner{}.Probe(t.Context(), row)
		if in.State != c.gateway || out.State != c.without || in.MinGrace != c.minGrace ||
			in.State == gone && (in.Since != 7 || in.Reason == "") {
			t.Errorf("%s: %+v in a gateway, %+v without", name, in, out)
		}
	}
}

func TestProbe_GivesACronRunsStoredOutcome(t *testing.T) {
	t.Parallel()
	for detail, want := range map[string]task.Ending{
		`"status":"ok","summary":"\u001b[1mdone","runAtMs":100,"durationMs":20`: {
			Status:  task.Succeeded,
			At:      120,
			Summary: "done",
		},
		`"status":"error","error":"no model"`: {
			Status: task.Failed,
			At:     7,
			Error:  "no model",
		},
		`"status":"skipped"`: {Status: task.Cancelled, At: 7},
	} {
		row := task.Task{
			Runtime:     task.Cron,
			Status:      task.Running,
			LastEventAt: 7,
			Detail:      []byte(`{"kind":"cron-run",` + detail + `}`),
		}
		got := (Runner{}).Probe(t.Context(), row).Ending
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v", detail, got)
		}
	}
}

func TestProbe_TakesACronRunsOutcomeFromAnotherRowOfTheRun(t *testing.T) {
	t.Parallel()
	active := task.Task{Runtime: task.Cron, Status: task.Running, SourceID: "job", RunID: "run"}
	rows := []task.Task{
		active,
		{Runtime: task.Cron, Status: task.Lost, SourceID: "job"},
		{Runtime: task.Cron, Status: task.Succeeded, SourceID: "other job"},
		{Runtime: task.Cron, Status: task.Failed, SourceID: "job", EndedAt: 9, Error: "no model"},
	}
	runner := Runner{Run: func(context.Context, string) ([]task.Task, error) { return rows, nil }}
	got := runner.Probe(t.Context(), active).Ending
	if !reflect.DeepEqual(got, task.Ending{Status: task.Failed, At: 9, Error: "no model"}) {
		t.Errorf("ending = %+v", got)
	}
}

func TestProbe_CallsNothingGoneWhoseProcessStillRuns(t *testing.T) {
	t.Parallel()
	host, _ := os.Hostname()
	self, _ := proc.Find(os.Getpid())
	for host, want := range map[string]engine.State{host: engine.Unknown, "another." + host: engine.Gone} {
		owner := &task.ExecutionOwner{Host: host, PID: int64(self.PID), StartIdentity: self.Start}
		row := task.Task{Runtime: task.CLI, Status: task.Running, ExecutionOwner: owner}
		got := (Runner{InGateway: true}).Probe(t.Context(), row)
		if got.State != want {
			t.Errorf("on %s: %+v", host, got)
		}
	}
}
