package audit

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/task"
)

const (
	now task.Time = 1_800_000_000_000
	id            = "0123abcd-0000-4000-8000-00000000000f"
)

func ago(d time.Duration) task.Time { return now.Add(-d) }

func find(in Input) []api.Finding {
	in.Now, in.Retention = now, task.Retention{Ended: 7 * 24 * time.Hour, Lost: 24 * time.Hour}
	return Find(in)
}

// sound fills in what a test's task leaves out.
func sound(t task.Task) task.Task {
	if t.ID == "" {
		t.ID = id
	}
	if t.Runtime == "" {
		t.Runtime = task.CLI
	}
	if t.CreatedAt == 0 {
		t.CreatedAt = ago(time.Hour)
	}
	return t
}

func soundFlow(f task.Flow, tasks ...task.Task) Flow {
	if f.ID == "" {
		f.ID = id
	}
	if f.Mode == "" {
		f.Mode = task.Managed
	}
	if f.Notify == "" {
		f.Notify = task.DoneOnly
	}
	if f.UpdatedAt == 0 {
		f.UpdatedAt = ago(time.Hour)
	}
	f.CreatedAt = ago(time.Hour)
	return Flow{f, tasks}
}

// expect compares findings with lines of the form "severity code: remedy", less
// the remedy's first two words and its id. says is a part of their details.
func expect(t *testing.T, name string, findings []api.Finding, want, says string) {
	t.Helper()
	var lines, details []string
	for _, f := range findings {
		remedy := strings.TrimSuffix(strings.TrimPrefix(f.Remedy, "errand tasks "), " "+id)
		lines, details = append(lines, fmt.Sprintf("%s %s: %s", f.Severity, f.Code, remedy)), append(details, f.Detail)
		if f.Token != id || f.Detail == "" || strings.ContainsAny(f.Detail, "\n\x1b") {
			t.Errorf("%s: finding = %+v", name, f)
		}
	}
	got := strings.Join(lines, ", ")
	if got != want || !strings.Contains(strings.Join(details, "\n"), says) {
		t.Errorf("%s:\n got %s %q\nwant %s %q", name, got, details, want, says)
	}
}

func TestFind_Tasks(t *testing.T) {
	t.Parallel()
	type T = task.Task
	const stale = "error stale_running: "
	for name, c := range map[string]struct {
		task       T
		want, says string
	}{
		"just queued": {T{Status: task.Queued, CreatedAt: ago(10*time.Minute) + 1}, "", ""},
		"queued": {
			T{Status: task.Queued, CreatedAt: ago(10 * time.Minute), WaitingFor: "a slot"}, "warn stale_queued: cancel",
			"waiting for a slot",
		},
		"just heard of": {T{Status: task.Running, LastEventAt: ago(30*time.Minute) + 1}, "", ""},
		"in the future": {T{Status: task.Running, StartedAt: now + 5}, "", ""},
		"silent": {
			T{Status: task.Running, StartedAt: ago(30 * time.Minute), Progress: "\x1b[1mstep\n2"}, stale + "cancel",
			"step 2",
		},
		"ancient": {T{Status: task.Running, CreatedAt: -1 << 60}, stale + "cancel", ""},
		"asking": {
			T{Status: task.Running, ApprovalID: "1", WaitingFor: "approval: rm"}, stale + "approve", "approval: rm",
		},
		"gone":          {T{Status: task.Running, GoneSince: now}, stale + "cancel", "runner is gone"},
		"will not stop": {T{Status: task.Running, CancelRequestedAt: 1}, stale + "show", "not stopped"},
		"imported":      {T{Status: task.Running, Runner: task.RunnerImported}, stale + "cancel", "OpenClaw"},
		"lost, retained": {
			T{Status: task.Lost, CleanupAfter: now + 1, Error: "reboot"}, "warn lost: dismiss", "reboot",
		},
		"lost, due":      {T{Status: task.Lost, CleanupAfter: now}, "error lost: dismiss", ""},
		"lost, no stamp": {T{Status: task.Lost}, "error lost: dismiss", ""},
		"lost, a day on": {
			T{Status: task.Lost, CleanupAfter: now + 1, CreatedAt: ago(24 * time.Hour)}, "error lost: dismiss", "",
		},
		"dismissed": {T{Status: task.Lost, DismissedAt: now}, "", ""},
		"undelivered": {T{
			Status:        task.Failed,
			CleanupAfter:  1,
			Delivery:      task.DeliveryFailed,
			DeliveryError: "HTTP 410",
		},
			"warn delivery_failed: resend", "HTTP 410"},
		"undelivered import": {
			T{Status: task.Failed, CleanupAfter: 1, Delivery: task.DeliveryFailed, Runner: task.RunnerImported},
			"warn delivery_failed: dismiss", "",
		},
		"undelivered, silent": {
			T{Status: task.Failed, CleanupAfter: 1, Delivery: task.DeliveryFailed, Notify: task.Silent}, "", "",
		},
		"no stamp": {T{Status: task.TimedOut}, "warn missing_cleanup: maintenance --apply", ""},
		"early start": {
			T{Status: task.Failed, CleanupAfter: 1, StartedAt: 5, EndedAt: 4}, "warn inconsistent_timestamps: show",
			"started before",
		},
		"early end": {
			T{Status: task.Failed, CleanupAfter: 1, StartedAt: now, EndedAt: now - 1},
			"warn inconsistent_timestamps: show", "ended before",
		},
		"active with an end": {
			T{Status: task.Queued, CreatedAt: now, EndedAt: now}, "warn inconsistent_timestamps: cancel",
			"still queued",
		},
		"unknown status": {
			T{Status: "bo\ngus", Delivery: task.DeliveryFailed},
			"error restore_failed: dismiss, warn delivery_failed: dismiss", id,
		},
		"unknown runtime": {
			T{Status: task.Running, Runtime: "wasm"}, stale + "cancel, error restore_failed: show", `"wasm"`,
		},
	} {
		expect(t, name, find(Input{Tasks: []T{sound(c.task)}}), c.want, c.says)
	}
	broken := Input{Tasks: []T{sound(T{Status: task.Failed, CleanupAfter: 1})}, BrokenJSON: map[task.ID]bool{id: true}}
	expect(t, "broken JSON", find(broken), "error restore_failed: show", "JSON")
}

func TestFind_Flows(t *testing.T) {
	t.Parallel()
	type F = task.Flow
	done, active := task.Task{ID: "t", Status: task.Succeeded}, task.Task{ID: "t", Status: task.Running}
	stopping := task.Task{Status: task.Running, CancelRequestedAt: 1}
	killed := task.Task{Runtime: task.Subagent, Status: task.Cancelled, Error: "Subagent run killed."}
	asked := F{Status: task.FlowQueued, CancelRequestedAt: ago(5 * time.Minute)}
	const odd = "warn inconsistent_timestamps: "
	for name, c := range map[string]struct {
		flow       Flow
		want, says string
	}{
		"recent": {soundFlow(F{Status: task.FlowRunning, UpdatedAt: ago(30*time.Minute) + 1}), "", ""},
		"queued": {soundFlow(F{Status: task.FlowQueued}), "", ""},
		"running": {
			soundFlow(F{Status: task.FlowRunning, UpdatedAt: ago(30 * time.Minute)}, done),
			"error stale_running: flow cancel", "",
		},
		"stopping": {
			soundFlow(F{Status: task.FlowRunning, CancelRequestedAt: 1}, stopping), "error stale_running: flow show",
			"",
		},
		"empty": {
			soundFlow(F{Status: task.FlowRunning}),
			"error stale_running: flow cancel, error missing_linked_tasks: flow cancel", "",
		},
		"mirrored": {
			soundFlow(F{Status: task.FlowRunning, Mode: task.Mirrored}), "error stale_running: flow cancel", "its task",
		},
		"waiting": {
			soundFlow(F{Status: task.FlowWaiting, Wait: json.RawMessage(`false`), CurrentStep: "review"}),
			"warn stale_waiting: flow cancel", "review",
		},
		"waiting for null": {soundFlow(F{Status: task.FlowWaiting, Wait: json.RawMessage(`null`)}),
			"warn stale_waiting: flow cancel, warn missing_linked_tasks: flow cancel", ""},
		"blocked": {
			soundFlow(F{Status: task.FlowBlocked, BlockedSummary: "needs a key"}), "warn stale_blocked: flow cancel",
			"needs a key",
		},
		"blocked and ended": {soundFlow(F{Status: task.FlowBlocked, BlockedTaskID: "x", EndedAt: now}), "", ""},
		"ended and empty": {
			soundFlow(F{Status: task.FlowBlocked, EndedAt: now}), "warn missing_linked_tasks: flow show", "",
		},
		"blocker is there": {soundFlow(F{Status: task.FlowBlocked, UpdatedAt: now, BlockedTaskID: "t"}, done), "", ""},
		"blocker is not": {
			soundFlow(F{Status: task.FlowBlocked, UpdatedAt: now, BlockedTaskID: "x"}, done),
			"warn blocked_task_missing: flow cancel", "task x",
		},
		"cancel stuck":     {soundFlow(asked, done), "warn cancel_stuck: flow cancel", ""},
		"cancel under way": {soundFlow(asked, active), "", ""},
		"provisional kill": {soundFlow(asked, killed), "", ""},
		"cancel is recent": {soundFlow(F{Status: task.FlowQueued, CancelRequestedAt: ago(5*time.Minute) + 1}), "", ""},
		"cancelled":        {soundFlow(F{Status: task.FlowCancelled, CancelRequestedAt: 1}), "", ""},
		"early update": {
			soundFlow(F{Status: task.FlowFailed, UpdatedAt: 2, EndedAt: 1}), odd + "flow show", "updated before",
		},
		"early end": {
			soundFlow(F{Status: task.FlowFailed, Mode: task.Mirrored, EndedAt: 1}), odd + "flow show", "ended before",
		},
		"late update": {
			soundFlow(F{Status: task.FlowFailed, UpdatedAt: now, EndedAt: now - 1}), odd + "flow show",
			"after it ended",
		},
		"late mirror": {
			soundFlow(F{Status: task.FlowFailed, Mode: task.Mirrored, UpdatedAt: now, EndedAt: now - 1}),
			odd + "maintenance --apply", "",
		},
		"unknown status": {soundFlow(F{Status: "bogus"}), "error restore_failed: flow show", `status "bogus"`},
		"unknown mode": {soundFlow(F{Status: task.FlowWaiting, Mode: "a", Notify: "b"}),
			"error restore_failed: flow show, warn stale_waiting: flow cancel",
			`mode "a" and the unknown notify policy "b"`},
	} {
		expect(t, name, find(Input{Flows: []Flow{c.flow}}), c.want, c.says)
	}
	f := find(Input{Flows: []Flow{soundFlow(F{Status: "bogus"})}})[0]
	if f.Status != "n/a" || f.Flow != nil || f.AgeMs != nil {
		t.Errorf("a damaged flow gives %+v", f)
	}
}

func TestFind_OrderIsTheSameForAnyInput(t *testing.T) {
	t.Parallel()
	in := Input{
		Tasks: []task.Task{
			sound(task.Task{ID: "oldest", Status: task.Queued, CreatedAt: 1, EndedAt: 2}),
			sound(task.Task{ID: "error", Status: task.Lost, LastEventAt: now}),
			sound(task.Task{ID: "elder", Status: task.Queued, CreatedAt: 2, LastEventAt: ago(time.Hour)}),
			sound(task.Task{ID: "a", Status: task.Queued}),
			sound(task.Task{ID: "b", Status: task.Failed, Delivery: task.DeliveryFailed}),
			sound(task.Task{ID: "newest", Status: task.Failed, CreatedAt: now}),
		},
		Flows: []Flow{
			soundFlow(task.Flow{ID: "f", Status: task.FlowWaiting}),
			soundFlow(task.Flow{ID: "g", Status: task.FlowWaiting, Mode: task.Mirrored}),
		},
	}
	want := []string{
		"error lost", "oldest stale_queued", "elder stale_queued", "b delivery_failed", "b missing_cleanup",
		"a stale_queued",
		"f stale_waiting", "f missing_linked_tasks", "g stale_waiting", "newest missing_cleanup",
		"oldest inconsistent_timestamps",
	}
	for range 20 {
		rand.Shuffle(len(in.Tasks), func(i, j int) { in.Tasks[i], in.Tasks[j] = in.Tasks[j], in.Tasks[i] })
		slices.Reverse(in.Flows)
		var got []string
		for _, f := range find(in) {
			got = append(got, f.Token+" "+string(f.Code))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("order = %q", got)
		}
	}
}

func TestReport(t *testing.T) {
	t.Parallel()
	empty := Report(nil, api.AuditQuery{})
	if empty.Findings == nil || len(empty.Summary.ByCode) != 6 || len(empty.Summary.Flows.ByCode) != 8 ||
		len(Codes()) != 13 {
		t.Errorf("report = %+v, codes = %v", empty, Codes())
	}

	findings := find(Input{
		Tasks: []task.Task{
			sound(task.Task{Status: "bogus"}), sound(task.Task{Status: task.Running}),
			sound(task.Task{Status: task.Lost, CleanupAfter: now + 1}),
		},
		Flows: []Flow{soundFlow(task.Flow{Status: task.FlowRunning, Mode: task.Mirrored})},
	})
	r := Report(findings, api.AuditQuery{Severity: new(api.SeverityError), Code: new(api.StaleRunning), Limit: new(1)})
	if r.Count != 4 || r.FilteredCount != 2 || r.Displayed != 1 || r.Findings[0].Kind != api.KindTask {
		t.Errorf("report = %+v", r)
	}
	s := r.Summary
	if s.Totals != (api.Totals{Total: 3, Warnings: 1, Errors: 2}) || s.Flows.Errors != 1 ||
		s.Combined != (api.Totals{Total: 4, Warnings: 1, Errors: 3}) || s.ByCode[api.RestoreFailed] != 1 {
		t.Errorf("summary = %+v", s)
	}
	i := slices.IndexFunc(findings, func(f api.Finding) bool {
		return f.Code == api.Lost && f.Severity == api.SeverityWarn
	})
	if i != 3 {
		t.Errorf("finding %d is a retained loss", i)
	}
}

func TestArgument_SurvivesAShell(t *testing.T) {
	t.Parallel()
	bash := need.Program(t, "bash")
	for _, id := range []string{
		"cron:job:1", id + "0", "z" + id[1:], "it's $HOME *", "-v", "tâche", "a\n\x1b[1m'é\\7",
	} {
		word := argument(id)
		out, err := exec.CommandContext(t.Context(), bash, "-c", "set -- "+word+`; printf %s "${@: -1}"`).Output()
		if err != nil || string(out) != id || strings.ContainsAny(word, "\n\x1b") {
			t.Errorf("%q is typed as %s, which gives %q, %v", id, word, out, err)
		}
	}
}

func BenchmarkFind20k(b *testing.B) {
	var in Input
	for range 20_000 {
		in.Tasks = append(in.Tasks, sound(task.Task{
			ID: task.ID(fmt.Sprintf("%08x%s", rand.Uint32(), id[8:])), Status: task.Queued,
			CreatedAt: ago(time.Hour + rand.N(time.Hour)), WaitingFor: "a free slot",
		}))
	}
	for b.Loop() {
		Report(find(in), api.AuditQuery{})
	}
}

func TestFind_KeepsTheListsOrderAmongEquallyOldTasks(t *testing.T) {
	t.Parallel()
	in := Input{Now: 1e9, Order: map[task.ID]int64{"a": 2, "b": 1}}
	for _, id := range []task.ID{"b", "a"} {
		in.Tasks = append(in.Tasks, task.Task{ID: id, Runtime: task.CLI, Status: task.Queued, CreatedAt: 1})
	}
	found := Find(in)
	if len(found) != 2 || found[0].Token != "a" {
		t.Errorf("findings = %+v", found)
	}
}

func TestTimeInAPauseMakesNothingStale(t *testing.T) {
	queued := sound(task.Task{ID: "queued", Status: task.Queued, Runner: task.RunnerProcess, Queue: "q"})
	retry := sound(task.Task{ID: "retry", Status: task.Running, Runner: task.RunnerProcess, Queue: "q", Attempt: 2})
	parent := sound(task.Task{ID: "parent", Status: task.Running, Runner: task.RunnerProcess})
	queued.ParentTaskID = parent.ID
	flow := soundFlow(task.Flow{Status: task.FlowRunning, CreatedAt: ago(time.Hour), UpdatedAt: ago(time.Hour)}, queued)
	for name, c := range map[string]struct {
		pauses task.Pauses
		stale  int
	}{
		"their queue":      {task.Pauses{"q": {Since: ago(time.Hour)}}, 0},
		"all work":         {task.Pauses{"": {Since: ago(time.Hour)}}, 0},
		"just resumed":     {task.Pauses{"": {ResumedAt: ago(9 * time.Minute)}}, 0},
		"resumed long ago": {task.Pauses{"q": {ResumedAt: ago(30 * time.Minute)}}, 4},
		"another queue":    {task.Pauses{"other": {Since: ago(time.Hour)}}, 4},
	} {
		findings := find(Input{Tasks: []task.Task{queued, retry, parent}, Flows: []Flow{flow}, Pauses: c.pauses})
		if len(findings) != c.stale {
			t.Errorf("%s: got %+v, want %d findings", name, findings, c.stale)
		}
	}
}
