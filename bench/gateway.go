package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
)

func init() {
	register("gateway", func(b *bench, ctx context.Context) error { return b.gateway(ctx, *idle) })
}

func (b *bench) gateway(ctx context.Context, idle time.Duration) error {
	fresh, err := repeat(10, func() (time.Duration, error) {
		p, _, err := b.newErrand()
		if err != nil {
			return 0, err
		}
		defer p.stopGateway(ctx)
		return p.timed(ctx, "gateway", "start")()
	})
	if err != nil {
		return err
	}
	b.within("gateway ready, creating its ledger", fresh, 100*time.Millisecond)

	// The idle figures are those of a gateway that has done some work.
	q, err := b.startErrand(ctx)
	if err != nil {
		return err
	}
	defer q.stop()
	if _, _, err := q.runBatch(ctx); err != nil {
		return err
	}
	g, err := runJSON[api.Gateway](ctx, q.program, "gateway", "status", "--json")
	if err != nil {
		return err
	}
	before, err := cpuTime(g.PID)
	if err != nil {
		return err
	}
	select {
	case <-time.After(idle):
	case <-ctx.Done():
		return ctx.Err()
	}
	after, err := cpuTime(g.PID)
	if err != nil {
		return err
	}
	resident, err := memory(g.PID, "VmRSS")
	if err != nil {
		return err
	}
	share := 100 * (after - before).Seconds() / idle.Seconds()
	b.judge(fmt.Sprintf("idle memory, resident, after %d tasks", batch), megabytes(resident), "under 40 MB", resident < 40e6)
	b.judge("idle CPU, over "+idle.String(), fmt.Sprintf("%.3f%% of a core", share), "under 0.1%", share < 0.1)
	return nil
}

func (b *bench) readyAgain(ctx context.Context, p program, size string) error {
	again, err := repeat(10, func() (time.Duration, error) {
		defer p.stopGateway(ctx)
		return p.timed(ctx, "gateway", "start")()
	})
	if err == nil {
		b.within("gateway ready, "+size, again, 100*time.Millisecond)
	}
	return err
}

// cpuTime sums the scheduler's count for each thread, which is exact where the
// process's own count comes in ticks of 10 ms.
func cpuTime(pid int) (total time.Duration, err error) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, path := range threads {
		var nanoseconds int64
		data, err := os.ReadFile(path)
		if err == nil {
			_, err = fmt.Sscan(string(data), &nanoseconds)
		}
		if err != nil {
			return 0, err
		}
		total += time.Duration(nanoseconds)
	}
	if total == 0 {
		return 0, fmt.Errorf("/proc/%d/task/*/schedstat gives no CPU time", pid)
	}
	return total, nil
}

// memory returns a field of a process's status, in bytes.
func memory(pid int, field string) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, value, _ := strings.Cut(string(status), field+":")
	var kibibytes int64
	_, err = fmt.Sscan(value, &kibibytes)
	return kibibytes << 10, err
}
