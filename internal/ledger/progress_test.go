package ledger_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestRepeatedProgressIsASignOfLifeAndNoEvent(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("t")
		report := func() task.Task {
			return w.MustProgress("t", ledger.Progress{
				At:           w.Now(),
				Summary:      "busy",
				ToolUseCount: 1,
				LastToolName: "read",
			})
		}
		first := report()
		w.Clock.Advance(time.Second)
		Same(t, "the task a second later", report(), first)
		w.Clock.Advance(time.Minute)
		Same(t, "last active", report().LastEventAt, w.Now())
		Same(t, "history", w.History("t")[2:], []task.EventKind{task.EventProgress})
	})
}

func TestEveryReportRenewsALease(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustAdmit("t", Remote)
		w.Clock.Advance(time.Second)
		w.MustProgress("t", ledger.Progress{At: w.Now()})
		Same(t, "last active", w.MustTask("t").LastActive(), w.Now())
	})
}

func TestWorkThatTurnsUpAliveIsNoLongerGoneOrStalled(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		running := w.MustRun("t")
		gone := Got(w.RecordGone(w.Ctx, running, "no lock")).Must(t)
		Same(t, "gone since", gone.GoneSince, w.Now())
		w.Clock.Advance(time.Second)
		Same(t, "the task when found gone again", Got(w.RecordGone(w.Ctx, gone, "no lock")).Must(t), gone)
		Same(t, "the task when found alive", w.MustProgress("t", ledger.Progress{}), running)

		Same(t, "waiting for", Got(w.RecordStall(w.Ctx, running, "disk space")).Must(t).WaitingFor, "disk space")
		Same(t, "the task once started", w.MustProgress("t", ledger.Progress{}), running)
	})
}

func TestAHistoryKeepsOnlyTheLatestProgress(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		seen := w.MustRun("t")
		for i := range 103 {
			Got(w.RecordProgress(w.Ctx, seen, ledger.Progress{Summary: fmt.Sprint(i)})).Must(t)
		}
		events := w.MustEvents("t")
		Same(t, "events", len(events), 102)
		Same(t, "the oldest progress", events[2].Message, "3")
	})
}
