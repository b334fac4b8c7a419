package session_test

import (
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestTheWakeLimitStopsAnAgentAndIsAnnouncedOnceUntilAPersonSpeaks(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		limit := session.WakeLimit(func(string) int { return 2 })
		wakes := func(role task.Role, depth int) bool {
			item := session.Item{Role: role, Urgency: session.AtOnce, Depth: depth, Route: &task.Route{Origin: topic}}
			w.OK(session.Send(w.Ctx, w.Ledger, limit, asker, "", item))
			if len(Got(session.Wakes(w.Ctx, w.Reader)).Must(t)) == 0 {
				return false
			}
			w.wakeAsker()(ledger.Content{})
			return true
		}
		Same(t, "woken at the limit", wakes(task.RoleSystem, 2), true)
		Same(t, "announced at the limit", w.post(), nil)
		Same(t, "woken past it", wakes(task.RoleSystem, 3), false)
		Same(t, "woken past it again", wakes(task.RoleSystem, 3), false)
		Same(t, "announcements", len(w.post()), 1)
		Same(t, "items kept", len(Got(session.Inbox(w.Ctx, w.Reader, asker.Key)).Must(t)), 2)

		Same(t, "woken by a person", wakes(task.RoleUser, 0), true)
		Same(t, "woken past it again", wakes(task.RoleSystem, 3), false)
		Same(t, "new announcements", len(w.post()), 1)
	})
}
