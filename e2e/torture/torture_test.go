// Package torture_test runs a seeded mix of work while it kills gateways and shims, reboots,
// fills the disk, locks the ledger and breaks the channels. A checker then judges errand by what
// the work and the receivers wrote down, and by what git has. make torture runs a long round.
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

	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

var (
	seed  = flag.Uint64("seed", 1, "what the torture's choices follow from")
	kills = flag.Int("kills", 30, "how often the torture kills a gateway, a shim or the machine")
)

const users = 8

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

func TestTorture(t *testing.T) {
	t.Parallel()
	s := &faultInjector{world: newWorld(ownDisk(rig.New(t)))}
	need.Program(t, "bwrap")
	s.machine = ownMachine(s.Rig)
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
	s.prepare(all)
	atBoot := s.addTriggeredJob(all, task.ScheduleBoot, "", "sh ~/work $ERRAND_TASK_ID 0.05 0")
	s.note(entry{What: bootJobAdded, Name: string(atBoot.ID)})
	jobs := []func(context.Context){s.schedule(all, task.OverlapAllow), s.schedule(all, task.OverlapQueue)}
	watcher.Go(func() { s.watch(all) })
	for user := range users {
		working.Go(func() {
			s.use(all, openingPlans[user])
			for rng := stream(user); torment.Err() == nil; {
				s.use(all, randomPlan(rng))
			}
		})
	}
	for i, fault := range []func(time.Duration){s.fillDisk, s.lockLedger, s.failChannels} {
		faults.Go(func() { injectPeriodically(torment, stream(users+i), fault) })
	}
	s.kill(torment, stream(-1), *kills)
	perKill := (time.Since(begin) / time.Duration(*kills)).Round(time.Millisecond)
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
	t.Logf("seed %d, %s, %s for each kill\n%s\n%s\nviolations: %d", *seed, time.Since(begin).Round(time.Second),
		perKill, s.summary(), found.summary(), len(violations))
	for _, v := range violations[:min(len(violations), 50)] {
		t.Errorf("%s: %s", v.rule, v.detail)
	}
	log, err := os.ReadFile(s.file("gateways.log"))
	must(t, err)
	rig.Lacks(t, string(log), "panic", "a shim crashed", "DATA RACE")
	s.Run("doctor") // It reads the whole ledger.
	if s.shims == 0 || s.gateways == 0 || s.reboots == 0 || s.fullDisks == 0 || s.locks == 0 || s.outages == 0 {
		t.Error("some kind of fault never happened, so the round proves too little; ask for more kills")
	}
}

func (t *faultInjector) summary() string {
	return fmt.Sprintf("kills: %d gateways (%d as they started), %d shims, %d reboots\nfaults: "+
		"%d full disks (%d starts refused), %d locked ledgers, %d outages (%d sends failed)",
		t.gateways, t.starting, t.shims, t.reboots, t.fullDisks, t.refusedStarts.Load(), t.locks, t.outages,
		t.refusals.Load())
}

func (e evidence) summary() string {
	work, options, events := map[string]int{}, map[string]int{}, map[what]int{}
	statuses, landings := map[string]int{}, map[string]int{}
	for _, line := range e.journal {
		events[line.What]++
		if line.What == asked {
			work[string(line.Plan.Kind)]++
		}
		if line.Plan.Queue != "" {
			options["in a queue"]++
		}
		if line.Plan.Sandbox {
			options["in a sandbox"]++
		}
	}
	for _, t := range e.ledger {
		statuses[string(t.Status)]++
		if t.IsJobRun() && !t.RunDetail().Webhook {
			work["cron"]++
		}
		if t.IsLanding() {
			landings[string(t.Status)]++
		}
	}
	return fmt.Sprintf("work: %s; %s; %d cancels\nlandings: %s\ntasks: %d (%s)\n"+
		"recorded outside: %d runs begun, %d edits made, %d deliveries answered, %d notices taken",
		counts(work), counts(options), events[cancelled], counts(landings), len(e.ledger), counts(statuses),
		events[began], events[edited], events[received], events[delivered])
}

func counts(of map[string]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(of)) {
		parts = append(parts, fmt.Sprint(of[name], " ", name))
	}
	return strings.Join(parts, ", ")
}
