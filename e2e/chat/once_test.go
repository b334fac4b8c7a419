package chat_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/fakechat/fakeslack"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// asksTwice is a script for the coding agent, which makes its second request when the first is answered.
const asksTwice = "ask first\nask second"

func (w *world) untilAsks(id, what string) task.Task {
	w.T.Helper()
	return w.Until(id, "it asks for "+what, func(t task.Task) bool { return strings.Contains(t.WaitingFor, what) })
}

func TestChatAnswersTheRequestThatItNames(t *testing.T) {
	w := on(t, "telegram")
	w.start(nil, "")
	id := w.acp(w.ann.dm, asksTwice)
	first := id[:8] + " " + w.untilAsks(id, "first").ApprovalID
	w.find(w.ann.dm, "/approve "+first+" or /deny "+first)
	w.write(w.ann, w.ann.dm, "/approve "+first)
	second := id[:8] + " " + w.untilAsks(id, "second").ApprovalID

	w.write(w.ann, w.ann.dm, "/approve "+first)
	w.find(w.ann.dm, "already approved")
	w.write(w.ann, w.ann.dm, "/deny "+second)
	w.Wait(id)
	rig.Has(t, w.Run("tasks", "logs", id), "allowed", "denied")
}

func TestACommandThatIsSentAgainDoesNothingMore(t *testing.T) {
	w := on(t, "telegram")
	w.start(nil, "")
	const session = "agent:main:main"
	send := func(messageID, text string) (string, error) {
		said, err := w.Client().Say(t.Context(), session, api.Say{MessageID: messageID, Text: text})
		return said.Reply, err
	}
	// twice returns a function that sends the same message again, and expects the same answer.
	twice := func(messageID, text string) (again func()) {
		reply, err := send(messageID, text)
		return func() {
			t.Helper()
			replyAgain, errAgain := send(messageID, text)
			rig.Same(t, "the reply to "+text, replyAgain, reply)
			rig.Same(t, "whether it is refused", errAgain != nil, err != nil)
		}
	}
	stopAgain := twice("stop", "/stop")
	id := w.Start("spawn", "--acp", "fake", "--session-key", session, "--notify", "silent",
		"sh until [ -e go ]; do sleep 0.05; done\n"+asksTwice)
	tooEarlyAgain := twice("early", "/approve "+id)
	w.touch("go")
	w.untilAsks(id, "first")
	approveAgain := twice("approve", "/approve "+id)
	w.untilAsks(id, "second")

	w.kill()
	w.listen()
	stopAgain()
	tooEarlyAgain()
	approveAgain()
	if _, err := send("deny", "/deny "+id); err != nil {
		t.Fatal(err)
	}
	w.Wait(id)
	rig.Has(t, w.Run("tasks", "logs", id), "allowed", "denied")

	other, err := w.Client().Say(t.Context(), "agent:main:other", api.Say{MessageID: "stop", Text: "/help"})
	if err != nil {
		t.Fatal(err)
	}
	rig.Has(t, other.Reply, "/help: this list")
}

func TestWhatSlackGaveUpOnArrivesOnceAndInOrder(t *testing.T) {
	w := on(t, "slack")
	w.start(nil, "")
	w.ask(w.ann, w.ann.dm, "/cancel before")
	w.kill()
	for _, word := range []string{"one", "two", "three"} {
		w.write(w.ann, w.ann.dm, "/cancel "+word)
	}
	w.write(w.bob, w.bob.dm, "/cancel first-ever")
	w.fake.(*fakeslack.Fake).GiveUp()
	w.listen()
	w.find(w.bob.dm, "first-ever")
	w.kill()
	w.listen()

	var heard []string
	for _, m := range w.all(w.ann.dm) {
		heard = append(heard, strings.Split(m.Text, `"`)[1])
	}
	// A kill can repeat a reply that was on its way, right behind itself.
	rig.Same(t, "the answers", slices.Compact(heard), []string{"before", "one", "two", "three"})
}

func TestARefusedReplyShowsInTheAudit(t *testing.T) {
	w := on(t, "telegram")
	slow := newGate()
	w.start(func(r request) reply { return slow.then(r, say("too late")) }, "")
	w.write(w.ann, w.ann.dm, "hello")
	slow.await(t, 1)
	w.fake.Remove(w.ann.dm)
	slow.open()
	var report string
	rig.Eventually(t, "the audit has a finding", func() bool {
		report = w.Try("tasks", "audit").Stdout
		return strings.Contains(report, "delivery_failed")
	})
	rig.Has(t, report, "messages to telegram", w.ann.dm.To, "blocked")
}

func TestALongRequestArrivesWholeBeforeItsButtons(t *testing.T) {
	w := on(t, "telegram")
	w.start(nil, "")
	w.acp(w.ann.dm, "ask "+strings.Repeat("echo a line of the script; ", 2000)+"rm -r last-line")
	w.find(w.ann.dm, "Read the attached request first")

	arrived := false
	for _, m := range w.all(w.ann.dm) {
		arrived = arrived || m.FileName == "request.txt" && strings.Contains(string(m.File), "rm -r last-line")
		if len(m.Buttons) > 0 {
			rig.Same(t, "the last line came before the buttons", arrived, true)
			return
		}
	}
	t.Error("no message has buttons")
}

func TestARestoreReadsNoAnsweredMessageAgain(t *testing.T) {
	for _, service := range []string{"slack", "discord"} {
		t.Run(service, func(t *testing.T) {
			w := on(t, service)
			w.start(nil, "")
			w.ask(w.ann, w.ann.dm, "/cancel before")
			w.Run("backup", "copy.sqlite")
			w.ask(w.ann, w.ann.dm, "/cancel later")
			w.kill()
			w.Run("restore", "copy.sqlite")
			w.listen()
			w.ask(w.ann, w.ann.dm, "/cancel last")
			answers := 0
			for _, m := range w.all(w.ann.dm) {
				answers += strings.Count(m.Text, `"later"`)
			}
			rig.Same(t, "answers to the later message", answers, 1)
		})
	}
}
