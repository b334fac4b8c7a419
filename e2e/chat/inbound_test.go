package chat_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func echo(r request) reply {
	news := r.News()
	return say(fmt.Sprintf("%d: %s", r.Step(), news[strings.LastIndex(news, " ")+1:]))
}

func TestARequestInAThreadIsAnsweredThereAfterAKill(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		slow := newGate()
		w.start(delegator(slow, retell), "")
		thread := w.thread()
		again := w.write(w.ann, thread, "do research")
		w.find(thread, "on it")
		slow.await(t, 1)
		rig.Has(t, w.ask(w.ann, w.ann.dm, "something else"), "heard something else")
		w.all(w.ann.dm) // The kill is not to fall between a send and its record.
		w.all(thread)
		w.kill()
		slow.open()
		w.listen()
		again()
		child := w.delivery(w.labelled("research"), task.Delivered)
		rig.Same(t, "the child", child.Status, task.Succeeded)
		rig.Same(t, "the thread", texts(w.all(thread)), []string{"on it", "here is the result of research"})
		rig.Same(t, "the private chat", texts(w.all(w.ann.dm)), []string{"heard something else"})
		rig.Same(t, "messages elsewhere", len(w.fake.Messages())-len(w.in(thread))-len(w.in(w.ann.dm)), 0)
		rig.Same(t, "tasks", len(w.Tasks()), 1)
	})
}

func TestOnlyAllowedSendersWhoAddressTheBotAreAnswered(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		w.start(echo, "")
		stranger, thread := newPerson(w.fake), w.thread()
		w.write(stranger, stranger.dm, "hello")
		w.write(stranger, thread, "/help")
		w.fake.Say(w.ann.id, thread, "chatter", false)
		rig.Same(t, "the answer", w.ask(w.ann, thread, "question"), "0: question")
		rig.Same(t, "messages", len(w.fake.Messages()), 1)
		rig.Same(t, "requests to the model", len(w.model.Requests()), 1)
		rig.Has(t, w.log(), "allow_from under [channels."+w.fake.Channel()+"]")
		rig.Same(t, "lines about the stranger", strings.Count(w.log(), " id="+stranger.id+" "), 1)

		_, lines := w.Model("openai", echo)
		w.Config(account(w.Rig, w.fake, "", stranger) + lines)
		rig.Has(t, w.Run("channels", "status"), "hears "+stranger.id)
		w.write(w.ann, w.ann.dm, "no longer heard")
		rig.Same(t, "the answer once they are allowed", w.ask(stranger, stranger.dm, "again"), "0: again")
		rig.Same(t, "messages", len(w.fake.Messages()), 2)
	})
}

func TestEachConversationHasItsOwnSession(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		w.start(echo, "")
		group := w.fake.Group()
		first, second := w.fake.Thread(group), w.fake.Thread(group)
		redeliver := w.write(w.ann, w.ann.dm, "a")
		redeliver()
		w.await(w.ann.dm, 1)
		rig.Same(t, "answers", []string{
			w.ask(w.bob, w.bob.dm, "b"), w.ask(w.ann, first, "c"), w.ask(w.ann, second, "d"), w.ask(w.bob, first, "e"),
			w.ask(w.ann, w.ann.dm, "f"),
		}, []string{"0: b", "0: c", "0: d", "1: e", "1: f"})
		rig.Same(t, "sessions", len(rig.Decode[api.SessionPage](t, w.Run("sessions", "list", "--json")).Sessions), 4)
		rig.Same(t, "tasks", len(w.Tasks()), 0)
	})
}

func TestAMessageThatWasTakenInSurvivesAKill(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		slow := newGate()
		w.start(func(r request) reply { return slow.then(r, echo(r)) }, "")
		w.write(w.ann, w.ann.dm, "first")
		slow.await(t, 1)
		w.write(w.ann, w.ann.dm, "second")
		w.all(w.ann.dm)
		w.kill()
		slow.open()
		w.listen()
		w.find(w.ann.dm, "second")
		rig.Same(t, "the answers", texts(w.all(w.ann.dm)), []string{"0: first", "1: second"})
	})
}

func TestTwoUsersNeverSeeEachOther(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		slow := newGate()
		w.start(delegator(slow, retell), "")
		w.write(w.ann, w.ann.dm, "do apples")
		w.write(w.bob, w.bob.dm, "do pears")
		slow.await(t, 2)
		w.await(w.ann.dm, 1)
		w.await(w.bob.dm, 1)
		apples, pears := w.Show(w.labelled("apples")), w.Show(w.labelled("pears"))
		rig.Has(t, w.ask(w.ann, w.ann.dm, "/tasks"), "apples")
		rig.Has(t, w.ask(w.bob, w.bob.dm, "/status"), "pears")
		for _, lookup := range []string{apples.ID.Short(), apples.RequesterSessionKey} {
			rig.Has(t, w.ask(w.bob, w.bob.dm, "/cancel "+lookup), "has no task")
		}
		rig.Same(t, "a third conversation", w.ask(w.bob, w.thread(), "/tasks"),
			"This conversation has no tasks. Agent main: 2 active · 2 total")
		slow.open()
		w.find(w.ann.dm, "result of apples")
		w.find(w.bob.dm, "result of pears")
		rig.Has(t, w.ask(w.ann, w.ann.dm, "/tasks"), "succeeded")
		rig.Lacks(t, joined(w.in(w.ann.dm)), "pears", pears.ID.Short())
		rig.Lacks(t, joined(w.in(w.bob.dm)), "apples")
		for _, r := range w.model.Requests() {
			seen := fmt.Sprint(r.System, r.Messages)
			if strings.Contains(seen, "apples") && strings.Contains(seen, "pears") {
				t.Errorf("one request to the model has both users' words: %s", seen)
			}
		}
	})
}

func TestCommandsAreAnsweredWhileATurnRuns(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		never := newGate()
		w.start(func(r request) reply {
			if r.First() == "go" && r.Step() == 0 {
				return fakemodel.Call("sessions_spawn", `{"task":"one","label":"one"}`).Call("sessions_spawn",
					`{"task":"two","label":"two"}`)
			}
			return never.then(r, say("too late"))
		}, "")
		dm := w.ann.dm
		w.write(w.ann, dm, "go")
		never.await(t, 3)
		one, two := w.labelled("one"), w.labelled("two")
		rig.Has(t, w.ask(w.ann, dm, "/help"), "/tasks: ", "\n/status: ", "\n/stop: ", "\n/cancel ID: ")
		rig.Has(t, w.ask(w.ann, dm, "/tasks"), "2 active", one[:8]+" · one · subagent · running for ")
		rig.Has(t, w.ask(w.ann, dm, "/status"), "working on a reply", two[:8])
		w.write(w.ann, dm, "/cancel "+one[:8])
		w.find(dm, "Cancelling task "+one[:8])
		rig.Has(t, w.find(dm, "Task "+one[:8]).Text, "cancelled")
		rig.Same(t, "/stop", w.ask(w.ann, dm, "/stop"), "Stopped the agent's turn. Cancelled 1 task.")
		rig.Same(t, "the other task", w.Wait(two).Status, task.Cancelled)
		rig.Same(t, "/stop again", w.ask(w.ann, dm, "/stop"), "Nothing was running.")
		rig.Same(t, "requests to the model, and tasks", []int{len(w.model.Requests()), len(w.Tasks())}, []int{4, 2})
	})
}

// errandChat pipes lines to errand chat.
func (w *world) errandChat(lines ...string) string {
	w.T.Helper()
	cmd := w.Command("chat")
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n"))
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.T.Fatalf("errand chat: %v\n%s", err, out)
	}
	return string(out)
}

func TestCommandsNeedNoModel(t *testing.T) {
	w := on(t, "telegram")
	w.start(nil, "")
	rig.Has(t, w.ask(w.ann, w.ann.dm, "hello"), "model", "errand.toml")
	rig.Has(t, w.ask(w.ann, w.ann.dm, "/start"), "/tasks")
	rig.Has(t, w.ask(w.ann, w.ann.dm, "/cancel"), "Give one task's id")
	id := w.Start("run", "--session-key", "main", "--notify", "silent", "--", "sleep", "600")
	rig.Has(t, w.errandChat("/help", "/tasks", "/status", "/cancel "+id[:8], "/stop"), "/cancel ID", "1 active",
		"is idle", "Cancelling task "+id[:8])
	rig.Same(t, "the task", w.Wait(id).Status, task.Cancelled)
}

func TestATaskThatReportsToAPersonCanBeCancelledFromTheirChat(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		w.start(nil, "")
		to := w.ann.id
		if w.fake.Channel() == "discord" {
			to = "user:" + to
		}
		id := w.Start("run", "--channel", w.fake.Channel(), "--to", to, "--", "sleep", "600")
		rig.Has(t, w.ask(w.bob, w.bob.dm, "/cancel "+id[:8]), "has no task")
		rig.Has(t, w.ask(w.ann, w.thread(), "/cancel "+id[:8]), "has no task")
		answer := w.ask(w.ann, w.ann.dm, "/cancel "+id[:8])
		if strings.Contains(answer, "has no task") {
			t.Fatal(answer)
		}
		rig.Has(t, w.find(w.ann.dm, "Task "+id[:8]).Text, "cancelled")
	})
}

func TestWhatIsWrittenOnDiscordWhileTheGatewayIsDownIsAnsweredOnce(t *testing.T) {
	w := on(t, "discord")
	w.write(w.ann, w.ann.dm, "before errand had the account")
	w.start(echo, "")
	thread, gone, stranger := w.thread(), w.thread(), newPerson(w.fake)
	for _, place := range []chat.Address{gone, thread, w.ann.dm} {
		w.ask(w.ann, place, "first")
	}
	w.all(w.ann.dm) // The kill is not to fall between a send and its record.
	w.kill()

	w.fake.Remove(gone)
	w.write(w.bob, w.bob.dm, "newcomer")
	w.write(w.ann, thread, "second")
	w.write(stranger, thread, "intruder")
	for range 120 { // More than a page.
		w.fake.Say(w.ann.id, thread, "chatter", false)
	}
	w.write(w.ann, w.ann.dm, "/stop")
	w.listen()
	w.find(thread, "second")
	w.find(w.bob.dm, "newcomer")
	w.all(w.ann.dm)
	w.kill()
	w.listen()

	rig.Same(t, "the thread", texts(w.all(thread)), []string{"0: first", "1: second"})
	rig.Same(t, "ann's chat", texts(w.all(w.ann.dm)), []string{"0: first", "Nothing was running."})
	rig.Same(t, "bob's chat", texts(w.all(w.bob.dm)), []string{"0: newcomer"})
	rig.Lacks(t, w.log(), "cannot read")
}
