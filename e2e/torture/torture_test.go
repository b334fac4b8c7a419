// Package torture_test runs a seeded mix of work while it kills gateways and shims, fills
// the disk, locks the ledger and breaks the channels. A checker then judges errand by what
// the work and the receivers wrote down. make torture runs a long round.
//
// The seed fixes what is asked for and the order and timing of the faults. Where they
// strike also depends on the machine.
package torture_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

var (
	seed  = flag.Uint64("seed", 1, "what the torture's choices follow from")
	kills = flag.Int("kills", 30, "how many gateways and shims the torture kills")
)

const users = 8

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

func TestTorture(t *testing.T) {
	t.Parallel()
	s := &faultInjector{world: newWorld(ownDisk(rig.New(t)))}
	stream := func(n int) *rand.Rand { return rand.New(rand.NewPCG(*seed, uint64(n))) }
	begin := time.Now()
	defer s.keepIfFailed()

	var watcher, working, faults sync.WaitGroup
	all, giveUp := context.WithCancel(t.Context())
	torment, relent := context.WithCancel(all)
	defer func() { giveUp(); faults.Wait(); working.Wait(); watcher.Wait() }()
	defer relent()

	s.startGateway()
	s.awaitGateway()
	jobs := []func(context.Context){s.schedule(all, task.OverlapAllow), s.schedule(all, task.OverlapQueue)}
	watcher.Go(func() { s.watch(all) })
	for user := range users {
		working.Go(func() {
			for rng := stream(user); torment.Err() == nil; {
				s.use(all, randomPlan(rng))
			}
		})
	}
	for i, fault := range []func(time.Duration){s.fillDisk, s.lockLedger, s.failChannels} {
		faults.Go(func() { injectPeriodically(torment, stream(users+i), fault) })
	}
	s.kill(torment, stream(-1), *kills)
	relent()
	faults.Wait()
	s.awaitGateway()

	defer time.AfterFunc(patience, giveUp).Stop()
	for _, stop := range jobs {
		stop(all)
	}
	working.Wait()
	s.settle(all)
	found := s.gather()
	violations := judge(found)
	t.Logf("seed %d, %s\n%s\n%s\nviolations: %d", *seed, time.Since(begin).Round(time.Second), s.summary(),
		found.summary(), len(violations))
	for _, v := range violations[:min(len(violations), 50)] {
		t.Errorf("%s: %s", v.rule, v.detail)
	}
	log, err := os.ReadFile(s.file("gateways.log"))
	must(t, err)
	rig.Lacks(t, string(log), "panic", "a shim crashed", "DATA RACE")
	s.Run("doctor") // It reads the whole ledger.
	if s.shims == 0 || s.gateways == 0 || s.fullDisks == 0 || s.locks == 0 || s.outages == 0 {
		t.Error("some kind of fault never happened, so the round proves too little; ask for more kills")
	}
}

func (t *faultInjector) summary() string {
	return fmt.Sprintf("kills: %d gateways (%d as they started), %d shims\nfaults: %d full disks, "+
		"%d locked ledgers, %d outages (%d sends failed)",
		t.gateways, t.starting, t.shims, t.fullDisks, t.locks, t.outages, t.refusals.Load())
}

func (e evidence) summary() string {
	work, statuses, events := map[string]int{}, map[string]int{}, map[what]int{}
	for _, line := range e.journal {
		events[line.What]++
		if line.What == asked {
			work[string(line.Plan.Kind)]++
		}
	}
	for _, t := range e.ledger {
		statuses[string(t.Status)]++
		if t.IsJobRun() {
			work["cron"]++
		}
	}
	return fmt.Sprintf("work: %s; %d cancels\ntasks: %d (%s)\nrecorded outside: %d runs begun, %d notices taken",
		counts(work), events[cancelled], len(e.ledger), counts(statuses), events[began], events[delivered])
}

func counts(of map[string]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(of)) {
		parts = append(parts, fmt.Sprint(of[name], " ", name))
	}
	return strings.Join(parts, ", ")
}
