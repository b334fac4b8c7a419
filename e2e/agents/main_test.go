// Package agents_test drives built-in agents through the built binary, against a
// scripted model.
package agents_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

type (
	request = fakemodel.Request
	reply   = fakemodel.Reply
	script  = func(request) reply
	args    = map[string]any
)

var say = fakemodel.Say

// call is a reply that uses a tool, and also adds another use to a reply.
func call(tool string, a args) reply { return also(reply{}, tool, a) }

func also(r reply, tool string, a args) reply {
	data, _ := json.Marshal(a)
	return r.Call(tool, string(data))
}

func spawn(jobs ...string) (r reply) {
	for _, job := range jobs {
		r = also(r, "sessions_spawn", args{"task": job, "label": job})
	}
	return r
}

var yield = call("sessions_yield", args{})

// world is an installation whose main agent has a model.
type world struct {
	*rig.Rig
	model  *fakemodel.Server
	config string
}

// start gives the model a script. settings follow its lines in [agents.main].
func start(t *testing.T, settings string, s script, options ...fakemodel.Option) world {
	t.Parallel()
	return startWith(t, model.OpenAI, settings, s, options...)
}

func startWith(t *testing.T, api model.API, settings string, s script, options ...fakemodel.Option) world {
	w := world{Rig: rig.New(t)}
	w.model, w.config = w.Model(api, s, options...)
	w.Config(w.config + settings)
	return w
}

// byJob gives each conversation its own script, by its first message.
func byJob(scripts map[string]script) script {
	return func(r request) reply {
		first, _, _ := strings.Cut(r.First(), "\n")
		s := scripts[first]
		if s != nil {
			return s(r)
		}
		return say("no script for " + first)
	}
}

// steps gives one reply for each step of a conversation, and then repeats the last.
func steps(replies ...reply) script {
	return func(r request) reply { return replies[min(r.Step(), len(replies)-1)] }
}

// echoResults makes the calls, and answers with what they returned.
func echoResults(calls reply) script {
	return func(r request) reply {
		if len(r.Results()) == 0 {
			return calls
		}
		var texts []string
		for _, result := range r.Results() {
			texts = append(texts, result.Text)
		}
		return say(strings.Join(texts, "\n"))
	}
}

// gate holds replies back until it is opened.
type gate struct {
	opened  chan struct{}
	open    func()
	mu      sync.Mutex
	arrived int
}

func newGate() *gate {
	g := &gate{opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	return g
}

func (g *gate) then(answer reply) script {
	return func(r request) reply {
		g.mu.Lock()
		g.arrived++
		g.mu.Unlock()
		select {
		case <-g.opened:
		case <-r.Context.Done():
		}
		return answer
	}
}

func (g *gate) await(t *testing.T, requests int) {
	t.Helper()
	rig.Eventually(t, "the model has its requests", func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		return g.arrived >= requests
	})
}

// background starts a command, and returns what waits for its result.
func (w world) background(arguments ...string) func() rig.Result {
	done := make(chan rig.Result, 1)
	go func() { done <- w.Try(arguments...) }()
	return func() rig.Result { return <-done }
}

func (w world) labelled(label string) task.Task {
	w.T.Helper()
	return w.Find("there is a task "+label, func(t task.Task) bool { return t.Label == label })
}

// said returns the texts of a session's messages with a role.
func (w world) said(key string, role task.Role) (texts []string) {
	w.T.Helper()
	for _, m := range w.Transcript(key).Messages {
		if m.Role == role && m.Text != "" {
			texts = append(texts, m.Text)
		}
	}
	return texts
}

// untilSaid waits for the agent's message with this text, and for its turn to end.
func (w world) untilSaid(key, text string) {
	w.T.Helper()
	rig.Eventually(w.T, "the agent has said "+text, func() bool {
		return w.Try("sessions", "show", key).Code == 0 && slices.Contains(w.said(key, task.RoleAssistant), text) &&
			!w.Transcript(key).Busy
	})
}

func (w world) workspace(name string) string { return filepath.Join(w.Root, "workspace", name) }

func (w world) write(path, text string) {
	w.T.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		w.T.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		w.T.Fatal(err)
	}
}

func content(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}
