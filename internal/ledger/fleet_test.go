package ledger_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

const lease, grace = time.Minute, time.Hour

// join returns the same database as a node sees it.
func (w world) join(t *testing.T, name string, labels ...string) world {
	opts, f := w.Options(), *w.Fixture
	opts.Node = name
	f.Ledger = w.OpenWith(t, opts)
	w.ok(f.Join(w.ctx, ledger.Member{
		Node:      task.Node{Labels: labels},
		PublicKey: "key of " + name,
		Lease:     lease,
		Grace:     grace,
	}))
	return world{&f, t, w.ctx}
}

// pass moves the database's clock on, by moving the leases back. The nodes that are given
// have renewed theirs throughout.
func (w world) pass(d time.Duration, inTouch ...world) {
	w.sql(`UPDATE nodes SET seen_at = seen_at - $1, up_since = up_since - $1`, d.Milliseconds())
	for _, n := range inTouch {
		w.sql(`UPDATE nodes SET seen_at = seen_at + $1 WHERE name = $2`, d.Milliseconds(), n.Node())
	}
}

func (w world) judge() (said []string) {
	for _, v := range got(w.JudgeNodes(w.ctx)).must(w.t) {
		said = append(said, v.Name+" "+string(v.Due))
	}
	return said
}

func on(label string) option { return func(a *ledger.Admission) { a.Task.On = label } }

func TestANodeClaimsOnlyWhatIsPlacedForIt(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		a, b := w.join(t, "a"), w.join(t, "b", "gpu")
		a.admit("gpu", on("gpu"))
		a.admit("named", on("b"))
		a.admit("any")
		a.admit("arm", on("arm"))
		same(t, "a's", a.claim(9), []task.ID{"any"})
		same(t, "b's", b.claim(9), []task.ID{"gpu", "named"})
		same(t, "b's slots", len(got(b.Working(w.ctx, task.LanePool)).must(t)), 2)
		same(t, "the last says why", strings.HasSuffix(a.task("arm").WaitingFor, "label arm"), true)
		w.join(t, "c", "arm")
		same(t, "and then", a.task("arm").WaitingFor, "a free slot")
	})
}

func TestOnlyWhatMayHaveRunIsLostWithItsNode(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		a, b := w.join(t, "a"), w.join(t, "b")
		launched, claimed, retried := b.run("launched"), b.run("claimed"), b.run("retried", retries(1))
		w.ok(b.Launching(w.ctx, launched))
		w.ok(b.Launching(w.ctx, retried))

		w.pass(grace-lease, a)
		same(t, "within the grace period", a.judge(), []string{"b away"})
		same(t, "nothing moves", a.claim(9), nil)
		w.pass(lease, a)
		same(t, "after it", a.judge(), []string{"b lost"})
		w.Clock.Advance(time.Minute)
		same(t, "what goes on", len(a.claim(9)), 2)
		same(t, "attempts", []int{a.task("claimed").Attempt, a.task("retried").Attempt}, []int{1, 2})

		got(0, b.Launching(w.ctx, claimed)).is(t, ledger.ErrMoved)
		for _, stale := range []task.Task{launched, claimed, retried} {
			got(b.EndAttempt(w.ctx, stale, task.Ending{Status: task.Succeeded}, ledger.Progress{})).must(t)
		}
		same(t, "after b's late news", []task.Status{
			a.task("launched").Status, a.task("claimed").Status, a.task("retried").Status,
		},
			[]task.Status{task.Lost, task.Running, task.Running})
		same(t, "b's strays", len(got(b.Strays(w.ctx)).must(t)), 2)
		same(t, "b may renew without joining again", got(b.Renew(w.ctx)).must(t), false)
	})
}

func TestTimeWithoutTheDatabaseCountsAgainstNoNode(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		a, _ := w.join(t, "a"), w.join(t, "b")
		w.pass(10 * grace)
		same(t, "before any has renewed", a.judge(), nil)
		got(a.Renew(w.ctx)).must(t)
		same(t, "when the first is back", a.judge(), nil)
		w.pass(grace, a)
		same(t, "a grace period later", a.judge(), []string{"b lost"})
	})
}

func TestADutyHasOneHolder(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		a, b := w.join(t, "a"), w.join(t, "b")
		holds := func(n world) bool { return len(got(n.HoldDuties(w.ctx, []string{"cron"})).must(t)) == 1 }
		same(t, "at first", []bool{holds(a), holds(b), holds(a)}, []bool{true, false, true})
		w.pass(lease, b)
		same(t, "once a's lease is over", holds(b), true)
		got(a.Renew(w.ctx)).must(t)
		same(t, "a, when it is back", holds(a), false)
		w.ok(a.Drain(w.ctx, "b", true))
		same(t, "while b drains", []bool{holds(b), holds(a), holds(b)}, []bool{true, true, false})

		w.join(t, "a")
		got(a.Renew(w.ctx)).is(t, ledger.ErrReplaced)
	})
}

func TestAFileIsCopiedWholeOrNotAtAll(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, content := range [][]byte{bytes.Repeat([]byte("large\x00"), 400_000), []byte("small"), {}} {
			w.ok(w.CopyFile(w.ctx, "/a/file", bytes.NewReader(content)))
			var read bytes.Buffer
			w.ok(w.ReadFile(w.ctx, "/a/file", got(w.FileSum(w.ctx, "/a/file")).must(t), &read))
			same(t, "the content", bytes.Equal(read.Bytes(), content), true)
			got(0, w.ReadFile(w.ctx, "/a/file", "an older sum", &read)).is(t, ledger.ErrConflict)
		}
		w.Clock.Advance(8 * 24 * time.Hour)
		w.ok(w.TidyCopies(w.ctx))
		same(t, "past the retention", got(w.FileSum(w.ctx, "/a/file")).must(t), "")
	})
}

func TestAListenerHearsEveryCommitOfOtherProcessesInOrder(t *testing.T) {
	t.Parallel()
	w := world{ledgertest.Postgres(t), t, t.Context()}
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	changed, stop := w.Watch(ledger.TopicEvents)
	defer stop()
	wg.Go(func() { w.Listen(ctx) })
	const writers, each = 4, 25
	for i := range writers {
		other := w.OpenAgain(t)
		wg.Go(func() {
			for n := range each {
				if _, err := other.Admit(ctx, admission(task.ID(fmt.Sprint(i, "-", n)))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for cursor := int64(0); cursor < writers*each; {
		<-changed
		for _, e := range got(w.Events(ctx, "", cursor, 1000)).must(t) {
			same(t, "the next event", e.ID, cursor+1)
			cursor = e.ID
		}
	}
}
