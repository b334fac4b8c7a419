package ledger_test

import (
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestSiftFiltersSortsAndPages(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, row := range []task.Task{
			{ID: "a", Status: task.Lost, CreatedAt: 1, EndedAt: 9, LastEventAt: 9, OwnerKey: "s", AgentID: "ops"},
			{
				ID:                  "b",
				Status:              task.Failed,
				CreatedAt:           2,
				EndedAt:             3,
				LastEventAt:         20,
				RequesterSessionKey: "s",
				RequesterAgentID:    "ops",
			},
			{
				ID:               "c",
				Status:           task.Running,
				CreatedAt:        4,
				ChildSessionKey:  "s",
				AgentID:          "main",
				RequesterAgentID: "ops",
			},
			{ID: "d", Status: task.Queued, CreatedAt: 4},
		} {
			row.Runtime = task.CLI
			w.importTasks(ledger.ImportedTask{Task: row})
		}
		for name, c := range map[string]struct {
			filter ledger.TaskFilter
			want   []task.ID
		}{
			"by creation": {ledger.TaskFilter{}, []task.ID{"d", "c", "b", "a"}},
			"by update":   {ledger.TaskFilter{By: ledger.ByUpdate}, []task.ID{"b", "a", "d", "c"}},
			"by end":      {ledger.TaskFilter{By: ledger.ByEnd}, []task.ID{"a", "d", "c", "b"}},
			"statuses":    {ledger.TaskFilter{Statuses: []task.Status{task.Lost, task.Running}}, []task.ID{"c", "a"}},
			"agent":       {ledger.TaskFilter{AgentID: "ops"}, []task.ID{"b", "a"}},
			"session":     {ledger.TaskFilter{SessionKey: "s"}, []task.ID{"c", "b", "a"}},
		} {
			var found []task.ID
			var after ledger.Cursor
			for range c.want {
				page, next, err := w.FilterTasks(w.Ctx, c.filter, after, 1)
				w.OK(err)
				found, after = append(found, IDs(page)...), next
			}
			Same(t, name, found, c.want)
			Same(t, name+": the last cursor", after, ledger.Cursor{})
		}
		Same(t, "sessions", Got(session.Count(w.Ctx, w.Reader, "main")).Must(t), 0)
		Same(t, "messages", len(Got(session.SinceHeartbeat(w.Ctx, w.Reader, "s", 1)).Must(t)), 0)
	})
}
