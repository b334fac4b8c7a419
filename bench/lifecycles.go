package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/google/uuid"

	"github.com/errand-run/errand/internal/gateway/hooks"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

func init() { register("lifecycles", (*bench).lifecycles) }

// lifecycles admits, claims and ends tasks in this process. Each of the three returns only when it is synced.
func (b *bench) lifecycles(ctx context.Context) error {
	const callers = 256
	_, dir, err := b.newErrand()
	if err != nil {
		return err
	}
	l, err := ledger.Open(ctx, filepath.Join(dir, "errand.sqlite"), ledger.Options{
		Hooks:     hooks.All(hooks.Settings{}),
		Retention: func() task.Retention { return task.Retention{Ended: time.Hour, Lost: time.Hour} },
	})
	if err != nil {
		return err
	}
	defer l.Close()
	n, start := 10_000**scale, time.Now()
	if err := sideBySide(n, callers, func() error { return lifecycle(ctx, l) }); err != nil {
		return err
	}
	rate := float64(n) / time.Since(start).Seconds()
	b.judge(fmt.Sprintf("%s task lifecycles through the ledger, fully synced, %d at a time", count(n), callers),
		perSecond(rate), perSecond(3000), rate >= 3000)
	return nil
}

func lifecycle(ctx context.Context, l *ledger.Ledger) error {
	id := uuid.NewString()
	_, err := l.Admit(ctx, ledger.Admission{
		Task: task.Task{
			ID: task.ID(id), RunID: id, Runtime: task.CLI, Runner: task.RunnerProcess, OwnerKey: "local",
			Scope: task.ScopeSystem,
			Text:  "true", Notify: task.Silent,
		},
		Request: &task.Request{Command: []task.OSString{"true"}, Dir: "/"},
	})
	if err != nil {
		return err
	}
	claimed, err := l.Claim(ctx, task.LanePool, 1)
	if err != nil || len(claimed) != 1 {
		return fmt.Errorf("claimed %d tasks: %w", len(claimed), err)
	}
	ended, err := l.EndAttempt(ctx, claimed[0], task.Ending{Status: task.Succeeded, ExitCode: new(0)},
		ledger.Progress{})
	if err == nil && ended.Status != task.Succeeded {
		err = fmt.Errorf("a task that ended is %s", ended.Status)
	}
	return err
}
