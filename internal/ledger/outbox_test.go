package ledger_test

import (
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/audit"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

func (w world) nextNotice() ledger.Notice {
	w.t.Helper()
	n, found, err := w.NextNotice(w.ctx, hook)
	if !found {
		w.t.Fatalf("no notice is owed (error: %v)", err)
	}
	return n
}

// attempt tries the next notice, and returns it.
func (w world) attempt(a ledger.Attempt) ledger.Notice {
	w.t.Helper()
	n := w.nextNotice()
	w.ok(w.RecordAttempt(w.ctx, n, a))
	return n
}

// deliverAll sends what is owed, and returns the task and type of each notice.
func (w world) deliverAll() (sent []string) {
	w.t.Helper()
	for got(w.Backlog(w.ctx)).must(w.t).Notices > 0 {
		n := w.attempt(ledger.Attempt{})
		sent = append(sent, string(n.TaskID)+" "+n.Type)
	}
	return sent
}

// owe runs a task to a success that is owed to the webhook.
func (w world) owe(id task.ID, options ...option) {
	w.t.Helper()
	w.run(id, append([]option{notify(task.DoneOnly)}, options...)...)
	w.end(id, task.Succeeded)
}

func TestEachPolicySendsWhatItPromises(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for policy, want := range map[task.NotifyPolicy][]string{
			task.Silent:   nil,
			task.DoneOnly: {"done_only task.succeeded"},
			task.StateChanges: {
				"state_changes task.running", "state_changes task.progress", "state_changes task.succeeded",
			},
		} {
			id := w.run(task.ID(policy), notify(policy)).ID
			w.progress(id, ledger.Progress{Summary: "busy"})
			sent := w.deliverAll()
			same(t, "delivery before the end", w.end(id, task.Succeeded).Delivery == task.DeliveryPending, want != nil)
			same(t, "notices", append(sent, w.deliverAll()...), want)
			same(t, "delivered", w.task(id).Delivery == task.Delivered, want != nil)
		}
	})
}

func TestTheDestinationDecidesWhetherAResultIsOwed(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.owe("no destination", func(a *ledger.Admission) { a.Destination = "" })
		w.owe("no origin", func(a *ledger.Admission) { a.Task.Origin = nil })
		same(t, "delivery", w.task("no destination").Delivery, task.DeliveryNotApplicable)
		same(t, "notices", w.deliverAll(), []string{"no origin task.succeeded"})
	})
}

func TestNewerNewsSupersedesUnsentProgress(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("t", notify(task.StateChanges))
		same(t, "the status in the notice", w.attempt(ledger.Attempt{}).Task.Status, task.Running)
		w.progress("t", ledger.Progress{Summary: "one"})
		w.progress("t", ledger.Progress{Summary: "two"})
		onItsWay := w.nextNotice()
		same(t, "progress", onItsWay.Task.Progress, "two")
		w.end("t", task.Succeeded)
		w.ok(w.RecordAttempt(w.ctx, onItsWay, ledger.Attempt{}))
		same(t, "delivery", w.task("t").Delivery, task.DeliveryPending)
		same(t, "notices", w.deliverAll(), []string{"t task.succeeded"})
	})
}

func TestADelayedNoticeHoldsUpOnlyItsOwnTask(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.owe("slow", notify(task.StateChanges))
		w.owe("other")
		retryAt := w.Now().Add(time.Minute)
		first := w.attempt(ledger.Attempt{Error: "no answer", Uncertain: true, RetryAt: retryAt})
		same(t, "the error", w.task("slow").DeliveryError, "no answer")
		same(t, "history", w.history("slow")[3:], []task.EventKind{task.EventDeliveryUncertain})
		same(t, "sent meanwhile", w.attempt(ledger.Attempt{}).TaskID, "other")

		again := w.nextNotice()
		same(t, "id, attempts and due time", []any{again.ID(), again.Attempts, again.Due},
			[]any{first.ID(), 1, retryAt})
		same(t, "notices", w.deliverAll(), []string{"slow task.running", "slow task.succeeded"})
		same(t, "the error", w.task("slow").DeliveryError, "")
	})
}

func TestAHoldDelaysOneDestinationAndKeepsItsOrder(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.owe("first")
		w.owe("second")
		w.owe("elsewhere", func(a *ledger.Admission) { a.Destination = "command" })
		same(t, "destinations", got(w.Destinations(w.ctx)).must(t), []string{"command", hook})
		until := w.Now().Add(40 * time.Second)
		w.attempt(ledger.Attempt{Error: "429", RetryAt: until, Hold: true})

		free, _, err := w.NextNotice(w.ctx, "command")
		w.ok(err)
		same(t, "due elsewhere", free.Due, 0)
		w.ok(w.RecordAttempt(w.ctx, free, ledger.Attempt{}))
		same(t, "due", w.nextNotice().Due, until)
		w.Clock.Set(until)
		same(t, "notices", w.deliverAll(), []string{"first task.succeeded", "second task.succeeded"})
		same(t, "destinations", got(w.Destinations(w.ctx)).must(t), nil)
	})
}

func TestAFailedResultBlocksNothingAndCanBeSentAgainUnderItsID(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.owe("t")
		w.owe("later")
		first := w.attempt(ledger.Attempt{Error: "410 Gone"})
		failed := w.task("t")
		same(t, "the task", []any{failed.Status, failed.Delivery, failed.DeliveryError}, []any{
			task.Succeeded, task.DeliveryFailed, "410 Gone",
		})
		same(t, "notices", w.deliverAll(), []string{"later task.succeeded"})
		same(t, "blocked", w.list(ledger.Filter{Blocked: true}), []task.ID{"t"})

		w.Clock.Advance(time.Hour)
		same(t, "delivery", got(w.Redeliver(w.ctx, "t")).must(t).Delivery, task.DeliveryPending)
		again := w.attempt(ledger.Attempt{})
		same(t, "id and start", []any{again.ID(), again.OwedSince}, []any{first.ID(), w.Now()})
		same(t, "delivery", w.task("t").Delivery, task.Delivered)
		got(w.Redeliver(w.ctx, "t")).is(t, ledger.ErrConflict)
	})
}

func TestGivingUpOnEarlierNewsStillLetsTheResultThrough(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.owe("t", notify(task.StateChanges))
		w.attempt(ledger.Attempt{Error: "400"})
		same(t, "notices", w.deliverAll(), []string{"t task.succeeded"})
		same(t, "delivery", w.task("t").Delivery, task.Delivered)
	})
}

func TestDismissSettlesALossOrAnUndeliveredResultAndNothingElse(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.owe("owed")
		onItsWay := w.nextNotice()
		dismissed := got(w.Dismiss(w.ctx, "owed")).must(t)
		same(t, "delivery", dismissed.Delivery, task.DeliveryDismissed)
		same(t, "the mark of a known loss", dismissed.DismissedAt, 0)
		w.ok(w.RecordAttempt(w.ctx, onItsWay, ledger.Attempt{Error: "503", RetryAt: w.Now() + 1}))
		same(t, "the task", w.task("owed"), dismissed)
		same(t, "notices", w.deliverAll(), nil)

		w.run("lost")
		got(w.Dismiss(w.ctx, "lost")).is(t, ledger.ErrConflict)
		w.end("lost", task.Lost)
		same(t, "dismissed at", got(w.Dismiss(w.ctx, "lost")).must(t).DismissedAt, w.Now())
	})
}

func TestAPolicyCanChangeWhileTheTaskRuns(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("hushed", notify(task.StateChanges))
		w.run("heard", notify(task.Silent))
		w.owe("ended", notify(task.Silent))
		for id, policy := range map[task.ID]task.NotifyPolicy{
			"hushed": task.Silent,
			"heard":  task.DoneOnly,
			"ended":  task.DoneOnly,
		} {
			got(w.SetNotify(w.ctx, id, policy)).must(t)
		}
		same(t, "delivery when hushed", w.end("hushed", task.Failed).Delivery, task.DeliveryNotApplicable)
		same(t, "delivery when too late", w.task("ended").Delivery, task.DeliveryNotApplicable)
		w.end("heard", task.Failed)
		same(t, "notices", w.deliverAll(), []string{"heard task.failed"})
	})
}

func TestADeliveryThatFailsForAMinuteNeedsAPerson(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		check := func(when string, want ...task.ID) {
			t.Helper()
			listed := got(w.Undelivered(w.ctx, ledger.Selection{}, ledger.Cursor{}, 10)).must(t)
			same(t, "undelivered "+when, sorted(ids(listed.Tasks)), want)
			survey := got(w.Survey(w.ctx)).must(t)
			var found []task.ID
			for _, f := range audit.Find(audit.Input{Now: w.Now(), Tasks: survey.Tasks}) {
				same(t, "the finding", f.Code, api.DeliveryFailed)
				same(t, "it gives the cause", strings.HasSuffix(f.Detail, ": 503"), true)
				found = append(found, f.Task.ID)
			}
			same(t, "in the audit "+when, sorted(found), want)
		}
		w.owe("first")
		w.owe("behind")
		w.attempt(ledger.Attempt{Error: "503", RetryAt: w.Now().Add(time.Hour), Hold: true})
		w.Clock.Advance(time.Minute - time.Millisecond)
		w.owe("later")
		check("within the minute")
		w.Clock.Advance(time.Millisecond)
		check("after a minute", "behind", "first")
		w.Clock.Advance(time.Minute)
		check("after two", "behind", "first", "later")
		got(w.Dismiss(w.ctx, "behind")).must(t)
		check("after a dismissal", "first", "later")
		w.Clock.Advance(time.Hour)
		w.deliverAll()
		check("once delivered")
	})
}
