package session_test

import (
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func askedBy(key string) Option {
	return func(a *ledger.Admission) { a.Task.RequesterSessionKey = key }
}

func execCall(a *ledger.Admission) { a.Task.Kind = task.KindExec }

func gated(a *ledger.Admission) { a.Gate = &ledger.Gate{Title: "run it", Timeout: time.Hour} }

// say gives the main session a message, and returns the turn that is open after that.
func (w world) say(text string) (turnID string) {
	w.T.Helper()
	item := session.Item{Role: task.RoleUser, Text: text, Urgency: session.AtOnce}
	w.OK(session.Send(w.Ctx, w.Ledger, func(string) int { return 10 }, mainSession, "", item))
	w.OK(session.BeginChatTurn(w.Ctx, w.Ledger, mainSession.Key))
	return w.mustSession(mainSession.Key).Turn.ID
}

func TestStopTurnEndsThatTurnAndItsCommandsAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		key := mainSession.Key
		w.MustAdmit("server", askedBy(key), execCall)
		w.Clock.Advance(time.Second)
		first := w.say("one")
		w.MustAdmit("command", askedBy(key), execCall)
		w.MustAdmit("helper", askedBy(key))
		w.say("two")

		words := Got(session.StopTurn(w.Ctx, w.Ledger, key, first, "Ann")).Must(t)
		Same(t, "the words", words,
			"Stopped the agent's turn. Cancelled 1 command that it had started. 2 tasks go on in the background.")
		Same(t, "what goes on", IDs(Got(session.ActiveTasks(w.Ctx, w.Reader, key)).Must(t)),
			[]task.ID{"helper", "server"})

		w.OK(session.BeginChatTurn(w.Ctx, w.Ledger, key))
		Got(session.StopTurn(w.Ctx, w.Ledger, key, first, "Ann")).Is(t, ledger.ErrConflict)
		Same(t, "the next turn is open", w.mustSession(key).Busy, true)
		var transcript []string
		for _, m := range Got(session.MessagesAfter(w.Ctx, w.Reader, key, 0, 10)).Must(t) {
			transcript = append(transcript, m.Text)
		}
		Same(t, "the transcript", transcript, []string{"one", words, "two"})
	})
}

func TestAConversationsRequestsAreThoseOfAllWorkBelowIt(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustAdmit("other", askedBy("agent:main:other"), gated)
		w.MustAdmit("nobody's", gated)
		w.MustAdmit("own", askedBy(mainSession.Key), gated)
		w.MustAdmit("child", askedBy(mainSession.Key))
		w.MustAdmit("grandchild", Parent("child"))
		w.MustAdmit("below", askedBy("agent:main:subagent:1"), Parent("grandchild"), gated)
		Same(t, "the tasks", IDs(Got(session.AskingTasks(w.Ctx, w.Reader, mainSession.Key)).Must(t)),
			[]task.ID{"own", "below"})
	})
}

func TestAConversationIsKnownByItsFirstMessage(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		firstWords := func() string { return Got(session.FirstWords(w.Ctx, w.Reader, mainSession.Key)).Must(t) }
		Same(t, "with nothing said", firstWords(), "")
		w.OK(session.AddNotice(w.Ctx, w.Ledger, mainSession, task.NoticeCommand, "/status"))
		Same(t, "after a command", firstWords(), "/status")
		w.say("Größe")
		Same(t, "after a message", firstWords(), "Größe")

		w.MustAdmit("helper", spawnedIn(w.mustSession(mainSession.Key)))
		chats, _, err := session.Chats(w.Ctx, w.Reader, ledger.Cursor{}, 10)
		w.OK(err)
		Same(t, "the conversations, of which a sub-agent's session is none", len(chats), 1)
	})
}
