// Package chat_test drives the built binary against fakes of Telegram, Slack and
// Discord, with a scripted model.
package chat_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakechat"
	"github.com/errand-run/errand/internal/testkit/fakechat/fakediscord"
	"github.com/errand-run/errand/internal/testkit/fakechat/fakeslack"
	"github.com/errand-run/errand/internal/testkit/fakechat/faketelegram"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestMain(m *testing.M) {
	// These tests spend their time within the services' rate limits, not on a core.
	_ = flag.Set("test.parallel", "6")
	os.Exit(rig.Main(m))
}

type (
	request = fakemodel.Request
	reply   = fakemodel.Reply
	script  = func(request) reply
	args    = map[string]any
	message = fakechat.Message
)

var say = fakemodel.Say

func call(tool string, a args) reply {
	data, _ := json.Marshal(a)
	return fakemodel.Call(tool, string(data))
}

var channels = []string{"telegram", "slack", "discord"}

func newFake(t *testing.T, channel string) (f fakechat.Fake) {
	switch channel {
	case "slack":
		f = fakeslack.New()
	case "discord":
		f = fakediscord.New()
	default:
		f = faketelegram.New()
	}
	t.Cleanup(f.Close)
	return f
}

// person is a user of a service, with their private chat with the bot.
type person struct {
	id string
	dm chat.Address
}

func newPerson(f fakechat.Fake) (p person) {
	p.id, p.dm = f.User()
	return p
}

// account gives a rig a fake's tokens, and returns the section of the config for it.
func account(r *rig.Rig, f fakechat.Fake, name string, allowed ...person) string {
	section, variable := "channels."+f.Channel(), strings.ToUpper(f.Channel()+name)
	if name != "" {
		section += ".accounts." + name
	}
	a := f.Account()
	r.Setenv(variable+"_BOT", a.Token)
	text := fmt.Sprintf("[%s]\nbase_url = %q\ntoken_env = %q\n", section, a.BaseURL, variable+"_BOT")
	if a.AppToken != "" {
		r.Setenv(variable+"_APP", a.AppToken)
		text += fmt.Sprintf("app_token_env = %q\n", variable+"_APP")
	}
	ids := []string{}
	for _, p := range allowed {
		ids = append(ids, p.id)
	}
	list, _ := json.Marshal(ids)
	return text + "allow_from = " + string(list) + "\n"
}

// world is an installation with one bot, which accepts messages from ann and bob.
type world struct {
	*rig.Rig
	fake     fakechat.Fake
	model    *fakemodel.Server
	ann, bob person
	section  string
}

// onEach runs a test on each service.
func onEach(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	for _, channel := range channels {
		t.Run(channel, func(t *testing.T) { test(t, on(t, channel)) })
	}
}

func on(t *testing.T, channel string) *world {
	t.Parallel()
	f := newFake(t, channel) // It outlasts the gateway.
	w := &world{Rig: rig.New(t), fake: f, ann: newPerson(f), bob: newPerson(f)}
	w.section = account(w.Rig, f, "", w.ann, w.bob)
	t.Cleanup(func() {
		if t.Failed() || testing.Verbose() {
			for _, m := range f.Messages() {
				t.Logf("posted in %v: %.400q %s %v, %d edits", m.In, m.Text, m.FileName, m.Buttons, m.Edits)
			}
		}
	})
	return w
}

// start starts the gateway. With a script the agent has a model, and settings follow its
// lines in [agents.main].
func (w *world) start(s script, settings string) {
	w.T.Helper()
	var lines string
	if s != nil {
		w.model, lines = w.Model(model.OpenAI, s)
	}
	w.Config(w.section + lines + settings)
	w.listen()
}

func (w *world) listen() {
	w.T.Helper()
	w.Run("gateway", "start")
	rig.Eventually(w.T, "the bot listens", w.fake.Listening)
}

func (w *world) kill() {
	w.T.Helper()
	w.KillGateway()
	rig.Eventually(w.T, "the service sees the bot go", func() bool { return !w.fake.Listening() })
}

func (w *world) thread() chat.Address { return w.fake.Thread(w.fake.Group()) }

// write has a person write to the bot, which takes a mention outside a private chat.
func (w *world) write(p person, in chat.Address, text string) (redeliver func()) {
	return w.fake.Say(p.id, in, text, in != p.dm)
}

// ask has a person write, and returns the next message there.
func (w *world) ask(p person, in chat.Address, text string) string {
	w.T.Helper()
	n := len(w.in(in))
	w.write(p, in, text)
	return w.await(in, n+1)[n].Text
}

// in returns what the bot has posted in a conversation.
func (w *world) in(a chat.Address) []message { return postedIn(w.fake, a) }

func postedIn(f fakechat.Fake, a chat.Address) []message {
	return slices.DeleteFunc(f.Messages(), func(m message) bool { return m.In != a })
}

// await returns a conversation's messages once there are at least n.
func (w *world) await(a chat.Address, n int) (all []message) {
	w.T.Helper()
	rig.Eventually(w.T, fmt.Sprintf("%v has %d messages", a, n), func() bool { all = w.in(a); return len(all) >= n })
	return all
}

// find returns the first message there that has a text, once there is one.
func (w *world) find(a chat.Address, text string) (found message) {
	w.T.Helper()
	rig.Eventually(w.T, fmt.Sprintf("%v has a message with %q", a, text), func() bool {
		return slices.ContainsFunc(w.in(a), func(m message) bool { found = m; return strings.Contains(m.Text, text) })
	})
	return found
}

// all returns every message that was queued for a conversation so far. A command's answer goes through the same
// outbox, so nothing that was due can come after it.
func (w *world) all(a chat.Address) []message {
	w.T.Helper()
	writer := w.ann
	if a == w.bob.dm {
		writer = w.bob
	}
	mark := fmt.Sprintf("mark-%d", marks.Add(1))
	w.write(writer, a, "/cancel "+mark)
	w.find(a, mark)
	return slices.DeleteFunc(w.in(a), func(m message) bool { return strings.Contains(m.Text, `"mark-`) })
}

var marks atomic.Int64

// texts returns each message's text, or the name of its file.
func texts(messages []message) (all []string) {
	for _, m := range messages {
		all = append(all, cmp.Or(m.FileName, m.Text))
	}
	return all
}

func joined(messages []message) string { return strings.Join(texts(messages), "\n") }

// to returns a command's words, with the flags that name a conversation after its verb.
func (w *world) to(a chat.Address, verb string, rest ...string) []string {
	words := []string{verb, "--channel", w.fake.Channel(), "--to", a.To}
	if a.Thread != "" {
		words = append(words, "--thread-id", a.Thread)
	}
	return append(words, rest...)
}

// acp starts the scriptable coding agent for a conversation.
func (w *world) acp(a chat.Address, steps string, flags ...string) string {
	w.T.Helper()
	return w.Start(w.to(a, "spawn", append(flags, "--acp", "fake", "--label", "job", steps)...)...)
}

func (w *world) delivery(id string, want task.DeliveryStatus) task.Task {
	w.T.Helper()
	return w.Until(id, "its delivery is "+string(want), func(t task.Task) bool { return t.Delivery == want })
}

func (w *world) labelled(label string) string {
	w.T.Helper()
	return string(w.Find("there is a task "+label, func(t task.Task) bool { return t.Label == label }).ID)
}

// idle waits until a session has nothing left to answer.
func (w *world) idle(key string) {
	w.T.Helper()
	rig.Eventually(w.T, key+" is idle", func() bool { s := w.Transcript(key); return !s.Busy && len(s.Queued) == 0 })
}

func (w *world) touch(name string) {
	w.T.Helper()
	if err := os.WriteFile(filepath.Join(w.Dir, name), nil, 0o600); err != nil {
		w.T.Fatal(err)
	}
}

func (w *world) log() string {
	data, _ := os.ReadFile(filepath.Join(w.Root, "gateway.log"))
	return string(data)
}

// gate holds a model's replies back until it is opened.
type gate struct {
	opened  chan struct{}
	open    func()
	arrived atomic.Int64
}

func newGate() *gate {
	g := &gate{opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	return g
}

func (g *gate) then(r request, answer reply) reply {
	g.arrived.Add(1)
	select {
	case <-g.opened:
	case <-r.Context.Done():
	}
	return answer
}

func (g *gate) await(t *testing.T, requests int64) {
	t.Helper()
	rig.Eventually(t, "the model has its requests", func() bool { return g.arrived.Load() >= requests })
}

// delegator hands "do X" to a sub-agent labelled X, which answers once slow is open. onEvent
// answers the news of that.
func delegator(slow *gate, onEvent script) script {
	return func(r request) reply {
		_, job, asked := strings.Cut(r.News(), "do ")
		own, isWorker := strings.CutPrefix(r.First(), "work on ")
		switch {
		case isWorker:
			return slow.then(r, say("result of "+own))
		case len(r.Results()) > 0:
			return say("on it")
		case asked:
			return call("sessions_spawn", args{"task": "work on " + job, "label": job})
		case strings.Contains(r.News(), "[task event]"):
			return onEvent(r)
		}
		return say("heard " + r.News())
	}
}

// retell passes a task's output on.
func retell(r request) reply {
	_, output, _ := strings.Cut(r.News(), "\n> ")
	return say("here is the " + output)
}

func always(answer reply) script { return func(request) reply { return answer } }
