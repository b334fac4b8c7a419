package chat_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/testkit/fakechat"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

var shortID = regexp.MustCompile(`[0-9a-f]{8}`)

// faultInjector decides what goes wrong with each request.
type faultInjector struct {
	outage atomic.Bool

	mu     sync.Mutex
	random *rand.Rand
	faults map[fakechat.FaultKind]int
	// tries and unanswered count, for each task, the requests and those that were posted
	// with no answer.
	tries, unanswered map[string]int
	refusedInOutage   int
}

func (w *faultInjector) decide(try fakechat.Try) (f fakechat.Fault) {
	w.mu.Lock()
	defer w.mu.Unlock()
	id := shortID.FindString(try.Raw)
	w.tries[id]++
	if w.outage.Load() {
		w.refusedInOutage++
		return fakechat.Fault{Kind: fakechat.DropBefore}
	}
	// The pauses double, so a long run of bad luck would only make the test slow.
	kinds := []fakechat.FaultKind{fakechat.RateLimit, fakechat.ServerError, fakechat.DropBefore, fakechat.DropAfter}
	if w.tries[id] <= 2 && w.random.IntN(10) == 0 {
		f = fakechat.Fault{Kind: kinds[w.random.IntN(len(kinds))], RetryAfter: time.Second}
	}
	w.faults[f.Kind]++
	if f.Kind == fakechat.DropAfter {
		w.unanswered[id]++
	}
	return f
}

type destination struct {
	fake fakechat.Fake
	at   chat.Address
}

func TestAThousandResultsArriveThroughFaultsAndKills(t *testing.T) {
	const tasks, places, rounds = 1000, 50, 4
	sky := &faultInjector{
		random:     rand.New(rand.NewPCG(1, 2)),
		faults:     map[fakechat.FaultKind]int{},
		tries:      map[string]int{},
		unanswered: map[string]int{},
	}
	var fakes []fakechat.Fake
	for _, channel := range channels {
		fakes = append(fakes, newFake(t, channel))
	}
	r, config := rig.New(t), ""
	for _, f := range fakes {
		f.Trouble(sky.decide)
		config += account(r, f, "")
	}
	r.Config(config)
	destinations := make([]destination, places)
	for i := range destinations {
		f := fakes[i%len(fakes)]
		destinations[i] = (destination{f, newPerson(f).dm})
		if i%2 == 0 {
			destinations[i].at = f.Thread(f.Group())
		}
	}
	posted := func() (n int) {
		for _, f := range fakes {
			n += len(f.Messages())
		}
		return n
	}

	// Each round but the last ends in a kill, with work running and messages on their way.
	ids := make([]task.ID, tasks)
	for round := range rounds {
		c := r.Client()
		var group errgroup.Group
		group.SetLimit(8)
		for i := round * tasks / rounds; i < (round+1)*tasks/rounds; i++ {
			group.Go(func() error {
				d := destinations[i%places]
				made, err := c.Submit(t.Context(), api.Submit{
					Common:  api.Common{Chat: api.Chat{Channel: d.fake.Channel(), To: d.at.To, ThreadID: d.at.Thread}},
					Request: task.Request{Command: []task.OSString{"true"}},
				})
				ids[i] = made.ID
				return err
			})
		}
		if err := group.Wait(); err != nil {
			t.Fatal(err)
		}
		if round == rounds-1 {
			break
		}
		rig.Eventually(t, "messages flow", func() bool { return posted() >= round*tasks/rounds+tasks/rounds/2 })
		sky.outage.Store(round == 1)
		if round == 1 {
			rig.Eventually(t, "the outage is felt", func() bool {
				sky.mu.Lock()
				defer sky.mu.Unlock()
				return sky.refusedInOutage >= places
			})
		}
		r.KillGateway()
		r.Run("gateway", "start")
		sky.outage.Store(false)
	}

	// The ledger's history gives the order in which the tasks ended.
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	var ended []task.ID
	delivered, done := 0, errors.New("done")
	err := r.Client().Events(ctx, api.EventQuery{After: new(int64)}, func(e task.Event) error {
		switch {
		case e.Kind == task.EventEnded && e.Status == task.Succeeded:
			ended = append(ended, e.TaskID)
		case e.Kind == task.EventEnded, e.Kind == task.EventDeliveryFailed:
			return fmt.Errorf("%+v", e)
		case e.Kind == task.EventDelivered:
			delivered++
			if delivered == tasks {
				return done
			}
		}
		return nil
	})
	if !errors.Is(err, done) {
		t.Fatalf("after %d deliveries: %v", delivered, err)
	}

	sky.mu.Lock()
	defer sky.mu.Unlock()
	seen := 0
	for place, d := range destinations {
		var want, got []string
		allowed := rounds - 1 // A kill catches one message at most on its way to a chat.
		for _, id := range ended {
			if slices.Index(ids, id)%places == place {
				want, allowed = append(want, id.Short()), allowed+sky.unanswered[id.Short()]
			}
		}
		for _, m := range postedIn(d.fake, d.at) {
			got = append(got, shortID.FindString(m.Text))
		}
		seen += len(got)
		if d.fake.Channel() == "discord" {
			allowed = 0
		}
		repeats := len(got) - len(want)
		if repeats > allowed {
			t.Errorf("%s %v has %d repeats, of which %d have a cause", d.fake.Channel(), d.at, repeats, allowed)
		}
		rig.Same(t, fmt.Sprint("the results in ", d.fake.Channel(), d.at), slices.Compact(got), want)
	}
	rig.Same(t, "messages elsewhere", posted()-seen, 0)
	rig.Same(t, "the kinds of fault that were met, and none", len(sky.faults), 5)
	t.Logf("%d repeats; faults %v, and %d in the outage", seen-tasks, sky.faults, sky.refusedInOutage)
	rig.Has(t, r.Run("tasks", "audit"), "is clean")
}
