package ledger_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestAFilterTakesTextAsItIsAndGoesByTheEnd(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		label := func(text string) Option { return func(a *ledger.Admission) { a.Task.Label = text } }
		w.MustRun("long", label("Übung 100%"))
		w.runToEnd("short", task.Failed, label("build"))
		w.MustAdmit("queued", label("build_all"))
		w.Clock.Advance(time.Hour)
		w.MustEnd("long", task.Succeeded)
		for filter, want := range map[ledger.Filter][]task.ID{
			{Label: "BUILD"}:      {"short"},
			{Label: "b%"}:         nil,
			{Label: "übung 100%"}: {"long"},
			{Label: "übung"}:      nil,
			{Search: "_ true"}:    {"queued"},
			{Search: "% ÜB"}:      {"long"},
			{Search: "sho"}:       nil, // An id is random, so it must not select a task for a cancel.
			{Since: w.Now()}:      {"long"},
			{Until: w.Now()}:      {"queued", "short"},
			{Active: true}:        {"queued"},
			{NotRerun: true}:      {"short", "long"},
		} {
			Same(t, fmt.Sprintf("%+v", filter), w.List(filter), want)
		}
	})
}
