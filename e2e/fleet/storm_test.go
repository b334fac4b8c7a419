package fleet_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// What ran and what was told are judged by what the commands wrote and the receiver got.
func TestThreeGatewaysKeepThePromiseThroughKillsAFreezeAndACrashOfTheDatabase(t *testing.T) {
	const tasks, submitters = 2000, 6
	f, server := onOwnServer(t)
	hooks, random := f.receiver(), rand.New(rand.NewPCG(9, 9))
	nodes := []node{f.start("a", patient), f.start("b", patient), f.start("c", hasty)}
	nodes[0].Run("cron", "add", "--name", "tick", "--every", "1s", "--missed", "all", "--overlap", "allow", "--command",
		"echo $ERRAND_TASK_ID >> ticks")

	var clients [3]atomic.Pointer[client.Client]
	for i, n := range nodes {
		clients[i].Store(n.Client())
	}
	ids := make([]task.ID, tasks)
	var next atomic.Int32
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for range submitters {
		wg.Go(func() {
			for i := next.Add(1) - 1; i < tasks; i = next.Add(1) - 1 {
				ids[i] = task.ID(uuid.NewString())
				in := api.Submit{Common: api.Common{TaskID: ids[i], Webhook: hooks.url}, Request: task.Request{
					Command: []task.OSString{task.OSString(fmt.Sprintf("echo $ERRAND_TASK_ID >> ran; exit %d", i%2))},
					Dir:     task.OSString(f.dir),
				}}
				// As a caller would: the same id again, at the next gateway, until one accepts it.
				for try := i; !submit(ctx, clients[try%3].Load(), in) && ctx.Err() == nil; {
					try++
				}
			}
		})
	}

	after := func(n int) { f.awaitLines("ran", n) }
	kill := func() {
		i := random.IntN(2)
		nodes[i].KillGateway()
		clients[i].Store(nodes[i].Client())
	}
	for n := 50; n <= 500; n += 75 {
		after(n)
		kill()
	}
	after(600)
	thaw := nodes[2].freeze()
	rig.Eventually(t, "the frozen node is given up", func() bool { return nodes[0].sees("c").State == task.NodeLost })
	thaw()
	after(1200)
	must(t, server.Crash())
	must(t, server.Start())
	for n := 1400; n <= 1800; n += 100 {
		after(n)
		kill()
	}
	wg.Wait()
	for _, id := range ids {
		hooks.await(t, string(id))
	}
	nodes[0].Run("cron", "disable", "tick")
	var all []task.Task
	rig.Eventually(t, "every task has ended", func() bool {
		all = nodes[1].Tasks()
		return !slices.ContainsFunc(all, func(t task.Task) bool { return t.Status.Active() })
	})

	runs, byID, dueTimes := map[task.ID]int{}, map[task.ID]task.Task{}, map[string]bool{}
	for _, id := range append(f.lines("ran"), f.lines("ticks")...) {
		runs[task.ID(id)]++
		if runs[task.ID(id)] > 1 {
			t.Errorf("task %s ran twice", id)
		}
	}
	for _, stored := range all {
		byID[stored.ID] = stored
		if dueTimes[stored.RunID] {
			t.Errorf("the job fired twice as %s", stored.RunID)
		}
		dueTimes[stored.RunID] = true
	}
	onNode, lost := map[string]int{}, 0
	for i, id := range ids {
		stored, want := byID[id], []task.Status{task.Succeeded, task.Failed}[i%2]
		onNode[stored.Node]++
		if stored.Status == task.Lost && stored.Node == "c" {
			lost++
		} else if stored.Status != want || runs[id] != 1 {
			t.Errorf("task %s ran %d times and is %s, not %s: %+v", id, runs[id], stored.Status, want, stored)
		}
		for _, n := range hooks.about(id) {
			if n.Data.Status != stored.Status ||
				n.header.Get("Webhook-Id") != hooks.about(id)[0].header.Get("Webhook-Id") {
				t.Errorf("task %s is %s, and the notice %s says %s", id, stored.Status, n.header.Get("Webhook-Id"),
					n.Data.Status)
			}
		}
	}
	var endedTwice int
	must(t, ledgertest.Dial(t, f.url).QueryRowContext(t.Context(),
		`SELECT COUNT(*) FROM (SELECT 1 FROM task_events WHERE kind = 'ended'
			GROUP BY task_id HAVING COUNT(*) > 1) twice`).Scan(&endedTwice))
	rig.Same(t, "tasks that ended twice", endedTwice, 0)
	rig.Same(t, "each node ran some, the job ticked, and only a node's slots were lost",
		[]bool{len(onNode) == 3, len(f.lines("ticks")) > 3, lost <= 16}, []bool{true, true, true})
	t.Logf("by node %v; %d lost with the frozen one; %d ticks", onNode, lost, len(f.lines("ticks")))
}

// submit reports whether a gateway accepted a task in good time.
func submit(ctx context.Context, c *client.Client, in api.Submit) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := c.Submit(ctx, in)
	return err == nil
}
