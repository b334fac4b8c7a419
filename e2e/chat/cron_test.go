package chat_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestAnAgentsJobsAnswerWhereTheyWereAskedFor(t *testing.T) {
	w := on(t, "slack")
	w.start(func(r request) reply {
		news := r.News()
		switch {
		case len(r.Results()) > 0:
			return say("It is scheduled.")
		case strings.Contains(news, "water the plants"):
			return say("Time for the plants.")
		case strings.Contains(news, "remind me"):
			return call("cron", args{"action": "add", "at": "1s", "systemEvent": "water the plants"})
		case strings.Contains(news, "count"):
			return call("cron", args{"action": "add", "at": "1s", "command": "echo $((6 * 7)) sheep"})
		}
		return say("Hello.")
	}, "")
	thread := w.thread()
	w.write(w.ann, thread, "remind me")
	w.write(w.bob, w.bob.dm, "count")
	w.find(w.bob.dm, "waiting for approval")
	w.write(w.ann, w.ann.dm, "hi")
	w.find(w.ann.dm, "Hello.")
	w.Run("tasks", "approve",
		string(w.Find("the job's approval is open", func(t task.Task) bool { return t.ApprovalID != "" }).ID))
	w.find(thread, "Time for the plants.")
	w.find(w.bob.dm, "42 sheep")
	got := w.in(w.ann.dm)
	if len(got) != 1 {
		t.Errorf("ann got %+v", got)
	}
}

func TestAJobWithNoDestinationReachesTheOnePersonWhoIsAllowed(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		w.section = account(w.Rig, w.fake, "", w.ann)
		w.start(func(request) reply { return say("Time for the plants.") }, "")
		// This leaves bob's chat as the last that the main session has spoken in.
		w.Run("agent", "-m", "hi", "--channel", w.fake.Channel(), "--to", w.bob.dm.To)
		w.Run("cron", "add", "--at", "1s", "--command", "echo $((6 * 7)) sheep")
		w.Run("cron", "add", "--at", "1s", "--system-event", "water the plants")
		w.find(w.ann.dm, "42 sheep")
		w.find(w.ann.dm, "Time for the plants.")
		rig.Same(t, "bob's messages", len(w.await(w.bob.dm, 1)), 1)
	})
}

func TestAJobNeverGuessesAmongSeveralPeople(t *testing.T) {
	w := on(t, "telegram")
	w.start(func(request) reply { return say("Hello.") }, "")
	w.ask(w.ann, w.ann.dm, "hi")
	added := w.Try("cron", "add", "--name", "j", "--every", "1d", "--command", "echo private")
	rig.Has(t, added.Stderr, "nowhere to send")
	w.Run("cron", "run", "j", "--wait")
	rig.Same(t, "its delivery", w.Tasks()[0].Delivery, task.DeliveryNotApplicable)
	rig.Has(t, w.Try("cron", "edit", "j", "--channel", "telegram").Stderr, "lacks a recipient")
}

func TestAJobUsesNotifyUntilTheOwnerHasWrittenToTheBot(t *testing.T) {
	w := on(t, "telegram")
	group := w.fake.Group()
	w.section = account(w.Rig, w.fake, "", w.ann) + fmt.Sprintf("[notify]\nchannel = 'telegram'\nto = %q\n", group.To)
	w.start(func(request) reply { return say("Hello.") }, "")
	w.Run("cron", "add", "--name", "j", "--every", "1d", "--command", "echo sheep")
	w.Run("cron", "run", "j")
	w.find(group, "sheep")
	w.ask(w.ann, w.ann.dm, "hi")
	w.Run("cron", "run", "j")
	w.find(w.ann.dm, "sheep")
}

func TestAFlowAsksAndReportsInItsChat(t *testing.T) {
	w := on(t, "telegram")
	w.start(nil, "")
	const file = "goal = 'Ship'\n[[step]]\nid = 'a'\nrun = 'true'\n[[step]]\nid = 'ok'\nneeds = ['a']\n" +
		"approve = 'Push it?'\n"
	if err := os.WriteFile(filepath.Join(w.Dir, "f.toml"), []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	w.Run("tasks", "flow", "run", "f.toml", "--channel", "telegram", "--to", w.ann.dm.To)
	w.fake.Press(w.ann.id, w.find(w.ann.dm, "Push it?"), "Approve")
	w.find(w.ann.dm, "2 steps: 2 succeeded")
}
