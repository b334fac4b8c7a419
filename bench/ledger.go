package main

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/gateway"
	"github.com/errand-run/errand/internal/home"
)

const usualSize = 100_000

//go:embed seed.sql
var seedSQL string

func init() {
	register("ledger", func(b *bench, ctx context.Context) error { return b.ledger(ctx, *large) })
}

func (b *bench) ledger(ctx context.Context, large int) error {
	if err := b.ledgerOf(ctx, usualSize); err != nil || large == 0 {
		return err
	}
	return b.ledgerOf(ctx, large)
}

func (b *bench) ledgerOf(ctx context.Context, n int) error {
	p, root, err := b.newErrand()
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(root) }()
	id, err := seed(ctx, p, home.Root(root), n)
	if err != nil {
		return err
	}
	size := humanize.Comma(int64(n)) + " tasks"
	for _, c := range []struct {
		name   string
		args   []string
		limit  time.Duration
		scales bool // the target holds at any size
	}{
		{"show", []string{"tasks", "show", id}, 20 * time.Millisecond, true},
		{"list --limit 50", []string{"tasks", "list", "--limit", "50"}, 50 * time.Millisecond, true},
		{"audit", []string{"tasks", "audit"}, 100 * time.Millisecond, false},
		{"audit --json", []string{"tasks", "audit", "--json"}, 100 * time.Millisecond, false},
		{"status", []string{"status"}, 100 * time.Millisecond, false},
	} {
		s, err := repeat(20, p.timed(ctx, c.args...))
		if err != nil {
			return err
		}
		if measure := fmt.Sprintf("`%s`, %s", c.name, size); c.scales || n == usualSize {
			b.within(measure, s, c.limit)
		} else {
			b.note(measure, s.String())
		}
	}
	return errors.Join(b.fullList(ctx, p, n, size), b.idleSweep(ctx, home.Root(root), size), b.readyAgain(ctx, p, size))
}

// seed fills a new ledger, and returns the id of a task from its middle.
func seed(ctx context.Context, p program, root home.Root, n int) (id string, err error) {
	if _, err := p.run(ctx, "status"); err != nil {
		return "", err
	}
	db, err := sql.Open("sqlite", "file:"+root.Ledger()+"?_pragma=synchronous(OFF)&_pragma=cache_size(-1000000)")
	if err != nil {
		return "", err
	}
	_, err = db.ExecContext(ctx, fmt.Sprintf("CREATE TEMP TABLE given AS SELECT %d AS n, %d AS now;", n, time.Now().UnixMilli())+seedSQL)
	if err == nil {
		err = db.QueryRowContext(ctx, `SELECT task_id FROM task_runs WHERE rowid = $1`, n/2).Scan(&id)
	}
	if err = errors.Join(err, db.Close()); err != nil {
		return "", err
	}
	status, err := runJSON[api.Status](ctx, p, "status", "--json")
	if err == nil && (status.Tasks.Total != n || len(status.Findings) == 0) {
		err = fmt.Errorf("the seeded ledger has %d tasks and %d findings", status.Tasks.Total, len(status.Findings))
	}
	return id, err
}

func (b *bench) fullList(ctx context.Context, p program, n int, size string) error {
	var peak int64
	s, err := repeat(3, func() (time.Duration, error) {
		cmd := p.command(ctx, "tasks", "list", "--json")
		start := time.Now()
		if err := cmd.Start(); err != nil {
			return 0, err
		}
		done := make(chan error)
		go func() { done <- cmd.Wait() }()
		// The usage that Wait reports would include this process's own peak.
		for {
			select {
			case err := <-done:
				return time.Since(start), err
			case <-time.After(20 * time.Millisecond):
				high, _ := memory(cmd.Process.Pid, "VmHWM")
				peak = max(peak, high)
			}
		}
	})
	if err != nil {
		return err
	}
	if measure := "`list --json`, " + size; n == usualSize {
		b.within(measure, s, 1500*time.Millisecond)
		b.judge("its peak memory", megabytes(peak), "within 60 MB", peak > 0 && peak <= 60e6)
	} else {
		b.note(measure, s.String()+", "+megabytes(peak))
	}
	return nil
}

// idleSweep times the gateway's own sweep, in this process.
func (b *bench) idleSweep(ctx context.Context, root home.Root, size string) error {
	s, err := gateway.Open(ctx, gateway.Parts{Root: root, Config: config.Default, Log: slog.Default()})
	if err != nil {
		return err
	}
	defer s.Ledger.Close()
	times, err := repeat(20, func() (time.Duration, error) {
		start := time.Now()
		plan, err := s.Engine.Sweep(ctx, false)
		if due := len(plan.Chores.Prune) + len(plan.Chores.Stamp); err == nil && due > 0 {
			err = fmt.Errorf("the sweep had %d tasks to see to", due)
		}
		return time.Since(start), err
	})
	if err == nil {
		b.note("a sweep with nothing to do, "+size, fmt.Sprintf("%.2f ms", times.median().Seconds()*1000))
	}
	return err
}
