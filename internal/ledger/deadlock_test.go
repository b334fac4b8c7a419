package ledger_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/flow"
	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

// breaks looks for a deadlock, and wants just these tasks to have failed so far.
func (w world) breaks(what string, want ...task.ID) {
	w.T.Helper()
	w.OK(w.BreakDeadlock(w.Ctx))
	Same(w.T, "failed "+what, sorted(w.List(ledger.Filter{Status: task.Failed})), sorted(want))
}

func (w world) startsAndAwaits(parent, child task.ID, queue string) {
	w.T.Helper()
	w.Clock.Advance(time.Second)
	w.MustAdmit(child, Parent(parent), InQueue(queue))
	w.waitsFor(parent, child)
}

func TestTheTaskThatClosesADeadlockFails(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustSetQueue("x", 1)
		w.MustSetQueue("y", 2)
		w.MustRun("a", InQueue("x"))
		w.MustRun("b", InQueue("y"))
		w.MustRun("busy", InQueue("y"))
		w.MustAdmit("stranger", InQueue("x"))
		w.startsAndAwaits("a", "a in y", "y")
		w.startsAndAwaits("b", "between", "")
		w.starts("outside the queues", "between")
		w.startsAndAwaits("between", "b in x", "x")
		w.breaks("while a holder works")
		w.startsAndAwaits("busy", "busy in y", "y")
		w.breaks("while a place can be lent")
		w.starts("in a lent place", "busy in y")
		w.breaks("while a borrower works")
		w.waitsFor("busy in y", "b")
		w.breaks("once nothing can move", "b in x")
		Same(t, "the reason", w.MustTask("b in x").Error, "deadlock: the queue x is held by task a ("+
			w.MustTask("a").Text+"), which cannot end before this one; "+
			"have all tasks take the queues x and y in the same order")
		w.breaks("after that", "b in x")
		w.starts("while both locks are held")
	})
}

func TestFlowsThatTakeTwoLocksInOppositeOrderDoNotBothWait(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		flows := flow.Flows{Ledger: w.Ledger, Admission: w.Admitter(t, "")}
		run := func(queue, source string) api.Flow {
			in := api.RunFlow{Source: source}
			in.Queue = queue
			w.Clock.Advance(time.Second)
			return Got(flows.Run(w.Ctx, "", in)).Must(t)
		}
		const steps = `step = [{id = "a", run = "true"}, {id = "b", run = "true", needs = ["a"], queue = %q},
			{id = "c", run = "true", needs = ["b"]}]`
		w.MustSetQueue("x", 1)
		w.MustSetQueue("y", 1)
		first, second := run("x", fmt.Sprintf(steps, "y")), run("y", fmt.Sprintf(steps, "x"))
		for _, id := range w.dispatch() {
			w.breaks("while a first step runs")
			w.MustEnd(id, task.Succeeded)
		}
		w.breaks("in the later flow", second.Steps[1].TaskID, second.Own.ID)
		w.starts("the other's step", first.Steps[1].TaskID)

		// The first flow holds x and y now. Its step waits for a whole flow that a holder of z waits for too.
		w.MustSetQueue("z", 1)
		w.MustRun("script", InQueue("z"))
		w.startsAndAwaits(first.Steps[1].TaskID, "in z", "z")
		inner := run("y", `step = [{id = "a", run = "true"}]`)
		w.waitsFor("script", inner.Own.ID)
		w.OK(w.BreakDeadlock(w.Ctx))
		Same(t, "a flow that never started", w.MustFlow(inner.ID).Status, task.FlowCancelled)
		Same(t, "its reason", strings.HasPrefix(w.MustTask(inner.Own.ID).Error, "deadlock: the queue y"), true)
	})
}

// TestScriptsThatTakeLocksInAnyOrderAllEnd has each script take its locks one inside the other. None may fail if
// all take them in the same order.
func TestScriptsThatTakeLocksInAnyOrderAllEnd(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	random, deadlocks := rand.New(rand.NewPCG(21, 3)), 0
	for round := range 30 {
		inOrder, queues := round%3 == 0, []string{"x", "y", "z"}
		for _, name := range queues {
			w.MustSetQueue(name, 1+random.IntN(4)/3)
		}
		// toTake has, for each active task, the locks that it has yet to take through a child.
		toTake := map[task.ID][]string{}
		var active []task.ID
		for script := range 4 {
			locks := slices.Clone(queues)
			random.Shuffle(len(locks), func(i, j int) { locks[i], locks[j] = locks[j], locks[i] })
			locks = locks[:2+random.IntN(2)]
			if inOrder {
				slices.Sort(locks)
			}
			id := task.ID(fmt.Sprint(round, "-", script))
			w.MustAdmit(id, InQueue(locks[0]))
			active, toTake[id] = append(active, id), locks[1:]
		}
		for len(active) > 0 {
			w.OK(w.BreakDeadlock(w.Ctx))
			w.dispatch()
			before := len(active)
			active = slices.DeleteFunc(active, func(id task.ID) bool { return w.MustTask(id).Status == task.Failed })
			deadlocks += before - len(active)
			working := slices.DeleteFunc(slices.Clone(active), func(id task.ID) bool {
				return w.MustTask(id).Status != task.Running || slices.Contains(active, id+"/")
			})
			if len(working) == 0 || inOrder && len(active) < before {
				t.Fatalf("round %d: %d failed, and of %v these work: %v", round, before-len(active), active, working)
			}
			next := working[random.IntN(len(working))]
			if len(toTake[next]) == 0 {
				w.MustEnd(next, task.Succeeded)
				active = slices.DeleteFunc(active, func(id task.ID) bool { return id == next })
				continue
			}
			w.startsAndAwaits(next, next+"/", toTake[next][0])
			active = append(active, next+"/")
			toTake[next+"/"], toTake[next] = toTake[next][1:], nil
		}
	}
	Same(t, "some rounds had a deadlock", deadlocks > 0, true)
}
