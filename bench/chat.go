package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/fakechat"
	"github.com/errand-run/errand/internal/testkit/fakechat/fakediscord"
	"github.com/errand-run/errand/internal/testkit/fakechat/fakeslack"
	"github.com/errand-run/errand/internal/testkit/fakechat/faketelegram"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

func init() { register("chat", (*bench).chat) }

func (b *bench) chat(ctx context.Context) (err error) {
	for _, f := range []fakechat.Fake{faketelegram.New(), fakeslack.New(), fakediscord.New()} {
		if err == nil {
			err = b.notices(ctx, f)
		}
		f.Close()
	}
	return err
}

// notices times the way from a command's end, as its shim saw it, to the service. The
// ledger rounds that end down, which adds half a millisecond.
func (b *bench) notices(ctx context.Context, f fakechat.Fake) error {
	arrived := make(chan time.Time, 1)
	f.Trouble(func(fakechat.Try) (none fakechat.Fault) {
		arrived <- time.Now()
		return none
	})
	g, err := b.serve(ctx,
		fmt.Sprintf("[channels.%s]\nbase_url = %q\ntoken_env = \"BOT_TOKEN\"\n", f.Channel(), f.Account().BaseURL))
	if err != nil {
		return err
	}
	defer g.stopGateway(ctx)
	if err := os.WriteFile(filepath.Join(proc.Getenv(g.env, "ERRAND_STATE_DIR"), "errand.env"),
		[]byte("BOT_TOKEN="+f.Account().Token), 0o600); err != nil {
		return err
	}
	times, err := repeat(100, func() (time.Duration, error) {
		// A pause and a new chat each time keep the service's rate limits out of the figure.
		time.Sleep(40 * time.Millisecond)
		_, to := f.User()
		t, err := g.Submit(ctx, api.Submit{
			Common:  api.Common{Chat: api.Chat{Channel: f.Channel(), To: to.To}},
			Request: task.Request{Command: []task.OSString{"true"}},
		})
		if err != nil {
			return 0, err
		}
		select {
		case at := <-arrived:
			t, err = g.Task(ctx, string(t.ID))
			return at.Sub(t.EndedAt.Time()), err
		case <-time.After(time.Minute):
			return 0, errors.New("no message reached the fake of " + f.Channel())
		}
	})
	if err == nil {
		b.within("a task's end to the request reaching "+f.Channel(), times, 20*time.Millisecond)
	}
	return err
}
