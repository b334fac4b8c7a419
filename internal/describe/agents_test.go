package describe_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

func TestAStatusShowsWhatIsActiveAndWhatHasJustEnded(t *testing.T) {
	t.Parallel()
	const now task.Time = 1_800_000_000_000
	ended := func(id task.ID, status task.Status, ago time.Duration) task.Task {
		return task.Task{
			ID:           id,
			Text:         "work",
			Runtime:      task.CLI,
			Status:       status,
			EndedAt:      now.Add(-ago),
			CleanupAfter: now + 1,
		}
	}
	done, failed := ended("done", task.Succeeded, time.Second), ended("failed", task.Failed, 5*time.Minute)
	old, expired := ended("old", task.Failed, 5*time.Minute+time.Millisecond), ended("expired", task.Lost, time.Second)
	failed.Error, expired.CleanupAfter = "exit 2", now
	running := task.Task{
		ID:        "running",
		Text:      "work",
		Runtime:   task.Subagent,
		Status:    task.Running,
		StartedAt: now.Add(-time.Hour),
		Progress:  "step 3",
	}
	const (
		doneLine    = "\ndone · work · cli · succeeded 1s ago"
		failedLine  = "\nfailed · work · cli · failed 5m ago: exit 2"
		runningLine = "\nrunning · work · subagent · running for 1h: step 3"
	)
	for want, tasks := range map[string][]task.Task{
		"Tasks: 1 active" + runningLine + doneLine + failedLine: {done, expired, failed, old, running},
		"Tasks: 1 recent failure" + failedLine + doneLine:       {done, expired, failed, old},
		"Tasks: none": {expired, old},
		fmt.Sprintf("Tasks: 7 active%s%[1]s%[1]s%[1]s%[1]s\nand 2 more active", runningLine): {
			failed, running, running, running, running, running, running, running,
		},
	} {
		want = "Agent main (local/qwen3) is idle, and has used 1,200 tokens today.\n" + want
		got := describe.SessionStatus(task.Session{AgentID: "main"}, "local/qwen3", 1200, tasks, now)
		if got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}
