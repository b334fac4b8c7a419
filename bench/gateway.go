package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/errand-run/errand/client/api"
)

func init() { register("gateway", (*bench).gateway) }

// noModel is the address of the model for an OpenClaw that is to call none.
const noModel = "http://127.0.0.1:1"

// gateway measures both gateways on a state root that they have made and that has no task.
func (b *bench) gateway(ctx context.Context) error {
	_, root, err := b.newErrand()
	if err != nil {
		return err
	}
	ours, ourTimes, err := restart(11, func() (daemon, error) { return b.runErrand(ctx, root) })
	if err != nil {
		return err
	}
	defer ours.stop()
	b.note("gateway ready, the first time", millis(ourTimes[0]))

	// One that has done some work idles beside them.
	worked, err := b.startErrand(ctx)
	if err != nil {
		return err
	}
	defer worked.stop()
	batch := 200 * *scale
	if _, _, err := worked.runBatch(ctx, batch); err != nil {
		return err
	}
	g, err := runJSON[api.Gateway](ctx, worked.program, "gateway", "status", "--json")
	if err != nil {
		return err
	}

	var theirs daemon
	var theirTimes samples
	if !*alone {
		theirs, theirTimes, err = restart(3, func() (daemon, error) {
			return runOpenClaw(ctx, filepath.Join(b.dir, "openclaw-idle"), noModel)
		})
		if err != nil {
			return err
		}
		defer theirs.stop()
		theirTimes = theirTimes[1:]
	}
	b.faster("gateway ready", ourTimes[1:], theirTimes, 100)
	return b.idleGateways(ctx, ours.pid, theirs.pid, g.PID, batch)
}

// restart starts a daemon for the first time and then n times more, and leaves it running.
func restart(n int, start func() (daemon, error)) (d daemon, ready samples, err error) {
	for i := 0; ; i++ {
		if d, err = start(); err != nil {
			return d, nil, err
		}
		ready = append(ready, d.ready)
		if i == n {
			return d, ready, nil
		}
		d.stop()
	}
}

func (b *bench) idleGateways(ctx context.Context, ours, theirs, worked, batch int) error {
	before, err := cpuTime(worked)
	if err != nil {
		return err
	}
	select {
	case <-time.After(*idle):
	case <-ctx.Done():
		return ctx.Err()
	}
	after, cpuErr := cpuTime(worked)
	fresh, freshErr := resident(ours)
	used, usedErr := resident(worked)
	if err := errors.Join(cpuErr, freshErr, usedErr); err != nil {
		return err
	}
	if *alone {
		b.note("idle memory", megabytes(fresh))
	} else {
		rival, err := resident(theirs)
		if err != nil {
			return err
		}
		b.compare("idle memory", megabytes(fresh), "OpenClaw "+megabytes(rival), float64(rival)/float64(fresh), 25)
	}
	share := 100 * (after - before).Seconds() / idle.Seconds()
	b.judge("idle memory after "+count(batch)+" tasks", megabytes(used), "under 40 MB", used < 40e6)
	b.judge("idle CPU after those, over "+idle.String(), fmt.Sprintf("%.3f%% of a core", share), "under 0.1%",
		share < 0.1)
	return nil
}

// resident returns the resident memory of a process and its descendants.
func resident(pid int) (int64, error) {
	total, err := memory(pid, "VmRSS")
	for _, child := range children(pid) {
		more, _ := resident(child) // It may have ended since.
		total += more
	}
	return total, err
}
