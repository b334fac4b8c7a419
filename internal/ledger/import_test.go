package ledger_test

import (
	"encoding/json"
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func imported(id task.ID, status task.Status) ledger.ImportedTask {
	t := task.Task{
		ID: id, Runtime: task.Subagent, Status: status, Notify: task.DoneOnly, Delivery: task.DeliveryPending,
		CreatedAt: ledgertest.Start, Origin: &task.Origin{Channel: "slack", To: "c-1"},
	}
	if status.Terminal() {
		t.EndedAt = ledgertest.Start
	}
	return ledger.ImportedTask{Task: t, StoredCreatedAt: t.CreatedAt}
}

func (w world) importTasks(tasks ...ledger.ImportedTask) int {
	w.t.Helper()
	return len(got(w.ImportTasks(w.ctx, tasks)).must(w.t))
}

func (w world) importFlow(f task.Flow) int {
	w.t.Helper()
	return len(got(w.ImportFlows(w.ctx, []ledger.ImportedFlow{{Flow: f}})).must(w.t))
}

func TestAnImportedTaskArrivesWhole(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		want := task.Task{
			ID: "t", Runtime: "novel", Kind: "kind", SourceID: "source", RequesterSessionKey: "asker",
			OwnerKey: "owner",
			Scope:    task.ScopeSession, ChildSessionKey: "child", ParentFlowID: "gone", ParentTaskID: "gone",
			AgentID:          "a",
			RequesterAgentID: "b", RunID: "run", ExecutionOwner: &task.ExecutionOwner{Host: "h", PID: 1},
			Label: "label",
			Text:  "text", Status: "paused", Delivery: "odd", Notify: "loud", CreatedAt: 1, StartedAt: 2, EndedAt: 3,
			LastEventAt: 4, CleanupAfter: 5, ToolUseCount: new(0), LastToolName: "tool", Error: "error",
			Progress: "progress",
			Summary:  new(""), Outcome: task.OutcomeBlocked, Detail: json.RawMessage(`{"n": 12345678901234567890}`),
			Origin: &task.Origin{Channel: "telegram", To: "1", AccountID: "2", ThreadID: json.RawMessage(`7`)},
		}
		w.importTasks(ledger.ImportedTask{Task: want, Notes: []string{"from a file"}})
		want.Runner = task.RunnerImported
		same(t, "the task", w.task("t"), want)
		same(t, "history", w.events("t")[0].Message, "from a file")
	})
}

func TestImportedTasksNeverRunOrNotify(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.importTasks(imported("t", task.Queued))
		same(t, "claimed", w.claim(1), nil)
		same(t, "status", w.end("t", task.Lost).Status, task.Lost)
		got(w.Redeliver(w.ctx, "t")).is(t, ledger.ErrConflict)
		same(t, "backlog", got(w.Backlog(w.ctx)).must(t), ledger.Backlog{})
	})
}

func TestASecondImportAddsNothingEvenAfterPruning(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		own := w.admit("own")
		tasks := []ledger.ImportedTask{
			imported("t", task.Failed), imported("t", task.Failed), imported("own", task.Failed),
		}
		flow := task.Flow{
			ID:        "t",
			Mode:      task.Managed,
			Status:    task.FlowFailed,
			CreatedAt: w.Now(),
			UpdatedAt: w.Now(),
			EndedAt:   w.Now(),
		}
		same(t, "added at first", []int{w.importTasks(tasks...), w.importFlow(flow)}, []int{1, 1})
		same(t, "added next", []int{w.importTasks(tasks...), w.importFlow(flow)}, []int{0, 0})
		w.Clock.Advance(ledgertest.KeepEnded)
		same(t, "chores", w.sweep(), ledger.Chores{Prune: []task.ID{"t"}, PruneFlows: []task.FlowID{"t"}})
		same(t, "added after pruning", []int{w.importTasks(tasks...), w.importFlow(flow)}, []int{0, 0})
		same(t, "errand's own task", w.task("own"), own)
	})
}
