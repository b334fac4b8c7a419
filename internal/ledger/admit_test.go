package ledger_test

import (
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestSubmissionsThatRaceWithOneKeyGetOneTask(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		ledgers := []*ledger.Ledger{w.Ledger, w.OpenAgain(t)}
		answers := make([]Result[task.Task], 16)
		var wg sync.WaitGroup
		for i := range answers {
			wg.Go(func() {
				answers[i] = Got(ledgers[i%2].Admit(w.Ctx, Admission(task.ID(fmt.Sprint("t", i)), Key("k"))))
			})
		}
		wg.Wait()
		for _, answer := range answers {
			Same(t, "the tasks", w.List(ledger.Filter{}), []task.ID{answer.Must(t).ID})
		}
		Same(t, "tasks started", len(w.MustClaim(16)), 1)
	})
}

func TestAdmittingAnIDAgainReturnsTheTaskAsItStands(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("t")
		ended := w.MustEnd("t", task.Failed)
		Same(t, "the task", w.MustAdmit("t"), ended)
		Same(t, "claimed", w.MustClaim(1), nil)
		Same(t, "another task without a key", w.MustAdmit("u").ID, "u")
	})
}

func TestTheRequestKeepsBytesThatAreNotText(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		request := task.Request{Command: []task.OSString{"cat", "caf\xe9", "a\x00b"}, Dir: "/tmp/\xff", Retries: 2}
		admitted := w.MustAdmit("t", func(a *ledger.Admission) { a.Request = &request })
		Same(t, "the request", Got(w.Request(w.Ctx, "t")).Must(t), request)
		Same(t, "attempts", admitted.MaxAttempts, 3)
	})
}

func TestWorkThatRunsElsewhereIsRunningAtOnceAndTakesNoSlot(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		admitted := w.MustAdmit("t", Remote, func(a *ledger.Admission) { a.Lease = time.Minute })
		Same(t, "status", admitted.Status, task.Running)
		Same(t, "lease", Got(w.Lease(w.Ctx, "t")).Must(t), time.Minute)
		Same(t, "underway", IDs(Got(w.Underway(w.Ctx)).Must(t)), []task.ID{"t"})
		Same(t, "working",
			Got(w.Working(w.Ctx, task.LanePool, []task.Runner{task.RunnerProcess, task.RunnerAgent})).Must(t), nil)
		Same(t, "claimed", w.MustClaim(1), nil)
	})
}

func TestAParentFromAnotherLedgerIsDropped(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		Same(t, "parent", w.MustAdmit("t", Parent("stranger")).ParentTaskID, "")
	})
}

func TestNULAndInvalidUTF8AreStoredAsReplacementCharacters(t *testing.T) {
	const dirty, cleaned = "a\x00b\xff日本", "a\uFFFDb\uFFFD日本"
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("t", Agent, Owner(dirty), Key(dirty), Notify(task.StateChanges), func(a *ledger.Admission) {
			a.Task.Text, a.Task.Label, a.Task.Dir, a.Destination = dirty, dirty, dirty, dirty
			a.Task.Detail = json.RawMessage("\"\xff\"")
		})
		report := ledger.Progress{Summary: dirty, Approvals: []task.Approval{{ID: "1", Title: dirty}}}
		w.MustProgress("t", report)
		before := w.History("t")
		w.MustProgress("t", report)
		Same(t, "history after the same report", w.History("t"), before)
		Got(w.Cancel(w.Ctx, "t", dirty)).Must(t)
		Got(w.EndAttempt(w.Ctx, w.MustTask("t"), task.Ending{Status: task.Cancelled, Summary: dirty}, report)).Must(t)
		notice, _, err := w.NextNotice(w.Ctx, dirty)
		w.OK(err)
		w.OK(w.RecordAttempt(w.Ctx, notice, ledger.Attempt{Error: dirty, RetryAt: w.Now() + 1, Hold: true}))

		stored := Got(w.Lookup(w.Ctx, dirty)).Must(t)
		for _, text := range []string{
			stored.Text, stored.Label, stored.Dir, stored.Key, stored.Error, stored.Result(), stored.DeliveryError,
		} {
			Same(t, "stored text", text, cleaned)
		}
		Same(t, "the task with that key", w.MustAdmit("u", Key(dirty)).ID, "t")

		Got(w.Task(w.Ctx, dirty)).Is(t, ledger.ErrNotFound)
		Same(t, "events", w.MustEvents(dirty), nil)
		Same(t, "approvals", Got(w.Approvals(w.Ctx, dirty)).Must(t), nil)
		Same(t, "the list", w.List(ledger.Filter{Runtime: dirty}), nil)
	})
}
