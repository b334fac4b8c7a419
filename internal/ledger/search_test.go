package ledger_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestASearchTakesPhrasesAndPastedErrors(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		var frames []string
		for i := range 150 {
			frames = append(frames, fmt.Sprintf(`at "größe %d" f%d_x`, i, i))
		}
		trace := "panic: can't load \"a\n\tb\" from C:\\100%\n" + strings.Join(frames, "\n")
		const lastLine = "ValueError: the cart has no total"
		for id, message := range map[task.ID]string{
			"trace": trace, "spaced": "No  space\n\tleft", "apart": "left no whitespace",
			"script": "exit 1: " + lastLine,
			"terse":  "exit 1: FAIL",
		} {
			w.runToEnd(id, task.Failed)
			w.SQL(`UPDATE task_runs SET error = $2 WHERE task_id = $1`, id, message)
		}
		log := "FAIL\nTraceback (most recent call last):\n  File \"cart.py\", line 3\n" + lastLine
		for search, want := range map[string][]task.ID{
			`no space left`:    {"apart", "spaced"},
			`"no space left"`:  {"spaced"},
			`“NO SPACE” left`:  {"spaced"},
			`"space no"`:       nil,
			`"no space`:        {"apart", "spaced"},
			`left no white…`:   {"apart"},
			`""`:               nil,
			trace:              {"trace"},
			trace + " q":       nil,
			trace + ` "at at"`: nil,
			log:                {"script"},
		} {
			what := fmt.Sprintf("%.40q", search)
			Same(t, what+" as a filter", sorted(w.List(ledger.Filter{Search: search})), want)
			inBox := ledger.Selection{Search: strings.ReplaceAll(search, "\n", " ")}
			Same(t, what+" in a search box", sorted(w.finished(inBox, "")), want)
		}
		Same(t, "a filter of one line, whose every word counts",
			w.List(ledger.Filter{Search: "only in staging last night " + lastLine}), nil)
	})
}
