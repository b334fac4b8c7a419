package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func woke(watcher <-chan struct{}) bool {
	select {
	case <-watcher:
		return true
	default:
		return false
	}
}

func TestAChangeThatFailsLeavesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		watcher, stop := w.Watch(ledger.TopicTask("refused"))
		defer stop()
		w.MustAdmit("first")
		refused := errors.New("refused")
		err := w.Write(w.Ctx, func(ctx context.Context, tx *ledger.Tx) error {
			_, err := tx.Admit(ctx, Admission("refused"))
			return errors.Join(err, refused)
		})
		Same(t, "refused", errors.Is(err, refused), true)
		w.MustAdmit("last")
		Same(t, "claimed", w.MustClaim(5), []task.ID{"first", "last"})
		Same(t, "event ids", w.Column(`SELECT event_id FROM task_events ORDER BY event_id`),
			[]string{"1", "2", "3", "4"})
		Same(t, "a watcher of the refused task woke", woke(watcher), false)
	})
}

func TestALaterWriterCannotCommitAheadOfAnEarlierEvent(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		other := w.OpenAgain(t)
		later := make(chan error, 1)
		var seen Result[[]task.Event]
		w.OK(w.Write(w.Ctx, func(ctx context.Context, tx *ledger.Tx) error {
			_, err := tx.Admit(ctx, Admission("slow"))
			go func() { later <- Got(other.Admit(w.Ctx, Admission("quick"))).Err }()
			seen = Got(other.Events(w.Ctx, "", 0, 10))
			return err
		}))
		w.OK(<-later)
		Same(t, "events before the commit", seen.Must(t), nil)
		Same(t, "order", w.Column(`SELECT task_id FROM task_events ORDER BY event_id`), []string{"slow", "quick"})
	})
}

func TestACursorMissesNoEventOfManyWritersOnTwoLedgers(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		const writers, eventsEach = 30, 3
		ledgers := []*ledger.Ledger{w.Ledger, w.OpenAgain(t)}
		done := make(chan error, writers)
		var wg sync.WaitGroup
		defer wg.Wait()
		for i := range writers {
			wg.Go(func() {
				id := task.ID(fmt.Sprint("t", i))
				_, admitted := ledgers[i%2].Admit(w.Ctx, Admission(id, Remote, Notify(task.DoneOnly)))
				_, ended := ledgers[1-i%2].ReportEnd(w.Ctx, id, task.Ending{Status: task.Succeeded})
				done <- errors.Join(admitted, ended)
			})
		}
		var cursor int64
		for range writers {
			w.OK(<-done)
			for _, e := range Got(w.Events(w.Ctx, "", cursor, 1000)).Must(t) {
				Same(t, "the next event", e.ID, cursor+1)
				cursor = e.ID
			}
		}
		Same(t, "events", []int64{cursor, Got(w.LastEventID(w.Ctx)).Must(t)}, []int64{
			writers * eventsEach, writers * eventsEach,
		})
		Same(t, "backlog", Got(w.Backlog(w.Ctx)).Must(t), ledger.Backlog{Notices: writers})
	})
}

func TestACommitWakesThoseWhoWatchWhatItTouched(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("t", Notify(task.DoneOnly))
		want := map[ledger.Topic]bool{
			ledger.TopicEvents: true, ledger.TopicQueue(task.LanePool): true, ledger.TopicOutbox: true,
			ledger.TopicTask("t"): true, ledger.TopicDestination(Webhook): true,
			ledger.TopicTask("other"): false, ledger.TopicDestination("other"): false,
		}
		watchers := map[ledger.Topic]<-chan struct{}{}
		for topic := range want {
			watcher, stop := w.Watch(topic)
			defer stop()
			watchers[topic] = watcher
		}
		stopped, stop := w.Watch(ledger.TopicEvents)
		stop()

		w.MustEnd("t", task.Succeeded)
		for topic, watcher := range watchers {
			Same(t, string(topic), woke(watcher), want[topic])
		}
		w.WakeAll()
		Same(t, "woken with all", woke(watchers[ledger.TopicTask("other")]), true)
		Same(t, "woken after it stopped", woke(stopped), false)
	})
}

func TestAClosedLedgerRefusesWrites(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.OK(w.Close())
		if _, err := w.Admit(w.Ctx, Admission("t")); err == nil {
			t.Error("a closed ledger admitted a task")
		}
	})
}
