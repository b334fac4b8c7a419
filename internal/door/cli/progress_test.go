package cli

import (
	"strings"
	"testing"

	"github.com/errand-run/errand/task"
)

func TestTheTimeLeftFollowsThePaceSoFar(t *testing.T) {
	counts := task.BatchCounts{Total: 30, Succeeded: 9, Failed: 1, FirstStartedAt: 1000}
	own := task.Task{StartedAt: 1, LastEventAt: 21_000, Batch: counts}
	bar := strings.Repeat("█", 10) + strings.Repeat("░", 20) + " 10/30 · 1 failed · "
	for now, want := range map[task.Time]string{
		21_000: "about 40s left", 26_000: "about 35s left", 90_000: "taking longer than the others did",
	} {
		got := progressLine(own, now)
		if got != bar+want {
			t.Errorf("at %d: got %q, want %q", now, got, bar+want)
		}
	}
}
