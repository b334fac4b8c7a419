package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/flow"
	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

// dispatch starts all that may start, as dispatchers with endless slots would. Since they claim
// for as long as NextDue says so, it fails if that promises what Claim does not deliver.
func (w world) dispatch() (started []task.ID) {
	w.T.Helper()
	for range 200 {
		idle := true
		for _, lane := range task.Lanes() {
			due, found, err := w.NextDue(w.Ctx, lane)
			w.OK(err)
			claimed := IDs(Got(w.Claim(w.Ctx, lane, 1)).Must(w.T))
			if found && due <= w.Now() {
				idle = false
			} else if len(claimed) > 0 {
				w.T.Fatalf("claimed %v, which no dispatcher would have looked for", claimed)
			}
			started = append(started, claimed...)
		}
		if idle {
			return started
		}
	}
	w.T.Fatalf("a dispatcher would spin")
	return nil
}

func (w world) starts(what string, want ...task.ID) {
	w.T.Helper()
	Same(w.T, "started "+what, w.dispatch(), want)
}

func (w world) waitsFor(waiter, awaited task.ID) {
	w.T.Helper()
	w.OK(w.Write(w.Ctx, func(ctx context.Context, tx *ledger.Tx) error {
		return tx.AddWait(ctx, waiter, awaited, string(awaited))
	}))
}

func inLane(lane task.Lane) Option { return func(a *ledger.Admission) { a.Task.Lane = lane } }

var inLock = InQueue("lock")

func TestALockIsKeptThroughEveryWaitOfItsHolder(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustSetQueue("lock", 1)
		w.MustRun("holder", inLock, Retries(1))
		w.MustAdmit("next", inLock, Priority(9))
		w.MustAdmit("child", inLock, Parent("holder"))
		w.starts("while it works")
		w.MustProgress("holder", asking("1"))
		w.starts("while it asks")
		w.MustEnd("holder", task.Failed)
		w.starts("before its retry")
		w.Clock.Advance(time.Minute)
		w.starts("its retry", "holder")

		Got(w.ChangeTask(w.Ctx, "holder", func(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
			return tx.PauseInLane(ctx, t, t.Lane, "a model", tx.Now.Add(time.Minute))
		})).Must(t)
		w.starts("while it waits for a model")
		w.MustSetPaused(ledger.AllWork, true)
		w.Clock.Advance(time.Minute)
		w.starts("the rest of its attempt, in a pause", "holder")
		w.MustSetPaused(ledger.AllWork, false)

		Got(w.RecordGone(w.Ctx, w.MustTask("holder"), "no word")).Must(t)
		w.starts("while it is in doubt")
		w.MustEnd("holder", task.Lost)
		w.starts("once it is lost", "next")
	})
}

func TestAHolderLendsItsPlaceOnlyWhileItWaits(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustSetQueue("lock", 1)
		w.MustRun("parent", inLock)
		w.MustAdmit("stranger", inLock, Priority(9))
		w.MustRun("between", Parent("parent"))
		w.MustAdmit("first", inLock, Parent("between"))
		w.MustAdmit("second", inLock, Parent("parent"))
		w.waitsFor("parent", "between")
		w.starts("one task below it", "first")
		w.MustAdmit("deepest", inLock, Parent("first"))
		w.waitsFor("first", "deepest")
		w.starts("one below that", "deepest")
		Same(t, "places taken", Got(w.Queue(w.Ctx, "lock")).Must(t).Running, 1)

		w.MustEnd("deepest", task.Succeeded)
		w.starts("as its parent goes on")
		w.MustEnd("between", task.Succeeded)
		w.MustEnd("first", task.Succeeded)
		w.starts("as the top one goes on")
		w.waitsFor("parent", "stranger")
		w.starts("the one that it waits for", "stranger")
		w.MustEnd("parent", task.Succeeded)
		w.starts("while the borrower runs")
		w.MustEnd("stranger", task.Succeeded)
		w.starts("at last", "second")
		Same(t, "waits left", w.Column(`SELECT wait_id FROM task_waits`), nil)
	})
}

func TestAHolderLendsItsPlaceToWhatItsChildMustFollow(t *testing.T) {
	after := func(id task.ID) func(*ledger.Admission) {
		return func(a *ledger.Admission) { a.Needs = []ledger.Need{{Name: "1", ID: id}} }
	}
	onBoth(t, func(_ *testing.T, w world) {
		w.MustSetQueue("lock", 1)
		w.MustRun("parent", inLock)
		w.MustAdmit("stranger", inLock, Priority(9))
		w.MustAdmit("far", inLock)
		w.MustAdmit("near", inLock, after("far"))
		w.MustAdmit("child", inLock, Parent("parent"), after("near"))
		w.MustAdmit("sibling", inLock, Parent("parent"), Priority(-1))
		w.waitsFor("parent", "child")
		for _, id := range []task.ID{"far", "near", "child"} {
			w.starts("the next that is needed", id)
			w.starts("while the place is lent")
			w.MustEnd(id, task.Succeeded)
		}
		w.starts("as the parent goes on")

		w.waitsFor("parent", "sibling")
		w.starts("the other child", "sibling")
		w.MustAdmit("last", inLock, Parent("sibling"), after("parent"))
		w.MustAdmit("deepest", inLock, Parent("sibling"))
		w.waitsFor("sibling", "deepest")
		w.starts("though a task is to follow its grandparent", "deepest")
	})
}

func TestAFlowHoldsItsLockFromItsFirstStepToItsLast(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustSetQueue("lock", 1)
		w.MustRun("before", inLock)
		in := api.RunFlow{Source: `step = [{id = "a", run = "true"}, {id = "b", run = "true"},
			{id = "ok", approve = "Go on?", needs = ["a", "b"]}, {id = "c", run = "true", needs = ["ok"]}]`}
		in.Queue = "Lock"
		f := Got(flow.Flows{Ledger: w.Ledger, Admission: w.Admitter(t, "")}.Run(w.Ctx, "", in)).Must(t)
		a, b, ok, c := f.Steps[0].TaskID, f.Steps[1].TaskID, f.Steps[2].TaskID, f.Steps[3].TaskID
		w.MustAdmit("after", inLock, Owner(api.DefaultOwner))
		w.starts("while another has the lock")
		Same(t, "the flow", w.MustFlow(f.ID).Status, task.FlowQueued)
		w.MustEnd("before", task.Succeeded)
		for _, step := range []task.ID{a, b} {
			w.starts("one step at a time", step)
			w.MustEnd(step, task.Succeeded)
		}
		w.starts("while the flow asks")
		Got(w.Answer(w.Ctx, ok, task.Approval{Decision: task.Approved})).Must(t)
		w.starts("its last step", c)
		w.MustEnd(c, task.Succeeded)
		w.starts("after the flow", "after")
	})
}

func TestAPauseHoldsStartsAndRetriesButNoToolCall(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustSetQueue("q", 5)
		w.MustRun("again", InQueue("q"), Retries(1))
		w.MustAdmit("in", InQueue("q"))
		w.MustAdmit("out")
		w.MustSetPaused("q", true)
		w.MustSetPaused(ledger.AllWork, true)
		w.MustEnd("again", task.Failed)
		w.Clock.Advance(time.Hour)
		w.MustAdmit("call", inLane(task.LaneFree), func(a *ledger.Admission) { a.Task.Kind = task.KindExec })
		w.starts("in a pause", "call")
		Same(t, "its wait", w.MustTask("out").WaitingFor, "a resume, as all work is paused")
		Same(t, "its cause", w.MustTask("out").WaitCause, task.WaitPaused)
		Same(t, "the oldest wait for a slot", Got(w.Totals(w.Ctx)).Must(t).QueuedSince, 0)

		w.MustSetPaused(ledger.AllWork, false)
		Same(t, "its wait", w.MustTask("out").WaitingFor, ledger.WaitingForSlot)
		Same(t, "its wait", w.MustTask("in").WaitingFor, "the queue q, which is paused")
		Same(t, "the causes", []task.WaitCause{w.MustTask("out").WaitCause, w.MustTask("in").WaitCause},
			[]task.WaitCause{"", task.WaitPaused})
		w.starts("outside the queue", "out")
		w.MustSetPaused("q", false)
		w.starts("after the resume", "again", "in")
		Same(t, "the cause, once it runs", w.MustTask("in").WaitCause, "")
	})
}

func TestADelayedTaskWaitsForItsTimeAndThenItsTurn(t *testing.T) {
	onBoth(t, func(_ *testing.T, w world) {
		at := w.Now().Add(time.Hour)
		delayed := func(a *ledger.Admission) { a.Task.StartAt = at }
		w.MustSetQueue("lock", 1)
		w.MustRun("fails")
		w.MustAdmit("late", inLock, delayed)
		w.MustAdmit("later", delayed, func(a *ledger.Admission) {
			a.Needs = []ledger.Need{{ID: "fails", AnyEnd: true}}
		})
		w.MustAdmit("now", inLock)
		w.MustEnd("fails", task.Failed)
		w.Clock.Set(at - 1)
		w.starts("before the time", "now")
		Same(w.T, "the cause", w.MustTask("late").WaitCause, task.WaitStartTime)
		w.Clock.Set(at)
		w.starts("at the time", "later")
		Same(w.T, "the cause", w.MustTask("late").WaitCause, "")
		w.MustEnd("now", task.Succeeded)
		w.starts("once it has a place", "late")
	})
}

// TestWhatStartsFollowsTheRulesOfQueues compares the ledger with a list that is kept in the order of turns.
func TestWhatStartsFollowsTheRulesOfQueues(t *testing.T) {
	onBoth(t, func(t *testing.T, outer world) {
		rapid.Check(t, func(t *rapid.T) {
			w := world{World{Fixture: outer.Fixture, T: t, Ctx: outer.Ctx}}
			for _, table := range []string{"task_runs", "task_queue", "task_events"} {
				w.SQL(`DELETE FROM ` + table)
			}
			w.SQL(`UPDATE queues SET paused_at = NULL`)
			m := queueModel{world: w, limit: map[string]int{"a": 1, "b": 2}, paused: map[string]bool{}}
			for name, limit := range m.limit {
				w.MustSetQueue(name, limit)
			}
			t.Repeat(map[string]func(*rapid.T){
				"admit": m.admit, "admit more": m.admit, "end": m.end, "cancel": m.cancel, "front": m.front,
				"pause": m.pause, "limit": m.setLimit, "dispatch": m.check,
			})
			m.check(t)
		})
	})
}

type queueModel struct {
	world
	limit            map[string]int
	paused           map[string]bool
	waiting, running []task.Task
	made, fronts     int
}

func (m *queueModel) admit(t *rapid.T) {
	m.made++
	queue := rapid.SampledFrom([]string{"", "a", "a", "b"}).Draw(t, "queue")
	lane := rapid.SampledFrom([]task.Lane{task.LanePool, task.LaneCron}).Draw(t, "lane")
	priority := rapid.IntRange(-1, 1).Draw(t, "priority")
	m.waiting = append(m.waiting,
		m.MustAdmit(task.ID(fmt.Sprint(m.made)), InQueue(queue), inLane(lane), Priority(priority)))
}

func takeOne(t *rapid.T, from *[]task.Task) task.Task {
	if len(*from) == 0 {
		t.Skip("there is none")
	}
	i := rapid.IntRange(0, len(*from)-1).Draw(t, "which")
	taken := (*from)[i]
	*from = slices.Delete(*from, i, i+1)
	return taken
}

func (m *queueModel) end(t *rapid.T)    { m.MustEnd(takeOne(t, &m.running).ID, task.Succeeded) }
func (m *queueModel) cancel(t *rapid.T) { m.MustCancel(takeOne(t, &m.waiting).ID) }

func (m *queueModel) front(t *rapid.T) {
	moved := takeOne(t, &m.waiting)
	Got(m.MoveToFront(m.Ctx, moved.ID)).Must(t)
	m.fronts++
	moved.Priority = task.MaxPriority + m.fronts
	m.waiting = append(m.waiting, moved)
}

func (m *queueModel) pause(t *rapid.T) {
	name := rapid.SampledFrom([]string{ledger.AllWork, "a", "b"}).Draw(t, "queue")
	m.paused[name] = !m.paused[name]
	m.MustSetPaused(name, m.paused[name])
}

func (m *queueModel) setLimit(t *rapid.T) {
	m.limit["b"] = rapid.IntRange(1, 3).Draw(t, "limit")
	m.MustSetQueue("b", m.limit["b"])
}

func (m *queueModel) check(t *rapid.T) {
	slices.SortStableFunc(m.waiting, func(a, b task.Task) int { return b.Priority - a.Priority })
	taken := map[string]int{}
	for _, r := range m.running {
		taken[r.Queue]++
	}
	var want []task.ID
	m.waiting = slices.DeleteFunc(m.waiting, func(next task.Task) bool {
		isFull := next.Queue != "" && taken[next.Queue] >= m.limit[next.Queue]
		if isFull || m.paused[ledger.AllWork] || m.paused[next.Queue] {
			return false
		}
		taken[next.Queue]++
		want, m.running = append(want, next.ID), append(m.running, next)
		return true
	})
	started := m.dispatch()
	Same(t, "started", sorted(started), sorted(want))
	for _, lane := range task.Lanes() {
		var priorities []int
		for _, id := range started {
			r := m.running[slices.IndexFunc(m.running, func(r task.Task) bool { return r.ID == id })]
			if r.Lane == lane {
				priorities = append(priorities, -r.Priority)
			}
		}
		Same(t, "a lane starts the highest priority first", slices.IsSorted(priorities), true)
	}
}

// TestFamiliesInOneQueueAlwaysFinish has each task start children and wait for them, in any order.
func TestFamiliesInOneQueueAlwaysFinish(t *testing.T) {
	t.Parallel()
	outer := onSQLite(t)
	rapid.Check(t, func(t *rapid.T) {
		w := world{World{Fixture: outer.Fixture, T: t, Ctx: outer.Ctx}}
		for _, table := range []string{"task_runs", "task_queue", "task_events", "task_waits"} {
			w.SQL(`DELETE FROM ` + table)
		}
		limit := rapid.IntRange(1, 3).Draw(t, "limit")
		w.MustSetQueue("lock", limit)
		active := []task.ID{"a", "b", "c"}
		for _, id := range active {
			w.MustAdmit(id, inLock)
		}
		for made := 0; len(active) > 0; {
			w.dispatch()
			var working []task.Task
			for _, id := range active {
				hasChild := slices.ContainsFunc(active, func(c task.ID) bool {
					return strings.HasPrefix(string(c), string(id)+"/")
				})
				stored := w.MustTask(id)
				if stored.Status == task.Running && !hasChild {
					working = append(working, stored)
				}
			}
			inQueue := slices.DeleteFunc(slices.Clone(working), func(t task.Task) bool { return t.Queue == "" })
			if len(working) == 0 || len(inQueue) > limit {
				t.Fatalf("of %v, these work: %v", active, IDs(working))
			}
			next := takeOne(t, &working).ID
			children := rapid.IntRange(0, 2).Draw(t, "children")
			if children == 0 || made > 12 {
				w.MustEnd(next, task.Succeeded)
				active = slices.DeleteFunc(active, func(id task.ID) bool { return id == next })
				continue
			}
			for range children {
				made++
				child := task.ID(fmt.Sprint(next, "/", made))
				w.MustAdmit(child, Parent(next),
					InQueue(rapid.SampledFrom([]string{"lock", "lock", ""}).Draw(t, "queue")))
				w.waitsFor(next, child)
				active = append(active, child)
			}
		}
	})
}

func TestStartingATaskReadsNoneThatIsHeld(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	w.MustSetQueue("lock", 1)
	w.MustRun("holder", inLock)
	w.MustAdmit("child", inLock, Parent("holder"))
	w.MustAdmit("waits", inLock)
	w.MustAdmit("urgent")
	w.MustAdmit("call", inLane(task.LaneFree))
	w.waitsFor("holder", "child")
	Same(t, "started", sorted(w.dispatch()), []task.ID{"call", "child", "urgent"})
	w.MustEnd("child", task.Succeeded)

	// A row of the queue is found by its id, or as one of the first of its section. A task is found
	// by its id or its parent, or as one of the running.
	reads := regexp.MustCompile(`^(SCAN|SEARCH) (task_queue|task_runs|[qtca])\b`)
	narrow := regexp.MustCompile(`\((task_id=\?|parent_task_id=\?|queue=\? AND status=\?|idempotency_key=\?)\)` +
		`|task_queue_owner \(owner_key=\? AND queue=\? AND priority=\?\)|^SCAN a$`)
	inOrder := regexp.MustCompile(`task_queue_(\w+) \((lane=\? AND queue=\? AND stage=\?|queue=\?\))`)
	indexes := map[string]bool{}
	for _, query := range w.Prepared() {
		plan := w.Plan(query)
		sorts := strings.Contains(strings.Join(plan, "\n"), "TEMP B-TREE")
		for _, step := range plan {
			switch {
			case !reads.MatchString(step), narrow.MatchString(step):
			case inOrder.MatchString(step) && !sorts && strings.Contains(query, "LIMIT"):
				indexes[inOrder.FindStringSubmatch(step)[1]] = true
			default:
				t.Errorf("%s\nin the plan of\n%s", step, query[max(0, len(query)-400):])
			}
		}
	}
	Same(t, "the indexes of sections", indexes, map[string]bool{"order": true, "due": true, "places": true})
}

func TestANodeOfAFleetReadsNoTaskThatIsHeld(t *testing.T) {
	t.Parallel()
	f := Postgres(t)
	opts := f.Options()
	opts.Node = "a"
	f.Ledger = f.OpenWith(t, opts)
	w := world{NewWorld(t, f)}
	w.SQL(`INSERT INTO node_places (node, place) VALUES ('a', '')`)
	w.MustSetQueue("lock", 1)
	w.SQL(`INSERT INTO task_queue (task_id, owner_key, round, seq, not_before, queue, stage)
		SELECT n::text, 'owner', n, n, 0, 'lock', 2 FROM generate_series(1, 5000) n`)
	w.MustAdmit("holder", inLock, Priority(1))

	check := func(when string) {
		for range 8 { // After five runs, PostgreSQL may change to a plan that ignores the arguments.
			w.OK(w.Write(w.Ctx, func(ctx context.Context, tx *ledger.Tx) error {
				const rowsRead = `SELECT SUM(pg_stat_get_xact_tuples_returned(indexrelid))::bigint FROM pg_index
					WHERE indrelid = 'task_queue'::regclass`
				before, beforeErr := tx.Number(ctx, rowsRead)
				_, _, err := tx.NextDue(ctx, task.LanePool)
				after, afterErr := tx.Number(ctx, rowsRead)
				if after-before > 20 {
					t.Errorf("%s, one look at the queue read %d rows", when, after-before)
				}
				return errors.Join(beforeErr, err, afterErr)
			}))
		}
	}
	check("before there are statistics")
	w.SQL(`ANALYZE task_queue`)
	check("with a free place")
	w.starts("in the queue", "holder")
	check("with none")
	w.MustSetPaused("lock", true)
	check("in a pause")
	w.MustAdmit("urgent")
	w.starts("beside the queue", "urgent")
}
