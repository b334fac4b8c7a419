package delivery

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// world is an outbox over a real ledger, in fake time. It is its own channel.
type world struct {
	t      *testing.T
	ledger *ledger.Ledger
	slept  atomic.Int64 // time that the wall clock has seen and timers have not
	stop   func()

	mu     sync.Mutex
	sends  []send
	answer func(context.Context, channel.Message) error
}

type send struct {
	channel.Message
	at time.Time
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	ledgertest.EachInFakeTime(t, func(t *testing.T, open func(ledger.Options) *ledger.Ledger) {
		w := &world{t: t, stop: func() {}}
		w.ledger = open(ledger.Options{
			Retention: config.Default().Retention, Now: func() time.Time {
				return time.Now().Add(time.Duration(w.slept.Load()))
			},
		})
		defer func() { w.stop() }()
		w.answerWith(nil)
		w.restart()
		test(t, w)
	})
}

func (w *world) restart() {
	w.stop()
	o := Outbox{
		Ledger: w.ledger, Senders: map[string]channel.Sender{"test": w}, Log: slog.New(slog.DiscardHandler),
		Has:     func(string) bool { return true },
		Address: func(_ context.Context, t task.Task) (string, error) { return t.Origin.To, nil },
		Secrets: func() secret.Set { return secret.Set{"sample-secret-1"} },
	}
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	running.Go(func() { o.Run(ctx) })
	w.stop = func() { cancel(); running.Wait() }
	synctest.Wait()
}

func (w *world) Send(ctx context.Context, m channel.Message) error {
	w.mu.Lock()
	w.sends = append(w.sends, send{m, time.Now()})
	answer := w.answer
	w.mu.Unlock()
	return answer(ctx, m)
}

func (w *world) answerBy(answer func(context.Context, channel.Message) error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answer = answer
}

func (w *world) answerWith(err error) {
	w.answerBy(func(context.Context, channel.Message) error { return err })
}

func (w *world) begin(id task.ID, origin task.Origin) task.Task {
	t := task.Task{ID: id, Runtime: task.CLI, Runner: task.RunnerRemote, Notify: task.DoneOnly, Origin: &origin}
	return must(w.ledger.Admit(w.t.Context(), ledger.Admission{
		Task:          t,
		DeliveryRoute: ledger.DeliveryRoute{Destination: origin.To},
	}))
}

// end enqueues a task's result for a destination.
func (w *world) end(id task.ID, to string) {
	w.begin(id, task.Origin{Channel: "test", To: to})
	must(w.ledger.ReportEnd(w.t.Context(), id, task.Ending{Status: task.Succeeded}))
	synctest.Wait()
}

// pass lets fake time go by, and returns the sends since it was last called.
func (w *world) pass(d time.Duration) (sends []send) {
	time.Sleep(d)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	sends, w.sends = w.sends, nil
	return sends
}

func (w *world) wantSent(within time.Duration, want ...task.ID) {
	w.t.Helper()
	var got []task.ID
	for _, s := range w.pass(within) {
		got = append(got, s.Task.ID)
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("sent %v, want %v", got, want)
	}
}

func (w *world) want(id task.ID, status task.DeliveryStatus, inError string) {
	w.t.Helper()
	synctest.Wait()
	got := must(w.ledger.Task(w.t.Context(), id))
	if got.Status != task.Succeeded || got.Delivery != status || !strings.Contains(got.DeliveryError, inError) {
		w.t.Errorf("task %s is %s and its delivery %s (%s), want %s (%s)", id, got.Status, got.Delivery,
			got.DeliveryError, status, inError)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var down = &channel.Failure{Cause: "connection refused", Hold: true}

func TestOutbox_RidesOutAnOutageAndARestart(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.answerWith(down)
		w.end("a", "chat")
		sends := w.pass(10 * time.Second)
		if len(sends) != 4 {
			t.Errorf("%d tries in the first ten seconds", len(sends))
		}
		sends = append(sends, w.pass(10*time.Minute)...)
		w.restart()
		sends = append(sends, w.pass(10*time.Minute)...)
		w.want("a", task.DeliveryPending, "connection refused")
		for i, s := range sends[1:] {
			pause := s.at.Sub(sends[i].at)
			if s.ID != sends[0].ID || pause < time.Second || pause > 67*time.Second {
				t.Errorf("try %d came after %s as %s", i+2, pause, s.ID)
			}
		}

		w.answerWith(nil)
		w.wantSent(67*time.Second, "a")
		w.want("a", task.Delivered, "")
		for range 3 {
			w.restart()
			w.wantSent(time.Hour)
		}
	})
}

func TestOutbox_GivesUpAfterADayUntilAskedAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.answerWith(errors.New("500 for \x1b[31msample-secret-1"))
		w.end("a", "chat")
		id := w.pass(time.Minute)[0].ID
		w.slept.Add(int64(24*time.Hour - 10*time.Minute))
		w.pass(8 * time.Minute)
		w.want("a", task.DeliveryPending, "500")
		w.pass(3 * time.Minute)
		w.want("a", task.DeliveryFailed, "gave up after 1d")
		text := must(w.ledger.Task(t.Context(), "a")).DeliveryError
		if strings.Contains(text, "sample-secret-1") || strings.Contains(text, "\x1b") {
			t.Errorf("the stored error is %q", text)
		}
		w.restart()
		w.wantSent(time.Hour)

		must(w.ledger.Redeliver(t.Context(), "a"))
		again := w.pass(time.Minute)
		if again[0].ID != id {
			t.Errorf("it was sent again as %s, not %s", again[0].ID, id)
		}
		w.want("a", task.DeliveryPending, "500") // It has a new day.
	})
}

func TestOutbox_ANoticeThatWaitedForAGatewayStillGetsSomeTries(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.stop()
		w.end("a", "chat")
		w.pass(3 * 24 * time.Hour)
		w.answerWith(down)
		w.restart()
		w.wantSent(time.Hour, "a", "a", "a", "a", "a")
		w.want("a", task.DeliveryFailed, "gave up")
	})
}

func TestOutbox_RetryAfterHoldsOneDestinationAndKeepsItsOrder(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.answerWith(&channel.Failure{Cause: "429", Hold: true, RetryAfter: 40 * time.Second})
		w.end("first", "busy")
		w.answerWith(nil)
		w.end("second", "busy")
		w.end("other", "idle")
		w.restart()
		w.end("third", "busy")
		w.wantSent(40*time.Second-time.Millisecond, "first", "other")
		w.wantSent(time.Second, "first", "second", "third")
	})
}

func TestOutbox_OneBadNoticeHoldsUpNoLaterOne(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.answerBy(func(_ context.Context, m channel.Message) error {
			if m.Task.ID == "sound" {
				return nil
			}
			return &channel.Failure{Cause: "no", Permanent: m.Task.ID == "refused"}
		})
		w.begin("astray", task.Origin{Channel: "pigeon", To: "chat"})
		must(w.ledger.ReportEnd(t.Context(), "astray", task.Ending{Status: task.Succeeded}))
		for _, id := range []task.ID{"refused", "failing", "sound"} {
			w.end(id, "chat")
		}
		w.wantSent(0, "refused", "failing", "sound")
		w.want("astray", task.DeliveryFailed, `no channel "pigeon"`)
		w.want("refused", task.DeliveryFailed, "no")

		must(w.ledger.Dismiss(t.Context(), "failing"))
		w.wantSent(time.Hour)
		w.want("failing", task.DeliveryDismissed, "")
	})
}

func TestOutbox_AHangingDestinationDelaysNoOther(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.answerBy(func(ctx context.Context, m channel.Message) error {
			if m.To != "hangs" {
				return nil
			}
			<-ctx.Done()
			return &channel.Failure{Cause: "no answer", Uncertain: true}
		})
		w.end("stuck", "hangs")
		w.end("other", "sound")
		w.want("other", task.Delivered, "")
		w.stop()
		events := must(w.ledger.Events(t.Context(), "stuck", 0, 100))
		if events[len(events)-1].Kind != task.EventDeliveryUncertain {
			t.Errorf("events = %+v", events)
		}
	})
}

func TestOutbox_AStopLetsASendFinish(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.answerBy(func(ctx context.Context, _ channel.Message) error {
			time.Sleep(shutdownGrace / 2)
			return ctx.Err()
		})
		w.end("a", "slow")
		w.restart()
		w.wantSent(time.Hour, "a")
		w.want("a", task.Delivered, "")
	})
}

func TestOutbox_TellsAPersonHowToAnswerARequest(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		asking := w.begin("a", task.Origin{Channel: "test", To: "chat"})
		must(w.ledger.RecordProgress(t.Context(), asking, ledger.Progress{
			Approvals: []task.Approval{{ID: "1", Title: "Delete it"}},
		}))
		sends := w.pass(0)
		if len(sends) != 1 || !strings.Contains(sends[0].Text,
			"Delete it (errand tasks approve a 1, or errand tasks deny a 1)") {
			t.Errorf("sends = %+v", sends)
		}
	})
}
