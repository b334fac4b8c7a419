package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func init() { register("urgent", (*bench).urgent) }

const (
	// backlog is how many tasks wait in the queue that is held. They come in batches.
	backlog = 50_000
	batches = 10
	// sameSpeed is the ratio of two medians that noise alone can explain.
	sameSpeed = 1.2
)

// urgent times one task, from its command's start to its end, beside a queue that cannot move.
func (b *bench) urgent(ctx context.Context) error {
	list := filepath.Join(b.dir, "backlog")
	if err := os.WriteFile(list, []byte(strings.Repeat("item\n", backlog/batches)), 0o600); err != nil {
		return err
	}
	makeQueue := []string{"queues", "set", "bulk", "--max", "1"}
	fill := slices.Repeat([][]string{{"run", "--queue", "bulk", "--each", list, "--", "true", "{}"}}, batches)
	cases := []struct {
		state string
		setUp [][]string
	}{
		{"empty", [][]string{makeQueue}},
		{"paused", append([][]string{makeQueue, {"queues", "pause", "bulk"}}, fill...)},
		// The holder ends with this part's files, since running work outlives its gateway.
		{"full", append([][]string{
			makeQueue, {"run", "--queue", "bulk", "--", "sh", "-c", `while [ -e "$0" ]; do sleep 1; done`, list},
		}, fill...)},
	}
	programs := make([]program, len(cases))
	defer os.Remove(list) // After the gateways have stopped, or the backlog would start.
	for i, c := range cases {
		p, _, err := b.newErrand()
		if err != nil {
			return err
		}
		defer p.stopGateway(ctx)
		for _, args := range c.setUp {
			if _, err := p.run(ctx, args...); err != nil {
				return err
			}
		}
		programs[i] = p
	}

	// The cases take turns, so that a change in the machine's load falls on all alike.
	times := make([]samples, len(cases))
	for range 60 {
		for i, p := range programs {
			took, err := p.timed(ctx, "run", "--wait", "--", "true")()
			if err != nil {
				return err
			}
			times[i] = append(times[i], took)
		}
	}
	b.note("`run --wait true` beside an empty queue", times[0].String())
	for i := 1; i < len(cases); i++ {
		ratio := times[i].median().Seconds() / times[0].median().Seconds()
		b.judge(fmt.Sprintf("the same, with %s waiting in a %s queue", count(backlog), cases[i].state),
			fmt.Sprintf("%s, %.2f× that", times[i], ratio), fmt.Sprintf("within %.1f×", sameSpeed), ratio <= sameSpeed)
	}
	return nil
}
