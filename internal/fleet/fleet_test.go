package fleet_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

// world lets the tests add shorthands of their own.
type world struct{ World }

func onBoth(t *testing.T, test func(*testing.T, world)) {
	OnBoth(t, func(t *testing.T, w World) { test(t, world{w}) })
}

const lease, grace = time.Minute, time.Hour

// join returns the same database as a node sees it.
func (w world) join(t *testing.T, name string, labels ...string) world {
	opts, f := w.Options(), *w.Fixture
	opts.Node = name
	f.Ledger = w.OpenWith(t, opts)
	w.OK(fleet.Register(w.Ctx, f.Ledger, fleet.Member{
		Node:      task.Node{Labels: labels},
		PublicKey: "key of " + name,
		Lease:     lease,
		Grace:     grace,
	}))
	return world{World{Fixture: &f, T: t, Ctx: w.Ctx}}
}

// pass moves the database's clock on, by moving the leases back. The nodes that are given
// have renewed theirs throughout.
func (w world) pass(d time.Duration, inTouch ...world) {
	w.SQL(`UPDATE nodes SET seen_at = seen_at - $1, up_since = up_since - $1`, d.Milliseconds())
	for _, n := range inTouch {
		w.SQL(`UPDATE nodes SET seen_at = seen_at + $1 WHERE name = $2`, d.Milliseconds(), n.Node())
	}
}

func (w world) judge() (said []string) {
	for _, v := range Got(fleet.ApplyVerdicts(w.Ctx, w.Ledger)).Must(w.T) {
		said = append(said, v.Name+" "+string(v.Due))
	}
	return said
}

func on(label string) Option { return func(a *ledger.Admission) { a.Task.On = label } }

func TestANodeClaimsOnlyWhatIsPlacedForIt(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		a, b := w.join(t, "a"), w.join(t, "b", "gpu")
		a.MustAdmit("gpu", on("gpu"))
		a.MustAdmit("named", on("b"))
		a.MustAdmit("any")
		a.MustAdmit("arm", on("arm"))
		Same(t, "a's", a.MustClaim(9), []task.ID{"any"})
		Same(t, "b's", b.MustClaim(9), []task.ID{"gpu", "named"})
		Same(t, "b's slots",
			len(Got(b.Working(w.Ctx, task.LanePool, []task.Runner{task.RunnerProcess, task.RunnerAgent})).Must(t)), 2)
		Same(t, "the last says why", strings.HasSuffix(a.MustTask("arm").WaitingFor, "label arm"), true)
		w.join(t, "c", "arm")
		Same(t, "and then", a.MustTask("arm").WaitingFor, "a free slot")
	})
}

func TestOnlyWhatMayHaveRunIsLostWithItsNode(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		a, b := w.join(t, "a"), w.join(t, "b")
		launched, claimed, retried := b.MustRun("launched"), b.MustRun("claimed"), b.MustRun("retried", Retries(1))
		w.OK(b.MarkLaunched(w.Ctx, launched))
		w.OK(b.MarkLaunched(w.Ctx, retried))

		w.pass(grace-lease, a)
		Same(t, "within the grace period", a.judge(), []string{"b away"})
		Same(t, "nothing moves", a.MustClaim(9), nil)
		w.pass(lease, a)
		Same(t, "after it", a.judge(), []string{"b lost"})
		w.Clock.Advance(time.Minute)
		Same(t, "what goes on", len(a.MustClaim(9)), 2)
		Same(t, "attempts", []int{a.MustTask("claimed").Attempt, a.MustTask("retried").Attempt}, []int{1, 2})

		Got(0, b.MarkLaunched(w.Ctx, claimed)).Is(t, ledger.ErrMoved)
		for _, stale := range []task.Task{launched, claimed, retried} {
			Got(b.EndAttempt(w.Ctx, stale, task.Ending{Status: task.Succeeded}, ledger.Progress{})).Must(t)
		}
		Same(t, "after b's late news", []task.Status{
			a.MustTask("launched").Status, a.MustTask("claimed").Status, a.MustTask("retried").Status,
		},
			[]task.Status{task.Lost, task.Running, task.Running})
		Same(t, "b's abandoned attempts", len(Got(fleet.AbandonedAttempts(w.Ctx, b.Reader)).Must(t)), 2)
		Same(t, "b may renew without joining again", Got(fleet.RenewLease(w.Ctx, b.Ledger)).Must(t), false)
	})
}

func TestWorkInAQueueKeepsItsPlaceUntilItsNodeIsRemoved(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		a, b := w.join(t, "a"), w.join(t, "b")
		a.MustSetQueue("lock", 1)
		toPerson := func(a *ledger.Admission) { a.Task.Origin = &task.Origin{Channel: task.ChannelCommand} }
		w.OK(b.MarkLaunched(w.Ctx, b.MustRun("holder", InQueue("lock"), Notify(task.DoneOnly), toPerson)))
		a.MustAdmit("next", InQueue("lock"))

		w.pass(10*grace, a)
		Same(t, "the verdict", a.judge(), []string{"b lost"})
		Same(t, "what starts beside it", a.MustClaim(9), nil)
		Same(t, "its wait", a.MustTask("holder").WaitCause, task.WaitLostNode)
		Same(t, "the notices", a.Column(`SELECT type FROM task_outbox`), []string{ledger.NoticeProgress})
		a.MustCancel("holder")
		Same(t, "after a cancel that cannot reach it", a.MustClaim(9), nil)

		w.OK(fleet.Remove(w.Ctx, a.Ledger, "b"))
		Same(t, "its end", a.MustTask("holder").Status, task.Cancelled)
		Same(t, "the notices then", a.Column(`SELECT type FROM task_outbox`), []string{"task.cancelled"})
		Same(t, "what starts then", a.MustClaim(9), []task.ID{"next"})
	})
}

func TestTheCommandOfAnAgentInAQueueWaitsForItsNodeToo(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		a, b := w.join(t, "a"), w.join(t, "b")
		a.MustSetQueue("lock", 1)
		isCall := func(a *ledger.Admission) { a.Task.Kind = task.KindExec }
		b.MustRun("queued agent", InQueue("lock"))
		b.MustRun("free agent")
		w.OK(b.MarkLaunched(w.Ctx, b.MustRun("kept", Parent("queued agent"), isCall)))
		w.OK(b.MarkLaunched(w.Ctx, b.MustRun("given up", Parent("free agent"), isCall)))

		w.pass(10*grace, a)
		a.judge()
		Same(t, "the commands", []task.Status{a.MustTask("kept").Status, a.MustTask("given up").Status},
			[]task.Status{task.Running, task.Lost})
	})
}

func TestTimeWithoutTheDatabaseCountsAgainstNoNode(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		a, _ := w.join(t, "a"), w.join(t, "b")
		w.pass(10 * grace)
		Same(t, "before any has renewed", a.judge(), nil)
		Got(fleet.RenewLease(w.Ctx, a.Ledger)).Must(t)
		Same(t, "when the first is back", a.judge(), nil)
		w.pass(grace, a)
		Same(t, "a grace period later", a.judge(), []string{"b lost"})
	})
}

func TestADutyHasOneHolder(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		a, b := w.join(t, "a"), w.join(t, "b")
		holds := func(n world) bool {
			return len(Got(fleet.HoldDuties(w.Ctx, n.Ledger, []string{"cron"})).Must(t)) == 1
		}
		Same(t, "at first", []bool{holds(a), holds(b), holds(a)}, []bool{true, false, true})
		w.pass(lease, b)
		Same(t, "once a's lease is over", holds(b), true)
		Got(fleet.RenewLease(w.Ctx, a.Ledger)).Must(t)
		Same(t, "a, when it is back", holds(a), false)
		w.OK(fleet.Drain(w.Ctx, a.Ledger, "b", true))
		Same(t, "while b drains", []bool{holds(b), holds(a), holds(b)}, []bool{true, true, false})

		w.join(t, "a")
		Got(fleet.RenewLease(w.Ctx, a.Ledger)).Is(t, fleet.ErrReplaced)
	})
}

func TestAFileIsCopiedWholeOrNotAtAll(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, content := range [][]byte{bytes.Repeat([]byte("large\x00"), 400_000), []byte("small"), {}} {
			w.OK(fleet.CopyFile(w.Ctx, w.Ledger, "/a/file", bytes.NewReader(content)))
			var read bytes.Buffer
			w.OK(fleet.ReadFile(w.Ctx, w.Reader, "/a/file", Got(fleet.FileSum(w.Ctx, w.Reader, "/a/file")).Must(t),
				&read))
			Same(t, "the content", bytes.Equal(read.Bytes(), content), true)
			Got(0, fleet.ReadFile(w.Ctx, w.Reader, "/a/file", "an older sum", &read)).Is(t, ledger.ErrConflict)
		}
		w.Clock.Advance(8 * 24 * time.Hour)
		w.OK(fleet.DeleteUnused(w.Ctx, w.Ledger))
		Same(t, "past the retention", Got(fleet.FileSum(w.Ctx, w.Reader, "/a/file")).Must(t), "")
	})
}

func TestTheCopiesOfATasksLogsArePrunedWithIt(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, id := range []task.ID{"ended", "running"} {
			w.MustRun(id)
			w.OK(fleet.CopyLog(w.Ctx, w.Ledger, fleet.LogKey{TaskID: id}, fleet.LogPiece{End: 1, Data: []byte("x")}))
		}
		w.MustEnd("ended", task.Succeeded)
		w.Clock.Advance(KeepEnded)
		w.Sweep()
		Same(t, "the copies", w.Column(`SELECT task_id FROM log_copies`), []string{"running"})
	})
}
