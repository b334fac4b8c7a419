package ledger_test

import (
	"testing"

	"github.com/errand-run/errand/internal/ledger"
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
			sieve ledger.Sieve
			want  []task.ID
		}{
			"by creation": {ledger.Sieve{}, []task.ID{"d", "c", "b", "a"}},
			"by update":   {ledger.Sieve{By: ledger.ByUpdate}, []task.ID{"b", "a", "d", "c"}},
			"by end":      {ledger.Sieve{By: ledger.ByEnd}, []task.ID{"a", "d", "c", "b"}},
			"statuses":    {ledger.Sieve{Statuses: []task.Status{task.Lost, task.Running}}, []task.ID{"c", "a"}},
			"agent":       {ledger.Sieve{AgentID: "ops"}, []task.ID{"b", "a"}},
			"session":     {ledger.Sieve{SessionKey: "s"}, []task.ID{"c", "b", "a"}},
		} {
			var found []task.ID
			var after ledger.Cursor
			for range c.want {
				page, next, err := w.Sift(w.ctx, c.sieve, after, 1)
				w.ok(err)
				found, after = append(found, ids(page)...), next
			}
			same(t, name, found, c.want)
			same(t, name+": the last cursor", after, ledger.Cursor{})
		}
		same(t, "sessions", got(w.CountSessions(w.ctx, "main")).must(t), 0)
		same(t, "messages", len(got(w.SinceHeartbeat(w.ctx, "s", 1)).must(t)), 0)
	})
}
