package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

const (
	batch  = 200
	atOnce = 8
	rounds = 5
)

// queue is a task queue that has just been started, with nothing in it.
type queue struct {
	program
	submit, submitAndWait []string
	// ended returns the end times, as the queue recorded them, of the tasks that
	// succeeded.
	ended func() ([]time.Time, error)
	stop  func()
}

// work measures both queues in turns, so that they meet the same noise.
func init() { register("work", (*bench).work) }

func (b *bench) work(ctx context.Context) error {
	version, err := output(exec.CommandContext(ctx, "pueue", "--version"))
	if err != nil {
		return fmt.Errorf("pueue 4 must be on PATH, and make bench installs it: %w", err)
	}
	names := [2]string{"errand", strings.TrimSpace(string(version))}
	var accepted, finished, single [2]samples
	for range rounds {
		for i, start := range []func(context.Context) (queue, error){b.startErrand, b.startPueue} {
			q, err := start(ctx)
			if err != nil {
				return err
			}
			allIn, allDone, err := q.runBatch(ctx)
			var one samples
			if err == nil {
				one, err = repeat(6, q.timed(ctx, q.submitAndWait...))
			}
			if q.stop(); err != nil {
				return err
			}
			accepted[i], finished[i], single[i] = append(accepted[i], allIn), append(finished[i], allDone), append(single[i], one...)
		}
	}
	rate := func(s samples) float64 { return batch / s.median().Seconds() }
	for i, name := range names {
		b.note(fmt.Sprintf("%d × `true`, %d at a time, %s", batch, atOnce, name),
			fmt.Sprintf("%.0f a second run (%.0f a second accepted)", rate(finished[i]), rate(accepted[i])))
	}
	ratio := rate(finished[0]) / rate(finished[1])
	b.judge("errand's rate over pueue's", fmt.Sprintf("%.1f×", ratio), "at least 2×", ratio >= 2)
	b.within("`run --wait -- true`", single[0], 50*time.Millisecond)
	b.note("`pueue add --immediate --follow true`", single[1].String())
	return nil
}

// runBatch returns the time until the last task was accepted, and until the last
// one ended.
func (q queue) runBatch(ctx context.Context) (accepted, finished time.Duration, err error) {
	var clients errgroup.Group
	clients.SetLimit(atOnce)
	start := time.Now()
	for range batch {
		clients.Go(func() error {
			_, err := q.timed(ctx, q.submit...)()
			return err
		})
	}
	if err := clients.Wait(); err != nil {
		return 0, 0, err
	}
	accepted = time.Since(start)
	// The queue's own times are used, so the pause between looks costs neither side.
	for time.Since(start) < 2*time.Minute && ctx.Err() == nil {
		time.Sleep(500 * time.Millisecond)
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
	env := cleanEnv(home, "XDG_RUNTIME_DIR="+home, "XDG_CONFIG_HOME="+filepath.Join(home, "config"), "XDG_DATA_HOME="+home)
	daemon := program{"pueued", env}.command(ctx)
	if err := daemon.Start(); err != nil {
		return queue{}, err
	}
	p := program{"pueue", env}
	q := queue{
		program: p, submit: []string{"add", "--", "true"}, submitAndWait: []string{"add", "--immediate", "--follow", "--", "true"},
		stop:  func() { _ = daemon.Process.Kill(); _ = daemon.Wait() },
		ended: func() ([]time.Time, error) { return pueueEnds(ctx, p) },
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
		if done := t.Status.Done; done != nil && string(done.Result) == `"Success"` {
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
