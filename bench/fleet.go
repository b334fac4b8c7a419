package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/gateway/hooks"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/testkit/pgserver"
	"github.com/errand-run/errand/task"
)

func init() { register("fleet", (*bench).fleet) }

func (b *bench) fleet(ctx context.Context) error {
	server, err := pgserver.New()
	if err != nil {
		return err
	}
	defer server.Remove()
	db, err := sqldb.Dial(server.URL)
	if err != nil {
		return err
	}
	defer db.Close()
	for i, part := range []func(context.Context, string) error{b.fleetLifecycles, b.fleetCommands, b.fleetScaling} {
		if _, err := db.ExecContext(ctx, fmt.Sprintf(`CREATE SCHEMA part%d`, i)); err != nil {
			return err
		}
		if err := part(ctx, fmt.Sprintf("%s?search_path=part%d", server.URL, i)); err != nil {
			return err
		}
	}
	return nil
}

// instant is work that has ended as soon as it is claimed, so that only the ledger and River count.
type instant struct{}

func (instant) Probe(context.Context, task.Task) engine.Report {
	return engine.Report{State: engine.Ended, Ending: task.Ending{Status: task.Succeeded}}
}

func (instant) Watch(context.Context, task.Task) <-chan struct{} { return nil }

// fleetLifecycles runs the lease, River and the engine of two nodes in this process.
func (b *bench) fleetLifecycles(ctx context.Context, url string) error {
	const callers = 32
	total := int64(5000 * *scale)
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithTimeout(ctx, timeout)
	defer stop()
	var ended, byFirst atomic.Int64
	settings := config.Default()
	settings.Gateway.MaxRunning = callers
	var nodes [2]*fleet.Node
	for i := range nodes {
		_, dir, err := b.newErrand()
		if err != nil {
			return err
		}
		root, current := home.Root(dir), func() *config.Config { return settings }
		if err := root.Create(); err != nil {
			return err
		}
		if _, err := root.EnsureCredentials(); err != nil {
			return err
		}
		log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
		n, err := fleet.Open(ctx, fleet.Options{Root: root, URL: url, Config: current, Log: log, Ledger: ledger.Options{
			Hooks:     hooks.All(hooks.Settings{}),
			Retention: settings.Retention,
			Ended: func(task.Task) {
				byFirst.Add(int64(1 - i))
				if ended.Add(1) == total {
					stop()
				}
			},
		}})
		if err == nil {
			err = n.Join(ctx, "bench")
		}
		if err != nil {
			return err
		}
		nodes[i] = n
		e := engine.New(engine.Options{
			Ledger: n.Ledger, Queue: n, Files: &process.Store{Runs: root.Runs(), Ledger: n.Ledger}, Config: current,
			Log:     log,
			Runners: map[task.Runner]engine.Runner{"instant": instant{}},
		})
		running.Go(func() {
			defer func() { _ = n.Close() }()
			var loops sync.WaitGroup
			loops.Go(func() { _ = n.Run(ctx, func(context.Context) error { return nil }) })
			_ = e.Run(ctx) // If it fails, the count falls short.
			loops.Wait()
		})
	}
	var turn atomic.Int64
	start := time.Now()
	err := sideBySide(int(total), callers, func() error {
		id := uuid.NewString()
		_, err := nodes[turn.Add(1)%2].Admit(ctx, ledger.Admission{Request: &task.Request{}, Task: task.Task{
			ID: task.ID(id), RunID: id, Runtime: task.CLI, Runner: "instant", OwnerKey: "local",
			Scope: task.ScopeSystem, Text: "nothing", Notify: task.Silent,
		}})
		return err
	})
	if err != nil {
		return err
	}
	<-ctx.Done()
	if ended.Load() != total {
		return fmt.Errorf("only %d of %d tasks ended", ended.Load(), total)
	}
	rate := float64(total) / time.Since(start).Seconds()
	b.judge(fmt.Sprintf("%s task lifecycles through River and the ledger, over two nodes (%d%% on the first)",
		count(int(total)), 100*byFirst.Load()/total),
		perSecond(rate), perSecond(300), rate >= 300)
	return nil
}

// joinFleet starts gateways, and returns what stops them.
func (b *bench) joinFleet(ctx context.Context, url string, n, slots int) (nodes []served, stop func(), err error) {
	stop = func() {
		for _, g := range nodes {
			g.stopGateway(ctx)
		}
	}
	for range n {
		g, err := b.serve(ctx, fmt.Sprintf("[gateway]\ndatabase = %q\nmax_running = %d\n", url, slots))
		if err != nil {
			stop()
			return nil, nil, err
		}
		nodes = append(nodes, g)
	}
	return nodes, stop, nil
}

// runCommand runs one from its submission to the news of its end.
func (g served) runCommand(ctx context.Context, argv ...string) (task.Task, error) {
	t, err := g.Submit(ctx, api.Submit{Request: task.Request{Command: task.OSStrings(argv)}})
	if err == nil {
		t, err = g.Wait(ctx, string(t.ID))
	}
	if err == nil && t.Status != task.Succeeded {
		err = fmt.Errorf("a command ended %s: %s", t.Status, t.Error)
	}
	return t, err
}

func (b *bench) fleetCommands(ctx context.Context, url string) error {
	nodes, stop, err := b.joinFleet(ctx, url, 2, 8)
	if err != nil {
		return err
	}
	defer stop()
	var toProcess samples
	toClaim, err := repeat(200, func() (time.Duration, error) {
		sent := time.Now()
		t, err := nodes[0].runCommand(ctx, "date", "+%s%N")
		var began int64
		if err == nil {
			_, err = fmt.Sscan(t.Result(), &began)
		}
		toProcess = append(toProcess, time.Unix(0, began).Sub(sent))
		return t.StartedAt.Time().Add(time.Millisecond).Sub(sent), err // The record rounds down.
	})
	if err != nil {
		return err
	}
	b.within("from sending a submission to its `startedAt`, on either of two gateways", toClaim, 25*time.Millisecond)
	b.within("and to the command's own reading of the clock", toProcess[1:], 25*time.Millisecond)

	const commands = 1000
	var turn atomic.Int64
	start := time.Now()
	err = sideBySide(commands, 32, func() error {
		_, err := nodes[turn.Add(1)%2].runCommand(ctx, "true")
		return err
	})
	rate := commands / time.Since(start).Seconds()
	if err == nil {
		b.judge("`true` under its shim, through the API of two gateways", perSecond(rate), perSecond(300), rate >= 300)
	}
	return err
}

func (b *bench) fleetScaling(ctx context.Context, url string) error {
	const commands, slots = 48, 4
	var took []time.Duration
	for _, n := range []int{1, 3} {
		nodes, stop, err := b.joinFleet(ctx, url, n, slots)
		if err != nil {
			return err
		}
		start := time.Now()
		err = sideBySide(commands, commands, func() error {
			_, err := nodes[0].runCommand(ctx, "sleep", "1")
			return err
		})
		took = append(took, time.Since(start))
		stop()
		if err != nil {
			return err
		}
	}
	ratio := took[0].Seconds() / took[1].Seconds()
	b.judge(fmt.Sprintf("%d × `sleep 1`, %d slots a node, all submitted to one", commands, slots),
		fmt.Sprintf("%s on one node, %s on three: %.2f×", millis(took[0]), millis(took[1]), ratio), "about 3×",
		ratio >= 2.7)
	return nil
}
