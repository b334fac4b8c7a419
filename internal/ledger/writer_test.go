package ledger_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

func rang(bell <-chan struct{}) bool {
	select {
	case <-bell:
		return true
	default:
		return false
	}
}

func TestAChangeThatFailsDoesNotSpoilItsGroup(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		bell, stop := w.Watch(ledger.TopicTask("refused"))
		defer stop()
		var failed []bool
		for _, err := range w.CommitAsGroup(w.ctx,
			ledger.Change{Admit: admission("first")},
			ledger.Change{Admit: admission("bad row"), SQL: `INSERT INTO event_counter VALUES (NULL)`},
			ledger.Change{Admit: admission("bad query"), SQL: `SELECT nothing FROM nowhere`},
			ledger.Change{Admit: admission("refused"), Meanwhile: func() error { return errors.New("refused") }},
			ledger.Change{Admit: admission("last")},
		) {
			failed = append(failed, err != nil)
		}
		same(t, "failed", failed, []bool{false, true, true, true, false})
		same(t, "claimed", w.claim(5), []task.ID{"first", "last"})
		same(t, "event ids", w.column(`SELECT event_id FROM task_events ORDER BY event_id`),
			[]string{"1", "2", "3", "4"})
		same(t, "a watcher of the refused task woke", rang(bell), false)
	})
}

func TestALaterWriterCannotCommitAheadOfAnEarlierEvent(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		other := w.OpenAgain(t)
		later := make(chan error, 1)
		var seen result[[]task.Event]
		w.ok(w.CommitAsGroup(w.ctx, ledger.Change{Admit: admission("slow"), Meanwhile: func() error {
			go func() { later <- got(other.Admit(w.ctx, admission("quick"))).err }()
			seen = got(other.Events(w.ctx, "", 0, 10))
			return nil
		}})[0])
		w.ok(<-later)
		same(t, "events before the commit", seen.must(t), nil)
		same(t, "order", w.column(`SELECT task_id FROM task_events ORDER BY event_id`), []string{"slow", "quick"})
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
				_, admitted := ledgers[i%2].Admit(w.ctx, admission(id, remote, notify(task.DoneOnly)))
				_, ended := ledgers[1-i%2].ReportEnd(w.ctx, id, task.Ending{Status: task.Succeeded})
				done <- errors.Join(admitted, ended)
			})
		}
		var cursor int64
		for range writers {
			w.ok(<-done)
			for _, e := range got(w.Events(w.ctx, "", cursor, 1000)).must(t) {
				same(t, "the next event", e.ID, cursor+1)
				cursor = e.ID
			}
		}
		same(t, "events", []int64{cursor, got(w.LastEventID(w.ctx)).must(t)}, []int64{
			writers * eventsEach, writers * eventsEach,
		})
		same(t, "backlog", got(w.Backlog(w.ctx)).must(t), ledger.Backlog{Notices: writers})
	})
}

func TestACommitWakesThoseWhoWatchWhatItTouched(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("t", notify(task.DoneOnly))
		want := map[ledger.Topic]bool{
			ledger.TopicEvents: true, ledger.TopicQueue(task.LanePool): true, ledger.TopicOutbox: true,
			ledger.TopicTask("t"): true, ledger.TopicDestination(hook): true,
			ledger.TopicTask("other"): false, ledger.TopicDestination("other"): false,
		}
		bells := map[ledger.Topic]<-chan struct{}{}
		for topic := range want {
			bell, stop := w.Watch(topic)
			defer stop()
			bells[topic] = bell
		}
		stopped, stop := w.Watch(ledger.TopicEvents)
		stop()

		w.end("t", task.Succeeded)
		for topic, bell := range bells {
			same(t, string(topic), rang(bell), want[topic])
		}
		w.WakeAll()
		same(t, "woken with all", rang(bells[ledger.TopicTask("other")]), true)
		same(t, "woken after it stopped", rang(stopped), false)
	})
}

func TestAClosedLedgerRefusesWrites(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.ok(w.Close())
		if _, err := w.Admit(w.ctx, admission("t")); err == nil {
			t.Error("a closed ledger admitted a task")
		}
	})
}
