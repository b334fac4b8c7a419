package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

const atOnce = 8

// queue is a task queue that has just been started, with nothing in it.
type queue struct {
	program
	submit, submitAndWait []string
	// ended returns the end times, as the queue recorded them, of the tasks that
	// succeeded.
	ended func() ([]time.Time, error)
	stop  func()
}

func init() { register("work", (*bench).work) }

// workTimes are a queue's times for a batch to be accepted and to be run, and for one task.
type workTimes struct{ accepted, finished, single samples }

// work measures both queues in turns, so that they meet the same noise.
func (b *bench) work(ctx context.Context) error {
	batch := 200 * *scale
	var ours, theirs workTimes
	for range repetitions(3) {
		err := ours.measure(ctx, b.startErrand, batch, 30)
		if err == nil && !*alone {
			err = theirs.measure(ctx, b.startPueue, batch, 3)
		}
		if err != nil {
			return err
		}
	}
	rate := func(s samples) float64 { return float64(batch) / s.median().Seconds() }
	measure := fmt.Sprintf("%s × `true` through the CLI, %d at a time", count(batch), atOnce)
	if *alone {
		b.note(measure, perSecond(rate(ours.finished)))
	} else {
		b.compare(measure, perSecond(rate(ours.finished)), "pueue "+perSecond(rate(theirs.finished)),
			rate(ours.finished)/rate(theirs.finished), 3)
		b.beside("submissions accepted meanwhile", perSecond(rate(ours.accepted)),
			"pueue "+perSecond(rate(theirs.accepted)))
		b.beside("submit `true` and wait for it", millis(ours.single.median()), "pueue "+millis(theirs.single.median()))
	}
	b.within("`run --wait -- true`", ours.single, 30*time.Millisecond)
	return nil
}

func (w *workTimes) measure(ctx context.Context, start func(context.Context) (queue, error), batch, singles int) error {
	q, err := start(ctx)
	if err != nil {
		return err
	}
	defer q.stop()
	accepted, finished, err := q.runBatch(ctx, batch)
	if err != nil {
		return err
	}
	single, err := repeat(singles, q.timed(ctx, q.submitAndWait...))
	w.accepted = append(w.accepted, accepted)
	w.finished = append(w.finished, finished)
	w.single = append(w.single, single...)
	return err
}

// runBatch returns the time until the last task was accepted, and until the last
// one ended.
func (q queue) runBatch(ctx context.Context, batch int) (accepted, finished time.Duration, err error) {
	start := time.Now()
	err = sideBySide(batch, atOnce, func() error {
		_, err := q.timed(ctx, q.submit...)()
		return err
	})
	if err != nil {
		return 0, 0, err
	}
	accepted = time.Since(start)
	// The queue's own times are used, so the pause between looks costs neither side.
	for time.Since(start) < timeout && ctx.Err() == nil {
		time.Sleep(max(500*time.Millisecond, time.Since(start)/5))
		ends, err := q.ended()
		if err != nil {
			return 0, 0, err
		}
		if len(ends) == batch {
			for _, end := range ends {
				finished = max(finished, end.Sub(start))
			}
			return accepted, finished, nil
		}
	}
	return 0, 0, fmt.Errorf("%s did not run all %d tasks successfully", q.path, batch)
}

func (b *bench) startErrand(ctx context.Context) (queue, error) {
	p, _, err := b.newErrand()
	if err == nil {
		_, err = p.run(ctx, "gateway", "start")
	}
	return queue{
		program: p, submit: []string{"run", "--", "true"}, submitAndWait: []string{"run", "--wait", "--", "true"},
		stop: func() { p.stopGateway(ctx) },
		ended: func() (ends []time.Time, err error) {
			page, err := runJSON[api.TaskPage](ctx, p, "tasks", "list", "--status", string(task.Succeeded), "--json")
			for _, t := range page.Tasks {
				ends = append(ends, t.EndedAt.Time())
			}
			return ends, err
		},
	}, err
}

func (b *bench) startPueue(ctx context.Context) (queue, error) {
	home, err := os.MkdirTemp(b.dir, "pueue")
	if err != nil {
		return queue{}, err
	}
	// Its defaults, with all of its files and its socket in a directory of its own.
	env := cleanEnv(home, "XDG_RUNTIME_DIR="+home, "XDG_CONFIG_HOME="+filepath.Join(home, "config"),
		"XDG_DATA_HOME="+home)
	pueued := program{path: "pueued", env: env}.command(ctx)
	if err := pueued.Start(); err != nil {
		return queue{}, fmt.Errorf("pueue 4 must be on PATH, and make bench installs it: %w", err)
	}
	p := program{path: "pueue", env: env}
	q := queue{
		program: p, submit: []string{"add", "--", "true"},
		submitAndWait: []string{"add", "--immediate", "--follow", "--", "true"},
		stop:          func() { _ = pueued.Process.Kill(); _ = pueued.Wait() },
		ended:         func() ([]time.Time, error) { return pueueEnds(ctx, p) },
	}
	for range 100 {
		time.Sleep(50 * time.Millisecond)
		if _, err = p.run(ctx, "parallel", fmt.Sprint(atOnce)); err == nil {
			return q, nil
		}
	}
	q.stop()
	return queue{}, err
}

func pueueEnds(ctx context.Context, p program) (ends []time.Time, err error) {
	type state struct {
		Tasks map[string]struct {
			Status struct {
				Done *struct {
					End    time.Time
					Result json.RawMessage
				}
			}
		}
	}
	s, err := runJSON[state](ctx, p, "status", "--json")
	for _, t := range s.Tasks {
		done := t.Status.Done
		if done != nil && string(done.Result) == `"Success"` {
			ends = append(ends, done.End)
		}
	}
	return ends, err
}

func runJSON[T any](ctx context.Context, p program, args ...string) (v T, err error) {
	out, err := p.run(ctx, args...)
	if err != nil {
		return v, err
	}
	err = json.Unmarshal(out, &v)
	return v, err
}
