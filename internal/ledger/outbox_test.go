package ledger_test

import (
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/audit"
	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func (w world) nextNotice() ledger.Notice {
	w.T.Helper()
	n, found, err := w.NextNotice(w.Ctx, Webhook)
	if !found {
		w.T.Fatalf("no notice is in the outbox (error: %v)", err)
	}
	return n
}

// attempt tries the next notice, and returns it.
func (w world) attempt(a ledger.Attempt) ledger.Notice {
	w.T.Helper()
	n := w.nextNotice()
	w.OK(w.RecordAttempt(w.Ctx, n, a))
	return n
}

// deliverAll sends what is owed, and returns the task and type of each notice.
func (w world) deliverAll() (sent []string) {
	w.T.Helper()
	for Got(w.Backlog(w.Ctx)).Must(w.T).Notices > 0 {
		n := w.attempt(ledger.Attempt{})
		sent = append(sent, string(n.TaskID)+" "+n.Type)
	}
	return sent
}

// endWithNotice runs a task to a success that is to be sent to the webhook.
func (w world) endWithNotice(id task.ID, options ...Option) {
	w.T.Helper()
	w.MustRun(id, append([]Option{Notify(task.DoneOnly)}, options...)...)
	w.MustEnd(id, task.Succeeded)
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
			id := w.MustRun(task.ID(policy), Notify(policy)).ID
			w.MustProgress(id, ledger.Progress{Summary: "busy"})
			sent := w.deliverAll()
			Same(t, "delivery before the end", w.MustEnd(id, task.Succeeded).Delivery == task.DeliveryPending,
				want != nil)
			Same(t, "notices", append(sent, w.deliverAll()...), want)
			Same(t, "delivered", w.MustTask(id).Delivery == task.Delivered, want != nil)
		}
	})
}

func TestTheDestinationDecidesWhetherAResultIsUnsent(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.endWithNotice("no destination", func(a *ledger.Admission) { a.Destination = "" })
		w.endWithNotice("no origin", func(a *ledger.Admission) { a.Task.Origin = nil })
		Same(t, "delivery", w.MustTask("no destination").Delivery, task.DeliveryNotApplicable)
		Same(t, "notices", w.deliverAll(), []string{"no origin task.succeeded"})
	})
}

func TestNewerNewsSupersedesUnsentProgress(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("t", Notify(task.StateChanges))
		Same(t, "the status in the notice", w.attempt(ledger.Attempt{}).Task.Status, task.Running)
		w.MustProgress("t", ledger.Progress{Summary: "one"})
		w.MustProgress("t", ledger.Progress{Summary: "two"})
		onItsWay := w.nextNotice()
		Same(t, "progress", onItsWay.Task.Progress, "two")
		w.MustEnd("t", task.Succeeded)
		w.OK(w.RecordAttempt(w.Ctx, onItsWay, ledger.Attempt{}))
		Same(t, "delivery", w.MustTask("t").Delivery, task.DeliveryPending)
		Same(t, "notices", w.deliverAll(), []string{"t task.succeeded"})
	})
}

func TestADelayedNoticeHoldsUpOnlyItsOwnTask(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.endWithNotice("slow", Notify(task.StateChanges))
		w.endWithNotice("other")
		retryAt := w.Now().Add(time.Minute)
		first := w.attempt(ledger.Attempt{Error: "no answer", Uncertain: true, RetryAt: retryAt})
		Same(t, "the error", w.MustTask("slow").DeliveryError, "no answer")
		Same(t, "history", w.History("slow")[3:], []task.EventKind{task.EventDeliveryUncertain})
		Same(t, "sent meanwhile", w.attempt(ledger.Attempt{}).TaskID, "other")

		again := w.nextNotice()
		Same(t, "id, attempts and due time", []any{again.ID(), again.Attempts, again.Due},
			[]any{first.ID(), 1, retryAt})
		Same(t, "notices", w.deliverAll(), []string{"slow task.running", "slow task.succeeded"})
		Same(t, "the error", w.MustTask("slow").DeliveryError, "")
	})
}

func TestAHoldDelaysOneDestinationAndKeepsItsOrder(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.endWithNotice("first")
		w.endWithNotice("second")
		w.endWithNotice("elsewhere", func(a *ledger.Admission) { a.Destination = "command" })
		Same(t, "destinations", Got(w.Destinations(w.Ctx)).Must(t), []string{"command", Webhook})
		until := w.Now().Add(40 * time.Second)
		w.attempt(ledger.Attempt{Error: "429", RetryAt: until, Hold: true})

		free, _, err := w.NextNotice(w.Ctx, "command")
		w.OK(err)
		Same(t, "due elsewhere", free.Due, 0)
		w.OK(w.RecordAttempt(w.Ctx, free, ledger.Attempt{}))
		Same(t, "due", w.nextNotice().Due, until)
		w.Clock.Set(until)
		Same(t, "notices", w.deliverAll(), []string{"first task.succeeded", "second task.succeeded"})
		Same(t, "destinations", Got(w.Destinations(w.Ctx)).Must(t), nil)
	})
}

func TestAFailedResultBlocksNothingAndCanBeSentAgainUnderItsID(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.endWithNotice("t")
		w.endWithNotice("later")
		first := w.attempt(ledger.Attempt{Error: "410 Gone"})
		failed := w.MustTask("t")
		Same(t, "the task", []any{failed.Status, failed.Delivery, failed.DeliveryError}, []any{
			task.Succeeded, task.DeliveryFailed, "410 Gone",
		})
		Same(t, "notices", w.deliverAll(), []string{"later task.succeeded"})
		Same(t, "blocked", w.List(ledger.Filter{Blocked: true}), []task.ID{"t"})

		w.Clock.Advance(time.Hour)
		Same(t, "delivery", Got(w.Redeliver(w.Ctx, "t")).Must(t).Delivery, task.DeliveryPending)
		again := w.attempt(ledger.Attempt{})
		Same(t, "id and start", []any{again.ID(), again.EnqueuedAt}, []any{first.ID(), w.Now()})
		Same(t, "delivery", w.MustTask("t").Delivery, task.Delivered)
		Got(w.Redeliver(w.Ctx, "t")).Is(t, ledger.ErrConflict)
	})
}

func TestGivingUpOnEarlierNewsStillLetsTheResultThrough(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.endWithNotice("t", Notify(task.StateChanges))
		w.attempt(ledger.Attempt{Error: "400"})
		Same(t, "notices", w.deliverAll(), []string{"t task.succeeded"})
		Same(t, "delivery", w.MustTask("t").Delivery, task.Delivered)
	})
}

func TestDismissSettlesALossOrAnUndeliveredResultAndNothingElse(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.endWithNotice("unsent")
		onItsWay := w.nextNotice()
		dismissed := Got(w.Dismiss(w.Ctx, "unsent")).Must(t)
		Same(t, "delivery", dismissed.Delivery, task.DeliveryDismissed)
		Same(t, "the mark of a known loss", dismissed.DismissedAt, 0)
		w.OK(w.RecordAttempt(w.Ctx, onItsWay, ledger.Attempt{Error: "503", RetryAt: w.Now() + 1}))
		Same(t, "the task", w.MustTask("unsent"), dismissed)
		Same(t, "notices", w.deliverAll(), nil)

		w.MustRun("lost")
		Got(w.Dismiss(w.Ctx, "lost")).Is(t, ledger.ErrConflict)
		w.MustEnd("lost", task.Lost)
		Same(t, "dismissed at", Got(w.Dismiss(w.Ctx, "lost")).Must(t).DismissedAt, w.Now())
	})
}

func TestAPolicyCanChangeWhileTheTaskRuns(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("hushed", Notify(task.StateChanges))
		w.MustRun("heard", Notify(task.Silent))
		w.endWithNotice("ended", Notify(task.Silent))
		for id, policy := range map[task.ID]task.NotifyPolicy{
			"hushed": task.Silent,
			"heard":  task.DoneOnly,
			"ended":  task.DoneOnly,
		} {
			Got(w.SetNotify(w.Ctx, id, policy)).Must(t)
		}
		Same(t, "delivery when hushed", w.MustEnd("hushed", task.Failed).Delivery, task.DeliveryNotApplicable)
		Same(t, "delivery when too late", w.MustTask("ended").Delivery, task.DeliveryNotApplicable)
		w.MustEnd("heard", task.Failed)
		Same(t, "notices", w.deliverAll(), []string{"heard task.failed"})
	})
}

func TestADeliveryThatFailsForAMinuteNeedsAPerson(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		check := func(when string, want ...task.ID) {
			t.Helper()
			listed := Got(w.Undelivered(w.Ctx, ledger.Selection{}, ledger.Cursor{}, 10)).Must(t)
			Same(t, "undelivered "+when, sorted(IDs(listed.Tasks)), want)
			survey := Got(w.Survey(w.Ctx)).Must(t)
			var found []task.ID
			for _, f := range audit.Find(audit.Input{Now: w.Now(), Tasks: survey.Tasks}) {
				Same(t, "the finding", f.Code, api.DeliveryFailed)
				Same(t, "it gives the cause", strings.HasSuffix(f.Detail, ": 503"), true)
				found = append(found, f.Task.ID)
			}
			Same(t, "in the audit "+when, sorted(found), want)
		}
		w.endWithNotice("first")
		w.endWithNotice("behind")
		w.attempt(ledger.Attempt{Error: "503", RetryAt: w.Now().Add(time.Hour), Hold: true})
		w.Clock.Advance(time.Minute - time.Millisecond)
		w.endWithNotice("later")
		check("within the minute")
		w.Clock.Advance(time.Millisecond)
		check("after a minute", "behind", "first")
		w.Clock.Advance(time.Minute)
		check("after two", "behind", "first", "later")
		Got(w.Dismiss(w.Ctx, "behind")).Must(t)
		check("after a dismissal", "first", "later")
		w.Clock.Advance(time.Hour)
		w.deliverAll()
		check("once delivered")
	})
}
