package ui_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// inspectWideAndNarrow leaves the window narrow.
func (b *tab) inspectWideAndNarrow(name string) {
	b.t.Helper()
	for _, width := range []int{desk, narrow} {
		b.resize(width)
		b.inspect(name)
	}
}

// searchFor pastes a text in the place of the last search.
func (b *tab) searchFor(text string) {
	b.t.Helper()
	eval[bool](b, "search.focus(), search.select(), true")
	if _, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: text}); err != nil {
		b.t.Fatal(err)
	}
}

// lists waits until some titles, and no others, are shown in order.
func (b *tab) lists(selector string, titles ...string) {
	b.t.Helper()
	b.until(js(`[...document.querySelectorAll(%s)].map(e => e.textContent).join() === %s`,
		selector+" .title", strings.Join(titles, ",")))
}

func TestSelectedRowsAreCancelledOrRerunTogether(t *testing.T) {
	w := start(t, desk)
	failed := w.ended("run", "--label", "broken", "--", "echo no such table; exit 3")
	ends, stopped, spared := w.gated("ends", "true"), w.gated("stopped", "true"), w.gated("spared", "true")
	w.sees("#g-running .count", "3 tasks")

	w.press(row(ends)+" .select", "")
	w.do(chromedp.Focus(chromedp.CSS(row(stopped) + " a")))
	w.keys("x")
	w.touch("ends")
	w.sees("#finished " + row(ends) + ":has(:checked)")
	w.sees("#selection", "2 selected")
	w.inspectWideAndNarrow("selection")
	w.press("#selection button", "Cancel")
	w.sees("#toast", "Cancelling 1 task: “stopped”. Left 1 alone: “ends” (already ended).")
	rig.Same(t, "the selected task", w.Wait(stopped).Status, task.Cancelled)
	w.sees("#finished " + row(stopped))
	w.lacks("#selection", "")

	w.resize(desk)
	w.sees(row(failed)+" time + .dismiss + button", "Rerun")
	w.press(row(failed)+" button", "Dismiss")
	w.sees(row(failed), "dismissed")
	rig.Same(t, "the failure is dismissed", w.Show(failed).DismissedAt != 0, true)

	w.press(row(failed)+" .select", "")
	w.press("#select-all", "")
	late := w.ended("run", "--label", "late", "--", "true")
	w.sees("#finished " + row(late) + ":not(:has(:checked))")
	w.press("#selection button", "Rerun")
	w.sees("#toast", "Running again 3 tasks", "Left 1 alone: “spared” (not ended yet).")
	var rerun []string
	for _, t := range w.Tasks() {
		if t.RerunAs != "" {
			rerun = append(rerun, t.Label)
		}
	}
	rig.Same(t, "what was rerun", slices.Sorted(slices.Values(rerun)), []string{"broken", "ends", "stopped"})
	rig.Same(t, "the task that was left alone", w.Show(spared).Status, task.Running)
}

func TestQueuesShowTheirOrderAndCanBeSteered(t *testing.T) {
	w := start(t, desk)
	w.Run("queues", "set", "video", "--max", "1")
	queued := func(label string, flags ...string) string {
		gate := fmt.Sprintf("until [ -e %s ]; do sleep 0.1; done", label)
		return w.Start(slices.Concat([]string{"run", "--queue", "video", "--label", label}, flags,
			[]string{"--", gate})...)
	}
	first := queued("intro")
	queued("keynote")
	last := queued("closing")
	trailer := queued("trailer", "--at", "2h")
	tokyo := emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Tokyo"}
	if _, err := chromedp.Call(w.ctx, emulation.SetTimezoneOverride, tokyo); err != nil {
		t.Fatal(err)
	}
	inTokyo := w.Show(trailer).StartAt.Time().UTC().Add(9 * time.Hour).Format("15:04")
	w.sees(row(trailer)+" .why", "waiting for its start time,", inTokyo, "GMT+9")
	w.sees("#g-running .count", "1 task")
	w.sees("#g-queued .count", "3 tasks")

	w.press(".top a", "Queues")
	w.at("/ui/queues")
	w.lists("#queue-video", "intro", "keynote", "closing", "trailer")
	w.sees("#queue-video", "1 running, 3 waiting; at most 1 at once", "one place is taken", "its start time")
	w.sees(row(trailer)+" .why", inTokyo)
	w.inspectWideAndNarrow("queues")
	w.press(row(last)+" button", "To front")
	w.lists("#queue-video", "intro", "closing", "keynote", "trailer")
	w.press("#queue-video button", "Pause")
	w.sees("#queue-video", "the queue is paused")
	w.touch("intro")
	w.Wait(first)
	w.sees("#queue-video", "0 running, 3 waiting")
	w.press("button", "Pause all")
	w.press("#queue-video button", "Resume")
	w.sees("#queue-video", "In line: all work is paused")
	w.press("button", "Resume all")
	w.sees(row(last), "Running")
	w.open("/ui/tasks/" + trailer)
	w.sees("#head .why", inTokyo)
}

func TestABatchIsOneRowThatLeadsToItsTasks(t *testing.T) {
	w := start(t, desk)
	w.Config("[gateway]\nmax_running = 1\n[acp.codex]\ncommand = [\"fakeagent\"]\n")
	w.write("items", "say fine\nexit 1\nask deploy\n"+strings.Repeat("say later\n", 20))
	w.Run("queues", "set", "agents", "--max", "1")
	w.Run("spawn", "--acp", "codex", "--queue", "agents", "--label", "Port", "--each", "items", "{}")
	w.sees("#needs", "deploy")
	w.sees("#running .batch", "1 failed, 1 succeeded, 21 to go")
	w.lists(".row", "Port")
	w.sees("#g-running h2", "1 batch", "1 task in batches")
	w.sees("#g-queued h2", "20 tasks in batches")
	w.resize(narrow)
	w.inspect("batch-row")

	w.searchFor("fine")
	w.sees("#finished", "Port: say fine")
	w.searchFor(" ")
	w.press(".batch a", "")
	w.at("?batch=")
	rig.Same(t, "the first rows", w.texts(".row .title")[:2], []string{"Port: exit 1", "Port: ask deploy"})
	w.inspect("batch")
	w.press("#batch button", "Cancel the batch")
	w.sees("#batch", "21 cancelled")
}

func TestASearchFindsAPastedErrorOrAPhrase(t *testing.T) {
	w := start(t, desk)
	const message = "could not connect to the server at db.internal because the connection was refused twice"
	const trace = "Traceback (most recent call last):\n  File \"shop/cart.py\", line 88, in total\nKeyError: " +
		"'price of the item'\n"
	w.write("trace", trace)
	w.ended("run", "--label", "backup", "--", "echo "+message+"; exit 1")
	w.ended("run", "--label", "report", "--", "echo refused was the connection")
	script := w.ended("run", "--label", "script", "--", "cat trace; exit 1")

	w.searchFor(message)
	w.lists(".row", "backup")
	w.searchFor(trace)
	w.lists(".row", "script")
	rig.Has(t, w.Run("ls", "--search", trace), script[:8])
	w.searchFor("“was the connection”")
	w.lists(".row", "report")
	w.searchFor(strings.Repeat(trace, 1000))
	w.sees("#finished", "over the limit of 4 KiB")
	w.at("?q=")
	w.searchFor(`"connection was refused"`)
	w.lists(".row", "backup")
}

func TestOnAPhoneALongRequestIsReadFirstAndLateRowsMoveNothing(t *testing.T) {
	w := start(t, narrow)
	w.remember(aDay()...)
	w.open("/ui/tasks")
	command := strings.Repeat("make --directory services/checkout build\n", 40) + "git push --force"
	id := w.Start("spawn", "--acp", "fake", "--label", "Release", fmt.Sprintf("ask %q", command))
	w.sees("#needs .request", "git push --force")
	rig.Same(t, "the request fits between the top and the tabs, with its buttons",
		eval[bool](w.tab,
			`document.querySelector('.need').offsetHeight < document.querySelector('.sidebar').offsetTop`), true)
	w.inspect("long-request")
	w.press("#needs button", "Approve")
	w.sees("#toast", "Nothing was approved")
	rig.Same(t, "it still asks", w.Show(id).ApprovalID != "", true)
	w.keys(kb.End)
	w.lacks("#needs .approval:state(unread)", "")
	w.press("#needs button", "Approve")
	w.sees("#finished "+row(id), "allowed")

	const where = `watched.getBoundingClientRect().top`
	before := eval[float64](w.tab,
		`window.watched = document.querySelectorAll('.row')[20]; watched.scrollIntoView(); `+where)
	w.Start("spawn", "--acp", "fake", "ask more")
	late := w.ended("run", "--", "true")
	w.sees("#needs", "more")
	w.sees("#finished " + row(late))
	moved := math.Abs(eval[float64](w.tab, where) - before)
	if moved > 1 { // A page scrolls by whole pixels.
		t.Errorf("the row that was being read has moved by %.0f pixels", moved)
	}
}

func TestUsageIsChartedByTheBrowsersDays(t *testing.T) {
	w := start(t, desk)
	var week []past
	for i := range 12 {
		agent := []string{"claude", "codex", "main"}[i%3]
		ago := time.Duration(i*i) * 50 * time.Minute
		week = append(week, past{label: agent, runtime: "acp", agent: agent, status: task.Succeeded, ago: ago})
	}
	w.remember(week...)
	for agent, usage := range map[string]string{
		"claude": `{"inputTokens":1200000,"outputTokens":34000,"cost":4.25}`,
		"codex":  `{"inputTokens":640000,"costUnknown":true}`,
		"main":   `{"inputTokens":90000,"cost":0.31}`,
	} {
		w.sql(`UPDATE task_runs SET usage_json = ? WHERE agent_id = ?`, usage, agent)
	}
	const zone = "Pacific/Kiritimati"
	override := emulation.SetTimezoneOverrideParams{TimezoneID: zone}
	if _, err := chromedp.Call(w.ctx, emulation.SetTimezoneOverride, override); err != nil {
		t.Fatal(err)
	}
	w.open("/ui/usage")
	w.sees("#usage", zone)
	rig.Same(t, "the week", w.texts(".usage tbody:first-of-type :is(th, td)"), []string{
		"Last 7 days", "7,856,000", "$18.24 or more",
		"claude", "4,936,000", "$17.00", "codex", "2,560,000", "unknown", "main", "360,000", "$1.24",
	})
	w.inspectWideAndNarrow("usage")
	rig.Same(t, "the words that are broken", eval[[]string](w.tab, `[...document.querySelectorAll('.usage td')]
		.filter(cell => !cell.textContent.includes(' ')).filter(cell => {
			const range = new Range()
			range.selectNodeContents(cell)
			return range.getClientRects().length > 1
		}).map(cell => cell.textContent)`), []string{})
}
