package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/task"
)

func init() { register("subagents", (*bench).subagents) }

// served is a running gateway.
type served struct {
	program
	*client.Client
	pid int
}

// serve starts a gateway on an empty state root with a config.
func (b *bench) serve(ctx context.Context, config string) (g served, err error) {
	p, root, err := b.newErrand()
	if err == nil {
		err = os.WriteFile(filepath.Join(root, "errand.toml"), []byte(config), 0o600)
	}
	if err != nil {
		return g, err
	}
	started, err := runJSON[api.Gateway](ctx, p, "gateway", "start", "--json")
	if err != nil {
		return g, err
	}
	token, err := os.ReadFile(filepath.Join(root, "gateway.token"))
	connections := client.WithHTTPClient(&http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}})
	return served{p, client.New(started.URL, string(token), connections), started.PID}, err
}

func (b *bench) serveWithModel(ctx context.Context, server *fakemodel.Server, slots int) (served, error) {
	return b.serve(ctx, modelConfig(server.URL(model.OpenAI), slots))
}

func modelConfig(url string, slots int) string {
	return fmt.Sprintf(
		"[gateway]\nmax_running = %d\n[providers.fake]\nbase_url = %q\n[agents.main]\nmodel = \"fake/%s\"\n", slots,
		url, fakemodel.Model)
}

// subagent runs one from its submission to the news of its end.
func (g served) subagent(ctx context.Context) error {
	t, err := g.Submit(ctx, api.Submit{Request: task.Request{Prompt: "Say done."}})
	if err == nil {
		t, err = g.Wait(ctx, string(t.ID))
	}
	if err == nil && t.Result() != "done" {
		err = fmt.Errorf("a sub-agent ended %s: %s", t.Status, t.Error)
	}
	return err
}

// sideBySide calls do n times, so many at once.
func sideBySide(n, atOnce int, do func() error) error {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for range n {
		group.Go(do)
	}
	return group.Wait()
}

func (b *bench) subagents(ctx context.Context) error {
	instant := fakemodel.New(func(fakemodel.Request) fakemodel.Reply { return fakemodel.Say("done") },
		fakemodel.WithKey(""), fakemodel.Unrecorded())
	defer instant.Close()
	g, err := b.serveWithModel(ctx, instant, 8)
	if err != nil {
		return err
	}
	defer g.stopGateway(ctx)
	times, err := repeat(300, func() (time.Duration, error) {
		start := time.Now()
		err := g.subagent(ctx)
		return time.Since(start), err
	})
	if err != nil {
		return err
	}
	b.within("a sub-agent with an instant model, submission to result", times, 10*time.Millisecond)

	const runs = 3000
	start := time.Now()
	if err := sideBySide(runs, 8, func() error { return g.subagent(ctx) }); err != nil {
		return err
	}
	rate := runs / time.Since(start).Seconds()
	b.judge("sub-agents with an instant model, 8 at a time", fmt.Sprintf("%.0f a second", rate), "500 a second",
		rate >= 500)
	return b.waitingAgents(ctx)
}

func (b *bench) waitingAgents(ctx context.Context) error {
	const crowd = 1000
	var arrived atomic.Int64
	allThere := make(chan struct{})
	slow := fakemodel.New(func(fakemodel.Request) fakemodel.Reply {
		if arrived.Add(1) == crowd {
			close(allThere)
		}
		return fakemodel.Hang()
	}, fakemodel.WithKey(""), fakemodel.Unrecorded())
	defer slow.Close()
	g, err := b.serveWithModel(ctx, slow, crowd)
	if err != nil {
		return err
	}
	defer g.stopGateway(ctx)
	err = sideBySide(crowd, 8, func() error {
		_, err := g.Submit(ctx, api.Submit{Request: task.Request{Prompt: "Take your time."}})
		return err
	})
	if err != nil {
		return err
	}
	select {
	case <-allThere:
	case <-time.After(time.Minute):
		return fmt.Errorf("only %d of %d sub-agents reached the model", arrived.Load(), crowd)
	}
	peak, err := memory(g.pid, "VmHWM")
	b.judge("peak memory, 1,000 sub-agents waiting on a slow model", megabytes(peak), "under 200 MB", peak < 200e6)
	return err
}
