package task_test

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/errand-run/errand/internal/testkit/seeded"
	"github.com/errand-run/errand/task"
)

func TestMain(m *testing.M) {
	seeded.Rapid(500)
	m.Run()
}

func TestOnlyTheDocumentedTransitionsAreAllowed(t *testing.T) {
	t.Parallel()
	allowed := map[task.Status][]task.Status{
		task.Queued:  {task.Running, task.Cancelled, task.Lost},
		task.Running: {task.Succeeded, task.Failed, task.TimedOut, task.Cancelled, task.Lost},
	}
	all := append(task.Statuses(), "paused", "")
	for _, from := range all {
		for _, to := range all {
			got := from.CanBecome(to)
			if got != slices.Contains(allowed[from], to) {
				t.Errorf("%q can become %q: %v", from, to, got)
			}
		}
	}
}

func TestCountsTakeAnUnknownStatusForNeitherActiveNorEnded(t *testing.T) {
	t.Parallel()
	c := task.NewCounts()
	for _, s := range append(task.Statuses(), "paused") {
		c.Add(s, task.CLI, 2)
	}
	got := []int{c.Total, c.Active, c.Terminal, c.Failures, c.ByRuntime[task.CLI], len(c.ByRuntime)}
	want := []int{16, 4, 10, 6, 16, 4}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestCleanupTimeFollowsTheStampOrTheLastKnownTime(t *testing.T) {
	t.Parallel()
	keep := task.Retention{Ended: 7 * time.Second, Lost: time.Second}
	for want, record := range map[task.Time]task.Task{
		7003: {Status: task.Failed, CreatedAt: 1, LastEventAt: 2, EndedAt: 3},
		7002: {Status: task.Failed, CreatedAt: 1, LastEventAt: 2},
		7001: {Status: task.Failed, CreatedAt: 1},
		9000: {Status: task.Failed, EndedAt: 3, CleanupAfter: 9000},
		1003: {Status: task.Lost, EndedAt: 3},
		1004: {Status: task.Lost, EndedAt: 4, CleanupAfter: 9000},
		500:  {Status: task.Lost, EndedAt: 3, CleanupAfter: 500},
	} {
		got := keep.CleanupTime(record)
		if got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}

func TestABlockedFlowIsFinishedOnlyWithAnEndTime(t *testing.T) {
	t.Parallel()
	if (task.Flow{Status: task.FlowBlocked}).Finished() ||
		!(task.Flow{Status: task.FlowBlocked, EndedAt: 1}).Finished() {
		t.Error("the end time does not decide")
	}
}

func TestAShortIDIsEightWholeCharacters(t *testing.T) {
	t.Parallel()
	for id, want := range map[task.ID]string{"": "", "abc": "abc", "0123456789": "01234567", "一二三四五六七八九": "一二三四五六七八"} {
		got := id.Short()
		if got != want {
			t.Errorf("%q: got %q, want %q", id, got, want)
		}
	}
}

func TestAnyBytesSurviveJSONAsAnOSString(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		want := task.OSString(rapid.String().Draw(t, "text") + string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")))
		data, err := json.Marshal(want)
		var got task.OSString
		if err == nil {
			err = json.Unmarshal(data, &got)
		}
		if err != nil || got != want {
			t.Fatalf("%q came back from %s as %q, %v", want, data, got, err)
		}
	})
}

func TestAnOSStringIsAStringOrBase64AndNothingElse(t *testing.T) {
	t.Parallel()
	data, err := json.Marshal(task.OSStrings([]string{"café", "\xff"}))
	want := `["café",{"base64":"/w=="}]`
	if err != nil || string(data) != want {
		t.Errorf("got %s, %v; want %s", data, err, want)
	}
	for _, bad := range []string{`7`, `["a"]`, `{}`, `{"text":"a"}`, `{"base64":"!"}`} {
		var s task.OSString
		if json.Unmarshal([]byte(bad), &s) == nil {
			t.Errorf("%s was read as %q", bad, s)
		}
	}
}
