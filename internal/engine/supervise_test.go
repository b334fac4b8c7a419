package engine_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

const (
	grace = 5 * time.Minute
	year  = 365 * 24 * time.Hour
)

func oneSlot(c *config.Config) { c.Gateway.MaxRunning = 1 }

func TestEngine_ASlotIsHeldOnlyByWork(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.configure(oneSlot)
		w.start()
		for _, id := range []task.ID{"parent", "asks", "retries", "dies", "works", "waits"} {
			w.submit(id, 1)
		}
		w.wantCalls("start parent/1")
		defer w.Park("parent")()
		w.wantCalls("start asks/1")
		w.work.report("asks", engine.Report{
			State:    engine.Alive,
			Progress: ledger.Progress{Approvals: []task.Approval{{ID: "a", Title: "rm"}}},
		})
		w.wantCalls("start retries/1")
		w.work.report("retries", failed)
		w.wantCalls("start dies/1")
		w.work.report("dies", gone)
		w.want("works", task.Running)
		w.want("waits", task.Queued)
		w.configure(func(c *config.Config) { c.Gateway.MaxRunning = 2 })
		w.want("waits", task.Running)
	})
}

func TestEngine_ANewOneCarriesOnWhereTheLastStopped(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		ctx := t.Context()
		w.start()
		w.submit("runs", 0)
		w.work.report("runs", engine.Report{
			State:    engine.Alive,
			Progress: ledger.Progress{Approvals: []task.Approval{{ID: "a", Title: "rm"}}},
		})
		w.wantCalls("start runs/1")
		w.stop()
		must(w.Ledger.Answer(ctx, "runs", task.Approval{Decision: task.Denied}))
		w.start()
		w.wantCalls("denied runs/1")

		w.stop()
		must(w.Ledger.Cancel(ctx, "runs", "enough"))
		stuck := must(w.CatchUp(ctx))
		if stuck != 1 {
			t.Errorf("%d tasks need a gateway", stuck)
		}
		w.start()
		w.wantCalls("cancel runs/1")
		w.work.report("runs", succeeded)
		w.want("runs", task.Cancelled)
		w.wantCalls()

		// The last one died between taking these from the queue and starting them.
		w.stop()
		w.submit("claimed", 0)
		w.submit("unwanted", 0)
		must(w.Ledger.Claim(ctx, task.LanePool, 2))
		must(w.Ledger.Cancel(ctx, "unwanted", "enough"))
		w.start()
		w.want("unwanted", task.Cancelled)
		if w.work.Probe(ctx, w.want("claimed", task.Running)).State != engine.Alive ||
			w.work.Probe(ctx, w.want("unwanted", task.Cancelled)).State != engine.Unstarted {
			t.Errorf("calls = %q", w.work.calls)
		}
	})
}

func TestEngine_AStartThatFailsIsTriedAgainUnlessRefused(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.work.failStarts(errors.New("no space left"))
		w.submit("a", 0)
		w.pass(2 * grace)
		got := w.want("a", task.Running)
		if !strings.Contains(got.WaitingFor, "no space left") {
			t.Errorf("it waits for %q", got.WaitingFor)
		}
		w.work.failStarts(nil)
		w.pass(2 * time.Second)
		w.wantCalls("start a/1")
		if w.want("a", task.Running).WaitingFor != "" {
			t.Error("it still says that it waits")
		}

		w.work.failStarts(&engine.Refusal{Reason: "no such agent"})
		w.submit("b", 0)
		ended := w.want("b", task.Failed)
		if ended.Error != "no such agent" {
			t.Errorf("error = %q", ended.Error)
		}
	})
}

func TestEngine_ARetryThatCameDueInASuspendStartsSoonAfter(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.start()
		w.submit("a", 1)
		w.work.report("a", failed)
		w.jump(-time.Hour) // The dispatcher now sees an hour to wait.
		w.Ledger.WakeAll()
		w.wantCalls("start a/1")
		w.jump(2 * time.Hour)
		w.pass(time.Minute)
		w.wantCalls("start a/2")
	})
}

func TestLost_ComesWhenTheGraceIsOver(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.submit("a", 0)
		w.pass(time.Hour + time.Second)
		w.work.report("a", gone)
		w.wantCalls("start a/1", "orphans a/1")
		w.pass(grace / 2)
		w.start() // A restart does not begin the period again.
		w.pass(grace/2 - time.Millisecond)
		got := w.want("a", task.Running)
		if got.Progress != "its runner is gone: it was killed" {
			t.Errorf("progress = %q", got.Progress)
		}
		w.pass(time.Millisecond)
		ended := w.want("a", task.Lost)
		if ended.Error != "it was killed" {
			t.Errorf("error = %q", ended.Error)
		}
	})
}

func TestLost_IsNotPutOffByAClockThatIsSetBack(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.start()
		w.submit("a", 0)
		w.work.report("a", gone)
		w.jump(-year)
		w.pass(grace)
		w.want("a", task.Lost)
	})
}

func TestLost_AnOutcomeThatTurnsUpInTheGraceWins(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.start()
		w.submit("a", 0)
		w.work.report("a", gone)
		w.pass(grace - time.Millisecond)
		w.work.report("a", succeeded)
		w.pass(time.Millisecond)
		w.want("a", task.Succeeded)
	})
}

func TestLost_NeverForSilenceDoubtAQueueOrAJump(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.configure(func(c *config.Config) { c.Gateway.MaxRunning = 2 })
		w.start()
		for _, id := range []task.ID{"silent", "unknown", "queued"} {
			w.submit(id, 0)
		}
		must(w.Ledger.Admit(t.Context(), ledger.Admission{Task: record("from a newer errand", "teleport")}))
		w.work.report("unknown", engine.Report{State: engine.Unknown})
		for _, jump := range []time.Duration{0, year, -2 * year} {
			w.jump(jump)
			w.pass(2 * time.Hour)
			w.want("queued", task.Queued)
			for _, id := range []task.ID{"silent", "unknown", "from a newer errand"} {
				w.want(id, task.Running)
			}
		}
		w.work.report("silent", succeeded)
		got := w.want("silent", task.Succeeded)
		if got.EndedAt < got.StartedAt {
			t.Errorf("it ended before it started: %+v", got)
		}
		w.want("queued", task.Running)
	})
}

func register(w *world, id task.ID, lease time.Duration) {
	w.Follow(w.t.Context(),
		must(w.Ledger.Admit(w.t.Context(), ledger.Admission{Task: record(id, task.RunnerRemote), Lease: lease})))
	w.pass(0)
}

func TestLease_HoldsWhileItIsRenewedAndNoLonger(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		const lease = 80 * time.Second
		w.start()
		register(w, "a", lease)
		for _, jump := range []time.Duration{0, year, -2 * year} {
			w.jump(jump)
			w.pass(lease - time.Millisecond)
			w.leases.Renew("a")
		}
		w.pass(lease - time.Millisecond)
		w.want("a", task.Running)
		w.pass(time.Millisecond)
		w.want("a", task.Lost)
	})
}

func TestLease_TimeWithNoGatewayDoesNotCount(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		register(w, "a", time.Minute)
		register(w, "cancelled", time.Minute)
		must(w.Ledger.Cancel(t.Context(), "cancelled", "enough"))
		w.pass(59 * time.Second)
		w.stop()
		w.pass(24 * time.Hour)
		must(w.Sweep(t.Context(), true))
		w.start()
		w.pass(59 * time.Second)
		w.want("a", task.Running)
		w.pass(time.Second)
		w.want("a", task.Lost)
		w.want("cancelled", task.Cancelled)
	})
}
