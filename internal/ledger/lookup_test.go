package ledger_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestLookupTriesIDThenRunThenSessionThenPrefix(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		generation := func(n int) json.RawMessage {
			return fmt.Appendf(nil, `{"kind":"task_backing_instance","generation":%d}`, n)
		}
		for i, row := range []task.Task{
			{ID: "abc", Runtime: task.CLI, RunID: "shared", OwnerKey: "main"},
			{ID: "abcdef", Runtime: task.Subagent, RunID: "shared", RequesterSessionKey: "asker"},
			{ID: "b1", Runtime: task.Subagent, RunID: "shared", ChildSessionKey: "main"},
			{ID: "b2", Runtime: task.CLI, RunID: "abc", OwnerKey: "shared"},
			{ID: "old", Runtime: task.ACP, RunID: "turn", ChildSessionKey: "s", Detail: generation(1)},
			{ID: "new", Runtime: task.ACP, RunID: "turn", ChildSessionKey: "s", Detail: generation(2)},
			{ID: "日本語", Runtime: task.Cron, RunID: "cron:job:1"},
		} {
			row.Status, row.CreatedAt = task.Succeeded, task.Time(i+1)
			w.importTasks(ledger.ImportedTask{Task: row})
		}
		for token, want := range map[string]task.ID{
			"abc": "abc", "shared": "abcdef", "turn": "new", "main": "b1", "asker": "abcdef",
			"abcd": "abcdef", "ABCD": "abcdef", "abcd…": "abcdef", "abcd...": "abcdef", "日": "日本語", "cron:j": "日本語",
		} {
			Same(t, token, Got(w.Lookup(w.Ctx, " "+token+"\n")).Must(t).ID, want)
		}
		for _, token := range []string{"", " ", "…", "%", "b_", "zzz"} {
			Got(w.Lookup(w.Ctx, token)).Is(t, ledger.ErrNotFound)
		}
		_, err := w.Lookup(w.Ctx, "b")
		ambiguous, ok := errors.AsType[*ledger.AmbiguousError](err)
		if !ok {
			t.Fatalf("an ambiguous prefix gave %v", err)
		}
		Same(t, "candidates", IDs(ambiguous.Tasks), []task.ID{"b1", "b2"})
	})
}

func TestPagesGiveEachTaskOnceNewestFirstWhileMoreArrive(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for i, id := range []task.ID{"m", "z", "a", "y", "b", "x"} {
			w.MustAdmit(id)
			w.Clock.Advance(time.Duration(i/3) * time.Second) // The first four tie.
		}
		var all []task.ID
		for cursor := (ledger.Cursor{}); ; {
			page, next, err := w.Page(w.Ctx, ledger.Filter{}, cursor, 2)
			w.OK(err)
			all = append(all, IDs(page)...)
			cursor = next
			if next == (ledger.Cursor{}) {
				break
			}
			w.MustAdmit(task.ID(fmt.Sprint("newer", len(all))))
		}
		Same(t, "tasks", all, []task.ID{"x", "b", "y", "a", "z", "m"})

		for _, limit := range []int{0, -1} {
			page, _, err := w.Page(w.Ctx, ledger.Filter{}, ledger.Cursor{}, limit)
			w.OK(err)
			Same(t, "a page with no room", page, nil)
		}
	})
}

func TestFiltersCombine(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("running agent", Agent)
		w.MustAdmit("queued agent", Agent)
		w.MustAdmit("queued command")
		blocked, undelivered := imported("blocked", task.Succeeded), imported("undelivered", task.Succeeded)
		blocked.Task.Outcome, undelivered.Task.Delivery = task.OutcomeBlocked, task.DeliveryFailed
		w.importTasks(blocked, undelivered)
		for filter, want := range map[ledger.Filter][]task.ID{
			{Runtime: task.ACP}:                      {"queued agent", "running agent"},
			{Status: task.Queued}:                    {"queued command", "queued agent"},
			{Runtime: task.ACP, Status: task.Queued}: {"queued agent"},
			{Blocked: true}:                          {"blocked"},
			{Blocked: true, Runtime: task.ACP}:       nil,
		} {
			Same(t, fmt.Sprint(filter), w.List(filter), want)
		}
	})
}
