package ledger_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

func TestRepeatedProgressIsASignOfLifeAndNoEvent(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("t")
		report := func() task.Task {
			return w.progress("t", ledger.Progress{At: w.Now(), Summary: "busy", ToolUseCount: 1, LastToolName: "read"})
		}
		first := report()
		w.Clock.Advance(time.Second)
		same(t, "the task a second later", report(), first)
		w.Clock.Advance(time.Minute)
		same(t, "last active", report().LastEventAt, w.Now())
		same(t, "history", w.history("t")[2:], []task.EventKind{task.EventProgress})
	})
}

func TestEveryReportRenewsALease(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.admit("t", remote)
		w.Clock.Advance(time.Second)
		w.progress("t", ledger.Progress{At: w.Now()})
		same(t, "last active", w.task("t").LastActive(), w.Now())
	})
}

func TestWorkThatTurnsUpAliveIsNoLongerGoneOrStalled(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		running := w.run("t")
		gone := got(w.RecordGone(w.ctx, running, "no lock")).must(t)
		same(t, "gone since", gone.GoneSince, w.Now())
		w.Clock.Advance(time.Second)
		same(t, "the task when found gone again", got(w.RecordGone(w.ctx, gone, "no lock")).must(t), gone)
		same(t, "the task when found alive", w.progress("t", ledger.Progress{}), running)

		same(t, "waiting for", got(w.RecordStall(w.ctx, running, "disk space")).must(t).WaitingFor, "disk space")
		same(t, "the task once started", w.progress("t", ledger.Progress{}), running)
	})
}

func TestAHistoryKeepsOnlyTheLatestProgress(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		seen := w.run("t")
		for i := range 103 {
			got(w.RecordProgress(w.ctx, seen, ledger.Progress{Summary: fmt.Sprint(i)})).must(t)
		}
		events := w.events("t")
		same(t, "events", len(events), 102)
		same(t, "the oldest progress", events[2].Message, "3")
	})
}
