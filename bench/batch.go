package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

func init() {
	register("batch", (*bench).batch)
	register("pipe", (*bench).pipe)
}

// batch measures run --each beside GNU parallel and task-spooler. They take turns, to meet the same noise.
func (b *bench) batch(ctx context.Context) error {
	size := 1000 * *scale
	list, err := b.writeList(size)
	if err != nil {
		return err
	}
	var ours, parallel, spooler samples
	for range repetitions(3) {
		err := ours.add(b.timeErrand(ctx, "run", "--wait", "--each", list, "--", "true"))
		if err == nil && !*alone {
			err = errors.Join(parallel.add(b.timeParallel(ctx, list)), spooler.add(b.timeSpooler(ctx, size)))
		}
		if err != nil {
			return err
		}
	}
	rate := func(s samples) float64 { return float64(size) / s.median().Seconds() }
	measure := fmt.Sprintf("`--each` over %s × `true`, %d at a time", count(size), atOnce)
	if *alone {
		b.note(measure, perSecond(rate(ours)))
	} else {
		b.compare(measure, perSecond(rate(ours)), "GNU parallel "+perSecond(rate(parallel)), rate(ours)/rate(parallel),
			1)
		b.beside("the same", perSecond(rate(ours)), "task-spooler "+perSecond(rate(spooler)))
	}
	return b.acceptBatch(ctx)
}

func (b *bench) acceptBatch(ctx context.Context) error {
	const size = 10_000
	list, err := b.writeList(size)
	if err != nil {
		return err
	}
	accepted, err := sample(3, func() (time.Duration, error) {
		return b.timeErrand(ctx, "run", "--each", list, "--", "true")
	})
	if err == nil {
		b.within("`--each` accepts "+count(size)+" lines", accepted, time.Second)
	}
	return err
}

// pipe measures a gigabyte on its way to cat, with and without errand in between.
func (b *bench) pipe(ctx context.Context) error {
	p, stop, err := b.idleErrand(ctx)
	if err != nil {
		return err
	}
	defer stop()
	const source, sink = "head -c 1000000000 /dev/zero", " | cat > /dev/null"
	shell := program{path: "bash", env: p.env, first: []string{"-o", "pipefail", "-c"}}
	var ours, plain samples
	for range 3 {
		err := errors.Join(
			ours.add(shell.timed(ctx, `"$0" run --wait -- `+source+sink, p.path)()),
			plain.add(shell.timed(ctx, source+sink)()))
		if err != nil {
			return err
		}
	}
	ratio := ours.median().Seconds() / plain.median().Seconds()
	fmt.Printf("| `run --wait` passing 1 GB on | %s | a pipe %s | %.1f× as long | 2× at most | %s |\n",
		ours, plain, ratio, b.verdict(ratio <= 2))
	return nil
}

func (s *samples) add(took time.Duration, err error) error {
	*s = append(*s, took)
	return err
}

// writeList makes a file with the numbers from 1 to size, one on each line.
func (b *bench) writeList(size int) (path string, err error) {
	var lines strings.Builder
	for n := range size {
		fmt.Fprintln(&lines, n+1)
	}
	path = filepath.Join(b.dir, "list"+strconv.Itoa(size))
	return path, os.WriteFile(path, []byte(lines.String()), 0o600)
}

// idleErrand returns errand with a gateway running on an empty state root.
func (b *bench) idleErrand(ctx context.Context) (p program, stop func(), err error) {
	p, root, err := b.newErrand()
	if err != nil {
		return p, nil, err
	}
	gateway, err := b.runErrand(ctx, root)
	return p, gateway.stop, err
}

func (b *bench) timeErrand(ctx context.Context, args ...string) (time.Duration, error) {
	p, stop, err := b.idleErrand(ctx)
	if err != nil {
		return 0, err
	}
	defer stop()
	return p.timed(ctx, args...)()
}

const installPeers = "%w; apt-get install parallel task-spooler installs it"

func (b *bench) timeParallel(ctx context.Context, list string) (time.Duration, error) {
	home, err := os.MkdirTemp(b.dir, "parallel")
	if err != nil {
		return 0, err
	}
	parallel := program{path: "parallel", env: cleanEnv(home, "TMPDIR="+home)}
	if _, err := parallel.run(ctx, "true", ":::", "warm-up"); err != nil { // It caches what it learns of the system.
		return 0, fmt.Errorf(installPeers, err)
	}
	return parallel.timed(ctx, "-j", strconv.Itoa(atOnce), "--joblog", filepath.Join(home, "log"), "true", "::::",
		list)()
}

// timeSpooler submits one command at a time, as task-spooler takes no list.
func (b *bench) timeSpooler(ctx context.Context, size int) (time.Duration, error) {
	home, err := os.MkdirTemp(b.dir, "tsp")
	if err != nil {
		return 0, err
	}
	spooler := program{path: "tsp", env: cleanEnv(home, "TMPDIR="+home, "TS_MAXFINISHED="+strconv.Itoa(size))}
	if _, err := spooler.timed(ctx, "-S", strconv.Itoa(atOnce))(); err != nil {
		return 0, fmt.Errorf(installPeers, err)
	}
	defer func() { _, _ = spooler.run(context.WithoutCancel(ctx), "-K") }()
	start := time.Now()
	for range size {
		if _, err := spooler.timed(ctx, "true")(); err != nil {
			return 0, err
		}
	}
	_, err = spooler.timed(ctx, "-w")()
	return time.Since(start), err
}
