// Package year puts a state root through many days of use in little time.
//
// The clock, the shims and the receivers of notices are simulated. Admission, the
// ledger, the run directories and the sweep are the real ones.
package year

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/gateway"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// One task in so many is of each kind. They share no factor, so the kinds mix.
const (
	notifiesEvery = 3
	agentEvery    = 5 // and so has a mirrored flow
	failsEvery    = 7
	refusedEvery  = 11 // of notices, for good
	lostEvery     = 97
)

type simulation struct {
	*service.Service
	root                       home.Root
	clock                      ledgertest.Clock
	submitted, started, posted int
}

// Run uses an empty state root for some days, under the default settings. It
// returns the root's size at the end of each day in measureOn, counted from 1.
func Run(ctx context.Context, root home.Root, days, tasksPerDay int, measureOn []int) (sizes []Size, err error) {
	settings := config.Default()
	settings.ACP = map[string]config.ACPAgent{"simulated": {Command: []string{"/bin/sh"}}}
	s := &simulation{root: root}
	s.Service, err = gateway.Open(ctx, gateway.Parts{
		Root: root, Config: func() *config.Config { return settings }, Log: slog.New(slog.DiscardHandler),
		Now: s.clock.Now,
	})
	if err != nil {
		return nil, err
	}
	defer s.Ledger.Close()
	for day := 1; day <= days; day++ {
		if err := s.day(ctx, tasksPerDay); err != nil {
			return nil, fmt.Errorf("day %d: %w", day, err)
		}
		if slices.Contains(measureOn, day) {
			size, err := Measure(ctx, root)
			if err != nil {
				return nil, err
			}
			sizes = append(sizes, size)
		}
	}
	return sizes, nil
}

// day spreads its tasks over at most 24 rounds, inside one managed flow's life.
func (s *simulation) day(ctx context.Context, tasks int) error {
	flow, err := s.CreateFlow(ctx, api.CreateFlow{Goal: "Get through the day", ControllerID: "year"})
	if err != nil {
		return err
	}
	rounds := min(24, max(1, tasks/8))
	for i := range rounds {
		if err := s.round(ctx, tasks*(i+1)/rounds-tasks*i/rounds); err != nil {
			return err
		}
		s.clock.Advance(24 * time.Hour / time.Duration(rounds))
	}
	_, err = s.FinishFlow(ctx, string(flow.ID), api.FinishFlow{FlowStep: api.FlowStep{Revision: flow.Revision}})
	return err
}

// round runs some tasks, and leaves it to the sweep to find out how they ended.
func (s *simulation) round(ctx context.Context, tasks int) error {
	var callers errgroup.Group
	for range tasks {
		s.submitted++
		in := request(s.submitted)
		callers.Go(func() error { _, err := s.Submit(ctx, in); return err })
	}
	if err := callers.Wait(); err != nil {
		return err
	}
	claimed, err := s.Ledger.Claim(ctx, task.LanePool, tasks)
	if err != nil {
		return err
	}
	for _, t := range claimed {
		s.started++
		if err := s.work(t, s.started); err != nil {
			return err
		}
	}
	if _, err := s.Engine.Sweep(ctx, false); err != nil {
		return err
	}
	return cmp.Or(s.deliver(ctx), s.Ledger.Checkpoint(ctx))
}

func request(n int) api.Submit {
	in := api.Submit{Env: task.OSStrings([]string{"PATH=/bin"})}
	in.Dir, in.Key, in.Requester = "/", fmt.Sprintf("key-%08d", n), fmt.Sprintf("owner-%08d", n/10)
	if n%agentEvery == 0 {
		in.Agent, in.Prompt = "simulated", "Fix the failing test"
	} else {
		in.Command = task.OSStrings([]string{"make", "test"})
	}
	if n%notifiesEvery == 0 {
		in.Webhook = fmt.Sprintf("http://127.0.0.1/hooks/%08d", n) // Nothing is sent to it.
	}
	return in
}

// work leaves in a run directory what a shim would.
func (s *simulation) work(t task.Task, n int) error {
	dir := rundir.Of(s.root.Runs(), t.ID).Attempt(t.Attempt)
	lock, err := dir.Lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	_, err = dir.MarkStarted(proc.Process{})
	err = errors.Join(err, os.WriteFile(dir.Output(), []byte(strings.Repeat("ok  some/package\n", 50)), 0o600))
	if err != nil || n%lostEvery == 0 {
		return err
	}
	exit := rundir.Exit{Status: task.Succeeded, EndedAt: s.Ledger.Now(), ExitCode: new(0), Result: "PASS"}
	if n%failsEvery == 0 {
		exit.Status, exit.ExitCode, exit.Cause = task.Failed, new(1), "exit 1"
	}
	return dir.WriteExit(exit)
}

// deliver settles each pending notice, after a transient failure.
func (s *simulation) deliver(ctx context.Context) error {
	destinations, err := s.Ledger.Destinations(ctx)
	var senders errgroup.Group
	for _, destination := range destinations {
		var last ledger.Attempt
		s.posted++
		if s.posted%refusedEvery == 0 {
			last.Error = "the endpoint answered 410 Gone"
		}
		senders.Go(func() error {
			n, _, err := s.Ledger.NextNotice(ctx, destination)
			if err != nil {
				return err
			}
			busy := ledger.Attempt{Error: "the endpoint answered 503", RetryAt: s.Ledger.Now(), Hold: true}
			return errors.Join(s.Ledger.RecordAttempt(ctx, n, busy), s.Ledger.RecordAttempt(ctx, n, last))
		})
	}
	return errors.Join(err, senders.Wait())
}
