package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/gateway"
)

func init() { register("reads", (*bench).reads) }

// reads gives both programs the same commands, on the same rows, with no gateway.
func (b *bench) reads(ctx context.Context) error {
	l, err := b.largeLedgers(ctx)
	if err != nil {
		return err
	}
	size := " at " + count(l.size) + " tasks"
	for _, c := range []struct {
		name string
		args []string
		// OpenClaw takes so long that it repeats only what is a close race.
		ours, theirs int
		target       float64
	}{
		{"show", []string{"tasks", "show", l.id}, 21, 1, 400},
		{"audit", []string{"tasks", "audit"}, max(3, repetitions(11)), 1, 80},
		{"list --json", []string{"tasks", "list", "--json"}, repetitions(3), repetitions(3), 6},
	} {
		ours, err := sample(c.ours, l.errand.timed(ctx, c.args...))
		var theirs samples
		if err == nil && !*alone {
			theirs, err = sample(c.theirs, l.openClaw.timed(ctx, c.args...))
		}
		if err != nil {
			return err
		}
		b.faster("`"+c.name+"`"+size, ours, theirs, c.target)
	}
	page, err := repeat(21, l.errand.timed(ctx, "tasks", "list", "--limit", "50"))
	if err != nil {
		return err
	}
	b.within("`list --limit 50`"+size, page, 50*time.Millisecond)
	status, err := repeat(5, l.errand.timed(ctx, "status"))
	if err != nil {
		return err
	}
	b.within("`status`"+size, status, time.Duration(*scale)*100*time.Millisecond)
	return errors.Join(b.listMemory(ctx, l.errand, size), b.idleSweep(ctx, home.Root(l.root), size),
		b.readyAgain(ctx, l.root, size))
}

func (b *bench) listMemory(ctx context.Context, p program, size string) error {
	cmd := p.command(ctx, "tasks", "list", "--json")
	if err := cmd.Start(); err != nil {
		return err
	}
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	// The usage that Wait reports would include this process's own peak.
	for peak := int64(0); ; {
		select {
		case err := <-done:
			b.judge("peak memory of `list --json`"+size, megabytes(peak), "within 60 MB", peak > 0 && peak <= 60e6)
			return err
		case <-time.After(20 * time.Millisecond):
			high, _ := memory(cmd.Process.Pid, "VmHWM")
			peak = max(peak, high)
		}
	}
}

func (b *bench) readyAgain(ctx context.Context, root, size string) error {
	d, ready, err := restart(5, func() (daemon, error) { return b.runErrand(ctx, root) })
	if err == nil {
		d.stop()
		b.within("gateway ready"+size, ready[1:], 100*time.Millisecond)
	}
	return err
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
		due := len(plan.Chores.Prune) + len(plan.Chores.Stamp)
		if err == nil && due > 0 {
			err = fmt.Errorf("the sweep had %d tasks to see to", due)
		}
		return time.Since(start), err
	})
	if err == nil {
		b.note("a sweep with nothing to do"+size, fmt.Sprintf("%.2f ms", times.median().Seconds()*1000))
	}
	return err
}
