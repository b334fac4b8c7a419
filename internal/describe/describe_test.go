package describe_test

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

func TestEveryRowSaysWhy(t *testing.T) {
	t.Parallel()
	for want, record := range map[string]task.Task{
		"waiting for a free slot": {Status: task.Queued, WaitingFor: "a free slot"},
		"compiling main.go":       {Status: task.Running, Progress: "\x1b[1mcompiling\n main.go"},
		"attempt 2 of 3: linking": {Status: task.Running, Attempt: 2, MaxAttempts: 3, Progress: "linking"},
		"being cancelled":         {Status: task.Running, CancelRequestedAt: 1, WaitingFor: "approval"},
		"its runner is gone": {
			Status:            task.Running,
			CancelRequestedAt: 1,
			GoneSince:         1,
			Progress:          "its runner is gone",
		},
		"exit 0":                   {Status: task.Succeeded, ExitCode: new(0)},
		"exit 0: ok":               {Status: task.Succeeded, ExitCode: new(0), Summary: new("ok")},
		"exit 3":                   {Status: task.Failed, Error: "exit 3", Summary: new("ignored")},
		"an imported child's word": {Status: task.Succeeded, Progress: "an imported child's word"},

		"the record is damaged; see errand tasks audit": {Status: "paused"},
	} {
		got := describe.Why(record, 80)
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestANoticeIsOnePlainSentence(t *testing.T) {
	t.Parallel()
	for want, record := range map[string]task.Task{
		"is running":                          {Status: task.Running, StartedAt: 1},
		"succeeded after 2.5s: done":          {Status: task.Succeeded, StartedAt: 1, Summary: new("done")},
		"timed out after 5m":                  {Status: task.TimedOut, StartedAt: 1, Error: "timed out after 5m"},
		"cancelled with flow f":               {Status: task.Cancelled, Error: "cancelled with flow f"},
		"failed after 2.5s: failed to log in": {Status: task.Failed, StartedAt: 1, Error: "failed to log in"},
		"failed: @\u200beveryone <\u200b@U1>": {Status: task.Failed, Error: "\x1b[31m@every\x00one\n<@U1>"},
	} {
		record.ID, record.Label, record.Text, record.EndedAt = "0123456789", "the\nbuild", "make", 2501
		got, want := describe.Notice(record), "Task 01234567 (the build) "+want
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestADurationHasItsTwoLargestUnits(t *testing.T) {
	t.Parallel()
	for d, want := range map[time.Duration]string{
		-time.Second: "0ms", 999 * time.Millisecond: "999ms", 2590 * time.Millisecond: "2.5s",
		59999 * time.Millisecond: "59s",
		time.Minute:              "1m", 61 * time.Second: "1m1s", 5401 * time.Second: "1h30m", 49 * time.Hour: "2d1h",
	} {
		got := plain.Duration(d)
		if got != want {
			t.Errorf("%v: got %q, want %q", d, got, want)
		}
	}
}

func TestListsAndCountsReadAsEnglish(t *testing.T) {
	t.Parallel()
	got := strings.Join([]string{
		describe.Choices([]string{"a"}), describe.Choices([]string{"a", "b", "c"}),
		plain.Count(1, "task", "tasks"), plain.Count(0, "task", "tasks"),
	}, "; ")
	want := "a; a, b or c; 1 task; 0 tasks"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAShellReadsACommandBackAsTheSameArguments(t *testing.T) {
	t.Parallel()
	args := []string{"plain", "", "two words", "it's", `"$HOME"`, "*", "~", "#", "a\nb", `\`, "日本語", "caf\xe9"}
	line := describe.Command(append([]string{"printf", "%s|"}, args...))
	out, err := exec.CommandContext(t.Context(), "sh", "-c", line).Output()
	want := strings.Join(args, "|") + "|"
	if err != nil || string(out) != want {
		t.Errorf("%s printed %q, %v; want %q", line, out, err, want)
	}
}

func TestAPermissionShowsWhereItsLinesBreak(t *testing.T) {
	t.Parallel()
	got, want := describe.Permission("echo ok #\r\nrm -r data\n"), "echo ok # ↵ rm -r data"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
