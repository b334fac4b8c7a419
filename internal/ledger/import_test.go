package ledger_test

import (
	"encoding/json"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func imported(id task.ID, status task.Status) ledger.ImportedTask {
	t := task.Task{
		ID: id, Runtime: task.Subagent, Status: status, Notify: task.DoneOnly, Delivery: task.DeliveryPending,
		CreatedAt: Start, Origin: &task.Origin{Channel: "slack", To: "c-1"},
	}
	if status.Terminal() {
		t.EndedAt = Start
	}
	return ledger.ImportedTask{Task: t, StoredCreatedAt: t.CreatedAt}
}

func (w world) importTasks(tasks ...ledger.ImportedTask) int {
	w.T.Helper()
	return len(Got(w.ImportTasks(w.Ctx, tasks)).Must(w.T))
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
		Same(t, "the task", w.MustTask("t"), want)
		Same(t, "history", w.MustEvents("t")[0].Message, "from a file")
	})
}

func TestImportedTasksNeverRunOrNotify(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.importTasks(imported("t", task.Queued))
		Same(t, "claimed", w.MustClaim(1), nil)
		Same(t, "status", w.MustEnd("t", task.Lost).Status, task.Lost)
		Got(w.Redeliver(w.Ctx, "t")).Is(t, ledger.ErrConflict)
		Same(t, "backlog", Got(w.Backlog(w.Ctx)).Must(t), ledger.Backlog{})
	})
}

func TestASecondImportAddsNothingEvenAfterPruning(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		own := w.MustAdmit("own")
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
		importAll := func() []bool { return []bool{w.importTasks(tasks...) == 1, w.MustImportFlow(flow)} }
		Same(t, "added at first", importAll(), []bool{true, true})
		Same(t, "added next", importAll(), []bool{false, false})
		w.Clock.Advance(KeepEnded)
		chores := w.Sweep()
		Same(t, "pruned tasks", chores.Prune, []task.ID{"t"})
		Same(t, "pruned flows", chores.IDs(api.KindFlow, api.ActionPrune), []string{"t"})
		Same(t, "added after pruning", importAll(), []bool{false, false})
		Same(t, "errand's own task", w.MustTask("own"), own)
	})
}
