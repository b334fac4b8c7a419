package chat_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/fakechat"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestFromNothingToAFirstNotification(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		channel, a := w.fake.Channel(), w.fake.Account()
		variable := strings.ToUpper(channel) + "_BOT_TOKEN"
		refused := func(parts []string, arguments ...string) {
			t.Helper()
			result := w.Try(arguments...)
			rig.Same(t, fmt.Sprint("whether ", arguments, " fails"), result.Code != 0, true)
			rig.Has(t, result.Stdout+result.Stderr, parts...)
		}
		rig.Has(t, w.Run("channels", "status"), "No channel is set up")
		refused([]string{"[channels." + channel + "]", variable}, w.to(w.ann.dm, "run", "--", "true")...)
		section := fmt.Sprintf("[channels.%s]\nbase_url = %q\n", channel, a.BaseURL)
		w.Config(section)
		refused([]string{"has no token", variable}, "channels", "status")
		refused([]string{variable}, w.to(w.ann.dm, "run", "--", "true")...)
		w.Setenv(variable, a.Token+"x")
		refused([]string{channel + " (default)  error"}, "channels", "status")
		w.Setenv(variable, a.Token)
		if channel == "slack" {
			rig.Has(t, w.Run("channels", "status"), "can only send", "app-level token")
			w.Setenv("SLACK_APP_TOKEN", a.AppToken)
		}
		rig.Has(t, w.Run("channels", "status"), channel+" (default)  ok  signed in as ", "allow_from is empty")
		rig.Eventually(t, "the bot listens, with no restart", w.fake.Listening)

		refused([]string{"--channel"}, "channels", "test")
		refused([]string{"--to"}, "run", "--channel", channel, "--", "true")
		refused([]string{"--channel"}, "run", "--to", w.ann.dm.To, "--", "true")
		refused([]string{"the team"}, "run", "--channel", channel, "--to", "the team", "--", "true")
		refused([]string{"the team"}, "cron", "add", "--every", "1d", "--command", "true", "--channel", channel, "--to",
			"the team")
		refused([]string{"no account", "default"}, w.to(w.ann.dm, "run", "--account", "other", "--", "true")...)
		refused([]string{"not sent"}, "channels", "test", "--channel", channel, "--to", w.fake.Missing().To)
		rig.Same(t, "tasks", len(w.Tasks()), 0)

		thread := w.thread()
		w.Config(section + fmt.Sprintf("[notify]\nchannel = %q\nto = %q\nthread_id = %q\n", channel, thread.To,
			thread.Thread))
		rig.Has(t, w.Run("channels", "test"), "Sent to "+channel+" "+thread.To)
		w.delivery(w.Start("run", "--", "echo", "hello"), task.Delivered)
		rig.Same(t, "the thread", shapes(w.in(thread)), []string{
			"This is a test message from errand.", "Task  (echo hello) succeeded: exit 0: hello",
		})
	})
}

func TestEachAccountKeepsItsOwnConversations(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		// The two fakes give out the same ids, as two bots see the same person.
		other := newFake(t, w.fake.Channel())
		ann := newPerson(other)
		newPerson(other)
		rig.Same(t, "ann's id", ann.id, w.ann.id)
		first := w.section
		w.section += account(w.Rig, other, "work", ann)
		slow := newGate()
		w.start(delegator(slow, retell), "")
		rig.Eventually(t, "the other bot listens", other.Listening)
		rig.Same(t, "accounts", len(rig.Decode[api.Channels](t, w.Run("channels", "status", "--json")).Accounts), 2)
		w.write(w.ann, w.ann.dm, "do home")
		other.Say(ann.id, ann.dm, "do office", false)
		slow.await(t, 2)
		w.find(w.ann.dm, "on it")
		rig.Eventually(t, "the other bot answers", func() bool { return len(other.Messages()) == 1 })
		w.Run("gateway", "restart")
		slow.open()
		w.delivery(w.labelled("home"), task.Delivered)
		w.delivery(w.labelled("office"), task.Delivered)
		rig.Same(t, "the first bot", shapes(w.fake.Messages()), []string{
			"on it", "Task  (home) succeeded\n\nresult of home",
		})
		rig.Same(t, "the other bot", shapes(other.Messages()), []string{
			"on it", "Task  (office) succeeded\n\nresult of office",
		})

		id := w.acp(ann.dm, "await go\nsay done", "--account", "Work")
		w.Config(first)
		w.Run("channels", "status")
		w.touch("go")
		rig.Has(t, w.delivery(id, task.DeliveryFailed).DeliveryError, "no longer has")
		rig.Same(t, "what the first bot has posted", len(w.fake.Messages()), 2)
	})
}

func TestNoTokenIsWrittenAnywhere(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		a := w.fake.Account()
		tokens := strings.Fields(a.Token[strings.LastIndex(a.Token, ":")+1:] + " " + a.AppToken)
		w.start(echo, "")
		w.ask(w.ann, w.ann.dm, "my token is "+a.Token)
		w.ask(w.ann, w.ann.dm, "/acp spawn fake")
		w.ask(w.ann, w.ann.dm, "sh env\nsay done")
		teller := w.Start(w.to(w.ann.dm, "run", "--", "grep", "_BOT=", filepath.Join(w.Root, "errand.env"))...)
		w.delivery(teller, task.Delivered)
		ownOutput := string(w.RunDir(teller, 1)) // What work prints is kept as it is.

		var printed strings.Builder
		try := func(arguments ...string) { fmt.Fprintln(&printed, w.Try(arguments...)) }
		test := append([]string{"channels"}, w.to(w.bob.dm, "test")...)
		fail := func() {
			try(test...)
			id := w.report(w.bob, "result")
			w.Until(id, "its delivery has an error", func(t task.Task) bool { return t.DeliveryError != "" })
			try("tasks", "show", id)
			try("tasks", "dismiss", id)
		}
		for _, kind := range []fakechat.FaultKind{fakechat.Refuse, fakechat.ServerError, fakechat.DropBefore} {
			w.fake.Trouble(func(fakechat.Try) fakechat.Fault { return fakechat.Fault{Kind: kind} })
			fail()
		}
		w.fake.Close()
		fail()
		try("channels", "status")
		try("doctor")
		try("tasks", "audit")
		rig.Has(t, printed.String(), "refused")
		rig.Lacks(t, printed.String()+joined(w.fake.Messages())+fmt.Sprint(w.model.Requests()[0].Messages), tokens...)

		w.KillGateway()
		err := filepath.WalkDir(w.Root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && entry.Name() != "errand.env" &&
				filepath.Dir(path) != ownOutput {
				data, _ := os.ReadFile(path)
				for _, token := range tokens {
					rig.Same(t, "whether "+path+" has a token", strings.Contains(string(data), token), false)
				}
			}
			return nil
		})
		rig.Same(t, "the walk", err, nil)
	})
}
