package ledger_test

import (
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

func TestSubmissionsThatRaceWithOneKeyGetOneTask(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		ledgers := []*ledger.Ledger{w.Ledger, w.OpenAgain(t)}
		answers := make([]result[task.Task], 16)
		var wg sync.WaitGroup
		for i := range answers {
			wg.Go(func() {
				answers[i] = got(ledgers[i%2].Admit(w.ctx, admission(task.ID(fmt.Sprint("t", i)), key("k"))))
			})
		}
		wg.Wait()
		for _, answer := range answers {
			same(t, "the tasks", w.list(ledger.Filter{}), []task.ID{answer.must(t).ID})
		}
		same(t, "tasks started", len(w.claim(16)), 1)
	})
}

func TestAdmittingAnIDAgainReturnsTheTaskAsItStands(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("t")
		ended := w.end("t", task.Failed)
		same(t, "the task", w.admit("t"), ended)
		same(t, "claimed", w.claim(1), nil)
		same(t, "another task without a key", w.admit("u").ID, "u")
	})
}

func TestTheRequestKeepsBytesThatAreNotText(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		request := task.Request{Command: []task.OSString{"cat", "caf\xe9", "a\x00b"}, Dir: "/tmp/\xff", Retries: 2}
		admitted := w.admit("t", func(a *ledger.Admission) { a.Request = &request })
		same(t, "the request", got(w.Request(w.ctx, "t")).must(t), request)
		same(t, "attempts", admitted.MaxAttempts, 3)
	})
}

func TestWorkThatRunsElsewhereIsRunningAtOnceAndTakesNoSlot(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		admitted := w.admit("t", remote, func(a *ledger.Admission) { a.Lease = time.Minute })
		same(t, "status", admitted.Status, task.Running)
		same(t, "lease", got(w.Lease(w.ctx, "t")).must(t), time.Minute)
		same(t, "underway", ids(got(w.Underway(w.ctx)).must(t)), []task.ID{"t"})
		same(t, "working", got(w.Working(w.ctx, task.LanePool)).must(t), nil)
		same(t, "claimed", w.claim(1), nil)
	})
}

func TestAParentFromAnotherLedgerIsDropped(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		same(t, "parent", w.admit("t", parent("stranger")).ParentTaskID, "")
	})
}

func TestNULAndInvalidUTF8AreStoredAsReplacementCharacters(t *testing.T) {
	const dirty, cleaned = "a\x00b\xff日本", "a\uFFFDb\uFFFD日本"
	onBoth(t, func(t *testing.T, w world) {
		w.run("t", agent, owner(dirty), key(dirty), notify(task.StateChanges), func(a *ledger.Admission) {
			a.Task.Text, a.Task.Label, a.Task.Dir, a.Destination = dirty, dirty, dirty, dirty
			a.Task.Detail = json.RawMessage("\"\xff\"")
		})
		report := ledger.Progress{Summary: dirty, Approvals: []task.Approval{{ID: "1", Title: dirty}}}
		w.progress("t", report)
		before := w.history("t")
		w.progress("t", report)
		same(t, "history after the same report", w.history("t"), before)
		got(w.Cancel(w.ctx, "t", dirty)).must(t)
		got(w.EndAttempt(w.ctx, w.task("t"), task.Ending{Status: task.Cancelled, Summary: dirty}, report)).must(t)
		notice, _, err := w.NextNotice(w.ctx, dirty)
		w.ok(err)
		w.ok(w.RecordAttempt(w.ctx, notice, ledger.Attempt{Error: dirty, RetryAt: w.Now() + 1, Hold: true}))

		stored := got(w.Lookup(w.ctx, dirty)).must(t)
		for _, text := range []string{
			stored.Text, stored.Label, stored.Dir, stored.Key, stored.Error, stored.Result(), stored.DeliveryError,
		} {
			same(t, "stored text", text, cleaned)
		}
		same(t, "the task with that key", w.admit("u", key(dirty)).ID, "t")

		got(w.Task(w.ctx, dirty)).is(t, ledger.ErrNotFound)
		got(w.LookupFlow(w.ctx, dirty+"?")).is(t, ledger.ErrNotFound)
		same(t, "events", w.events(dirty), nil)
		same(t, "approvals", got(w.Approvals(w.ctx, dirty)).must(t), nil)
		same(t, "the list", w.list(ledger.Filter{Runtime: dirty}), nil)
	})
}
