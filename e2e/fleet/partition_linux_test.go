package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/pgserver"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// queuedWork is run as: work NAME QUEUE SECONDS. It appends to files that all nodes share, and that errand
// never reads. A queue has a file for each of its places. The work locks one, and the kernel frees that when the
// last of its processes is gone. So work that finds them all locked is one too many, whatever errand believes.
//
// With "hang" for its seconds, its first attempt goes on until it gets a file in released.
const queuedWork = `
take_place() {
	for place in places/$1.*; do
		exec 9< $place
		flock -n 9 && return
	done
	return 1
}
take_place $2 || echo "$1 on $WHERE found no place in $2" >> crowded
echo $WHERE >> began/$1
if [ $3 != hang ]; then
	sleep $3
elif mkdir hung/$1; then
	while [ ! -e released/$1 ]; do sleep 0.5; done
fi
echo $1 >> ended
`

var queueLimits = map[string]int{"lock": 1, "trio": 3}

// order is a command that a user asks for.
type order struct {
	name, queue, seconds string
	retries              int
}

// site is five nodes and their database, on a network.
type site struct {
	fleet
	network
	server *pgserver.Server
	// nodes are a to e. The first is never cut off, and the others have the label "edge".
	nodes []node

	mu     sync.Mutex
	orders []order
	// accepted has the id that errand printed, by the name of the order.
	accepted map[string]task.ID
}

func newSite(t *testing.T) *site {
	s := &site{network: newNetwork(t, "db", "a", "b", "c", "d", "e"), accepted: map[string]task.ID{}}
	var err error
	s.server, err = pgserver.NewInNamespace(s.hosts["db"].path(), s.hosts["db"].address)
	if errors.Is(err, pgserver.ErrMissing) {
		need.Skip(t, err.Error())
	}
	must(t, err)
	t.Cleanup(s.server.Remove)
	s.fleet = fleet{t, s.server.URL, t.TempDir()}
	must(t, os.WriteFile(filepath.Join(s.dir, "work"), []byte(queuedWork), 0o600))
	for _, dir := range []string{"places", "began", "hung", "released"} {
		must(t, os.Mkdir(filepath.Join(s.dir, dir), 0o700))
	}
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		settings := "labels = ['edge']\n[tasks]\nlost_after = '6s'\n"
		if name == "a" {
			settings = "[tasks]\nlost_after = '20s'\n"
		}
		n := s.add(name, settings)
		n.Binary = s.hosts[name].wrap(n.Binary)
		n.Run("gateway", "start")
		s.nodes = append(s.nodes, n)
	}
	for queue, limit := range queueLimits {
		s.nodes[0].Run("queues", "set", queue, "--max", strconv.Itoa(limit))
		for place := range limit {
			s.touch(fmt.Sprint("places/", queue, ".", place))
		}
	}
	return s
}

// submit does as a user would: the same key again, at the next node, until one prints an id.
func (s *site) submit(ctx context.Context, at int, o order, flags ...string) {
	s.mu.Lock()
	s.orders = append(s.orders, o)
	s.mu.Unlock()
	args := slices.Concat([]string{"run", "--key", o.name, "--queue", o.queue, "--retry", strconv.Itoa(o.retries)},
		flags, []string{"--", "sh", "work", o.name, o.queue, o.seconds})
	for ; ctx.Err() == nil; at++ {
		result := s.nodes[at%len(s.nodes)].Try(args...)
		if result.Code == 0 {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.accepted[o.name] = task.ID(strings.TrimSpace(result.Stdout))
			return
		}
		s.t.Logf("%s was refused: %s", o.name, result.Stderr)
	}
}

// load has a user at each node submit commands until stop is called, which waits for their last answers.
func (s *site) load() (stop func()) {
	var users sync.WaitGroup
	ctx, cancel := context.WithCancel(s.t.Context())
	for at, n := range s.nodes {
		users.Go(func() {
			for i := at; ctx.Err() == nil; i++ {
				o := order{name: fmt.Sprint(n.name, i), queue: "trio", seconds: "0.5", retries: i % 2}
				if i%3 == 0 {
					o.queue, o.seconds = "lock", "0.05"
				}
				s.submit(s.t.Context(), at, o)
				select {
				case <-time.After(1500 * time.Millisecond):
				case <-ctx.Done():
				}
			}
		})
	}
	s.t.Cleanup(users.Wait)
	return func() { cancel(); users.Wait() }
}

// hang starts work that keeps its place for as long as it lives, and returns its node.
func (s *site) hang(on string, o order) string {
	o.seconds = "hang"
	s.submit(s.t.Context(), 0, o, "--on", on, "--priority", "9")
	rig.Eventually(s.t, o.name+" hangs", func() bool {
		_, err := os.Stat(filepath.Join(s.dir, "hung", o.name))
		return err == nil
	})
	return s.lines("began/" + o.name)[0]
}

// fillQueues returns once each queue has had work for all of its places at once.
func (s *site) fillQueues(name string) {
	var last []string
	for queue, limit := range queueLimits {
		for place := range limit {
			o := order{name: fmt.Sprint(name, "-", queue, place), queue: queue, seconds: "1"}
			s.submit(s.t.Context(), 0, o, "--on", "a", "--priority", "5")
			last = append(last, o.name)
		}
	}
	s.awaitEnds(last...)
}

func (s *site) awaitEnds(names ...string) {
	for _, name := range names {
		rig.Eventually(s.t, name+" has ended", func() bool { return slices.Contains(s.lines("ended"), name) })
	}
}

func (s *site) awaitState(state task.NodeState, names ...string) {
	for _, name := range names {
		for deadline := time.Now().Add(rig.Patience); s.nodes[0].sees(name).State != state; {
			if time.Now().After(deadline) {
				s.t.Fatalf("the node %s is still not %s", name, state)
			}
			time.Sleep(500 * time.Millisecond) // Each look starts a command, and this wait is long.
		}
	}
}

// partition starts work that hangs on some nodes, and cuts those off until the others count them as lost. Work
// that is in no queue goes on meanwhile, and the rest would take any place that was wrongly free.
func (s *site) partition(name string, hanging map[string]order) {
	var nodes []string
	for on, o := range hanging {
		nodes = append(nodes, s.hang(on, o))
	}
	heal := s.cut(nodes...)
	s.awaitState(task.NodeLost, nodes...)
	a := s.nodes[0]
	rig.Same(s.t, "work in no queue", a.Wait(a.Start("run", "--", "sleep 1")).Status, task.Succeeded)
	heal()
	s.awaitState(task.NodeUp, nodes...)
	for _, o := range hanging {
		s.touch("released/" + o.name)
	}
	s.fillQueues(name)
}

// What ran, how often and beside what, is judged by what the commands wrote.
func TestFiveNodesKeepThePromiseThroughPartitionsASlowLinkAndARestartOfTheDatabase(t *testing.T) {
	t.Parallel()
	s, began := newSite(t), time.Now()
	a := s.nodes[0]
	done := func(step string) { t.Logf("%s at %s", step, time.Since(began).Round(time.Second)) }
	stopLoad := s.load()

	s.partition("one", map[string]order{"edge": {name: "may-retry", queue: "lock", retries: 1}})
	done("one node is back")
	s.partition("three", map[string]order{
		"b": {name: "in-lock", queue: "lock"},
		"c": {name: "in-trio", queue: "trio"},
		"d": {name: "also-in-trio", queue: "trio"},
	})
	done("three nodes are back")

	mend := s.slow("e")
	s.submit(t.Context(), 4, order{name: "slow", queue: "trio", seconds: "0.5", retries: 3}, "--on", "e")
	s.awaitEnds("slow")
	mend()
	done("the slow link is mended")

	s.submit(t.Context(), 0, order{name: "across", queue: "trio", seconds: "1"}, "--on", "a", "--priority", "9")
	s.awaitLines("began/across", 1)
	must(t, s.server.Crash())
	s.awaitEnds("across")
	must(t, s.server.Start())
	s.fillQueues("restarted")
	done("the database is back")

	stopLoad()
	for _, n := range s.nodes[1:] {
		rig.Same(t, "new work on "+n.name, a.Wait(a.Start("run", "--on", n.name, "--", "true")).Node, n.name)
	}
	s.judge()
	done("all has ended")
}

func (s *site) judge() {
	t, tasks := s.t, map[task.ID]task.Task{}
	rig.Eventually(t, "every task has ended", func() bool {
		all := s.nodes[0].Tasks()
		for _, stored := range all {
			tasks[stored.ID] = stored
		}
		return !slices.ContainsFunc(all, func(t task.Task) bool { return t.Status.Active() })
	})
	rig.Same(t, "work that was over its queue's limit", strings.Join(s.lines("crowded"), "\n"), "")
	ended, byNode := s.lines("ended"), map[string]int{}
	for _, o := range s.orders {
		stored, runs := tasks[s.accepted[o.name]], s.lines("began/"+o.name)
		byNode[stored.Node]++
		if stored.Status != task.Succeeded || !slices.Contains(ended, o.name) || len(runs) != 1 {
			t.Errorf("%+v ran on %q, and its task is %+v", o, runs, stored)
		}
	}
	t.Logf("%d tasks, by node %v", len(s.orders), byNode)
}
