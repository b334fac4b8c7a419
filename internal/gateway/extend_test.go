package gateway_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/gateway"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// pigeon is a chat service of which errand knows nothing but the line in init.
type pigeon struct {
	chat.Service // What this test does not use.
	account      chat.Account
}

var toErrand, fromErrand = make(chan chat.Incoming), make(chan string, 1)

func init() {
	chat.Register(chat.Kind{
		Name:    "pigeon",
		Connect: func(a chat.Account) chat.Service { return pigeon{account: a} },
		Parse:   func(a chat.Address) (chat.Address, error) { return chat.Address{To: strings.ToLower(a.To)}, nil },
	})
}

func (p pigeon) Check(context.Context) (string, error) { return "bird " + p.account.Token, nil }

func (pigeon) Render(markdown string) []chat.Part { return []chat.Part{{Markup: markdown}} }

func (pigeon) Post(_ context.Context, to chat.Address, p chat.Post) (string, error) {
	fromErrand <- "to " + to.To + ": " + p.Markup
	return p.Key, nil
}

func (pigeon) Listen(ctx context.Context, h chat.Handler) error {
	for {
		select {
		case m := <-toErrand:
			if err := h.Message(ctx, m); err != nil {
				return err
			}
		case <-ctx.Done():
			return nil
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// during runs a loop until the test ends.
func during(t *testing.T, run func(context.Context) error) {
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		if err := run(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func TestAChannelTakesOneLineOfWiring(t *testing.T) {
	ctx, root, ready := t.Context(), home.Root(t.TempDir()), make(chan struct{})
	t.Setenv(gateway.EnvListen, "127.0.0.1:0")
	t.Setenv("PIGEON_BOT_TOKEN", "seed")
	must(t, os.WriteFile(root.Config(), []byte("[channels.pigeon]\nallow_from = ['ann']"), 0o600))
	during(t, func(ctx context.Context) error {
		started := sync.OnceFunc(func() { close(ready) })
		defer started()
		return gateway.Run(ctx, gateway.Options{Root: root, Ready: started})
	})
	<-ready
	log, err := os.ReadFile(root.Log()) // A process cannot see its own lock, as gateway.Status would have to.
	token, tokenErr := root.Token()
	must(t, errors.Join(err, tokenErr))
	c := client.New(regexp.MustCompile(`http://\S+`).FindString(string(log)), token)

	checked, err := c.Channels(ctx)
	must(t, err)
	rig.Same(t, "the bot", checked.Accounts[0].Bot, "bird seed")

	work, err := c.Register(ctx, api.Register{
		Common: api.Common{Chat: api.Chat{Channel: "pigeon", To: "Ann"}},
		Text:   "count the grain",
	})
	must(t, err)
	toErrand <- chat.Incoming{
		ID:       "1",
		From:     chat.Address{To: "ann"},
		SenderID: "ann",
		Text:     "/cancel " + string(work.ID),
	}
	rig.Has(t, <-fromErrand, "to ann: ", work.ID.Short())
	_, err = c.End(ctx, string(work.ID), api.End{Status: task.Cancelled})
	must(t, err)
	rig.Has(t, <-fromErrand, "to ann: ", "count the grain", "cancelled")
}

// shouter is a kind of work: it gives its task's text in capitals, and fails at the first try.
type shouter struct{ started sync.Map }

type attempt struct {
	id task.ID
	n  int
}

func (s *shouter) Start(_ context.Context, t task.Task) error {
	s.started.Store(attempt{t.ID, t.Attempt}, true)
	return nil
}

func (s *shouter) Probe(_ context.Context, t task.Task) engine.Report {
	_, started := s.started.Load(attempt{t.ID, t.Attempt})
	switch {
	case !started:
		return engine.Report{State: engine.Unstarted}
	case t.Attempt == 1:
		return engine.Report{State: engine.Ended, Ending: task.Ending{Status: task.Failed, Error: "hoarse"}}
	}
	return engine.Report{
		State:  engine.Ended,
		Ending: task.Ending{Status: task.Succeeded, Summary: strings.ToUpper(t.Text)},
	}
}

func (*shouter) Watch(context.Context, task.Task) <-chan struct{} {
	over := make(chan struct{})
	close(over)
	return over
}

func (*shouter) TakesSlot() bool                                        { return true }
func (*shouter) Cancel(context.Context, task.Task) error                { return nil }
func (*shouter) Answer(context.Context, task.Task, task.Approval) error { return nil }
func (*shouter) KillOrphans(task.Task)                                  {}

func TestARunnerTakesOneLineOfWiring(t *testing.T) {
	ctx := t.Context()
	s, err := gateway.Open(ctx, gateway.Parts{
		Root:   home.Root(t.TempDir()),
		Config: config.Default,
		Log:    slog.New(slog.DiscardHandler),
	})
	must(t, err)
	t.Cleanup(func() { _ = s.Ledger.Close() })
	s.Engine.Runners["shout"] = &shouter{}

	id := uuid.NewString()
	_, err = s.Ledger.Admit(ctx, ledger.Admission{Request: &task.Request{Retries: 1}, Task: task.Task{
		ID: task.ID(id), RunID: id, Runner: "shout", Text: "hello", Runtime: task.CLI, Scope: task.ScopeSystem,
		OwnerKey: api.DefaultOwner, Notify: task.Silent,
	}})
	must(t, err)
	if _, err := s.Ledger.ReportEnd(ctx, task.ID(id), task.Ending{Status: task.Succeeded}); !errors.Is(err,
		ledger.ErrConflict) {
		t.Fatalf("an end reported from outside gave %v", err)
	}
	during(t, s.Engine.Run)
	done, err := s.Wait(ctx, id)
	must(t, err)
	rig.Same(t, "the result", done.Result(), "HELLO")
	rig.Same(t, "attempts", done.Attempt, 2)
}
