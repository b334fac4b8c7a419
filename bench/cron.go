package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

const (
	jobs = 10_000
	// timedJobs of them are due in the time that is watched, dueGap apart. That is the
	// rate at which all of them would come if each ran every 17 minutes.
	timedJobs, dueGap = 300, 100 * time.Millisecond
	chainSteps        = 100
)

func init() {
	register("cron", (*bench).cron)
	register("flow", (*bench).flow)
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// addJobs adds n daily jobs, due dueGap apart from first on. Each prints when it began.
func addJobs(ctx context.Context, c *client.Client, n int, first time.Time) error {
	var adding errgroup.Group
	adding.SetLimit(16)
	for i := range n {
		adding.Go(func() error {
			_, err := c.AddJob(ctx, api.PutJob{JobSpec: task.JobSpec{
				Schedule: task.Schedule{
					Kind:    task.ScheduleEvery,
					EveryMs: (24 * time.Hour).Milliseconds(),
					Anchor:  task.TimeOf(first.Add(time.Duration(i) * dueGap)),
				},
				Payload: task.Payload{Kind: task.PayloadCommand, Argv: []string{"date", "+%s%3N"}},
			}})
			return err
		})
	}
	return adding.Wait()
}

func (b *bench) cron(ctx context.Context) error {
	p, root, err := b.newErrand()
	if err != nil {
		return err
	}
	defer p.stopGateway(ctx)
	g, err := runJSON[api.Gateway](ctx, p, "gateway", "start", "--json")
	token, tokenErr := os.ReadFile(filepath.Join(root, "gateway.token"))
	if err = cmp.Or(err, tokenErr); err != nil {
		return err
	}
	c := client.New(g.URL, string(token))
	if err := addJobs(ctx, c, jobs-timedJobs, time.Now().Add(12*time.Hour)); err != nil {
		return err
	}
	first := time.Now().Add(5 * time.Second)
	if err := cmp.Or(addJobs(ctx, c, timedJobs, first),
		pause(ctx, time.Until(first)+timedJobs*dueGap+time.Second)); err != nil {
		return err
	}
	page, err := c.Tasks(ctx, api.TaskQuery{Status: task.Succeeded, Limit: api.MaxPage})
	if err != nil || len(page.Tasks) != timedJobs {
		return cmp.Or(err, fmt.Errorf("%d of %d runs succeeded", len(page.Tasks), timedJobs))
	}
	var late samples
	for _, t := range page.Tasks {
		var began task.Time
		if _, err := fmt.Sscan(t.Result(), &began); err != nil {
			return err
		}
		late = append(late, began.Sub(t.RunDetail().DueAt))
	}
	slices.Sort(late)
	p99 := late[len(late)*99/100-1]
	b.judge("from a job's due time to its command, 99th percentile, with 10,000 jobs",
		fmt.Sprintf("%s (median %s)", millis(p99), millis(late.median())), "within 50ms", p99 <= 50*time.Millisecond)

	before, beforeErr := cpuTime(g.PID)
	err = pause(ctx, *idle)
	after, afterErr := cpuTime(g.PID)
	if err = cmp.Or(beforeErr, err, afterErr); err != nil {
		return err
	}
	share := 100 * (after - before).Seconds() / idle.Seconds()
	b.judge("idle CPU with 10,000 jobs, over "+idle.String(), fmt.Sprintf("%.3f%% of a core", share), "under 0.1%",
		share < 0.1)
	return nil
}

func (b *bench) flow(ctx context.Context) error {
	p, root, err := b.newErrand()
	if err != nil {
		return err
	}
	defer p.stopGateway(ctx)
	var file strings.Builder
	for i := range chainSteps {
		fmt.Fprintf(&file, "[[step]]\nid = 's%d'\nrun = 'true'\n", i)
		if i > 0 {
			fmt.Fprintf(&file, "needs = ['s%d']\n", i-1)
		}
	}
	path := filepath.Join(root, "chain.toml")
	if err := os.WriteFile(path, []byte(file.String()), 0o600); err != nil {
		return err
	}
	took, err := repeat(5, p.timed(ctx, "tasks", "flow", "run", "--wait", path))
	if err == nil {
		b.within("a flow that is a chain of 100 `true` steps", took, 3*time.Second)
	}
	return err
}
