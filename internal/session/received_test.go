package session_test

import (
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestAnAccountsPastLeavesOutOtherAccountsAndServices(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, m := range [][3]string{
			{"discord", "channels.discord 9", "a"}, {"discord", "channels.discord 10", "b"},
			{"slack", "channels.slack 11", "c"},
		} {
			route := task.Route{Origin: task.Origin{Channel: m[0], To: m[2]}}
			in := ledger.SessionRef{
				Key:     "agent:main:" + m[0] + ":direct:" + m[2],
				AgentID: "main",
				Kind:    task.SessionChat,
				Route:   &route,
			}
			w.OK(session.Send(w.Ctx, w.Ledger, nil, in, m[1], session.Item{Role: task.RoleUser, Text: "hello"}))
			w.Clock.Advance(time.Second)
		}
		w.OK(session.MarkReceived(w.Ctx, w.Ledger, "channels.discord.accounts.work 12"))

		id, at, err := session.LastReceived(w.Ctx, w.Reader, "channels.discord ")
		w.OK(err)
		Same(t, "the last message", id, "10")
		Same(t, "its time", at, w.Now().Add(-2*time.Second))
		id, _, err = session.LastReceived(w.Ctx, w.Reader, "channels.telegram ")
		w.OK(err)
		Same(t, "that of a new account", id, "")
		var chats []string
		for _, s := range Got(session.OnChannel(w.Ctx, w.Reader, "discord", 5)).Must(t) {
			chats = append(chats, s.LastRoute.To)
		}
		Same(t, "the conversations", chats, []string{"b", "a"})
	})
}
