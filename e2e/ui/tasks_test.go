package ui_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestEmptyPagesSayHowToStart(t *testing.T) {
	atBothWidths(t, func(_ *testing.T, w world) {
		for _, p := range [][2]string{
			{"Chat", "cannot answer yet"}, {"Flows", "errand tasks flow run"}, {"Cron", "errand cron add"},
			{"Health", "The audit is clean"}, {"Tasks", "errand run -- make test"},
		} {
			w.press(".sidebar a", p[0])
			w.at("/ui/" + strings.ToLower(p[0]))
			w.sees("main", p[1])
			w.inspect("empty-" + strings.ToLower(p[0]))
		}
		w.ended("run", "--label", "first", "--", "true")
		w.sees("#finished", "first")
		w.lacks("main", "No tasks yet")
	})
}

// aDay is a day of believable work, in every way of ending.
func aDay() (tasks []past) {
	const s, m = time.Second, time.Minute
	kinds := []past{
		{"Unit tests", "go test ./...", "cli", "", task.Succeeded, "ok  shop/checkout  41.2s", 48 * s, 0},
		{
			"Fix the flaky checkout test", "Fix the flaky checkout test", "acp", "codex", task.Succeeded,
			"The cart's lock was taken twice. Fixed, and 200 runs pass.", 6*m + 12*s, 0,
		},
		{
			"Lint the storefront", "npm run lint", "cli", "", task.Failed,
			"exit 1: src/cart.ts:88 'total' is never reassigned", 14 * s, 0,
		},
		{"Back up the database", "pg_dump shop", "cron", "", task.Succeeded, "wrote shop.dump (1.8 GB)", 3*m + 4*s, 0},
		{
			"Compare three payment providers", "Compare them", "subagent", "main", task.Succeeded,
			"Two support SEPA refunds; the table has the fees.", 2*m + 31*s, 0,
		},
		{"Rebuild the search index", "bin/reindex", "cli", "", task.TimedOut, "timed out after 30m", 30 * m, 0},
		{"Load test staging", "k6 run load.js", "cli", "", task.Cancelled, "cancelled by the operator", 95 * s, 0},
		{
			"Morning digest", "Sum up the night", "cron", "main", task.Succeeded,
			"3 orders need a look; nothing else is new.", 22 * s, 0,
		},
		{"Resize product photos", "bin/resize", "cli", "", task.Lost, "its machine stopped reporting", 11 * m, 0},
	}
	for i := range 130 {
		p := kinds[i%len(kinds)]
		if i >= len(kinds) && p.status != task.Succeeded && (i%7 != 0 || p.status == task.Lost) {
			p = kinds[0]
		}
		p.ago = time.Duration(4+i*10+i*i%37*min(i, 9)/3) * m
		tasks = append(tasks, p)
	}
	return tasks
}

func TestSteeringFromTheList(t *testing.T) {
	atBothWidths(t, func(t *testing.T, w world) {
		w.remember(aDay()...)
		w.Config("[gateway]\nmax_running = 2\n[acp.codex]\ncommand = [\"fakeagent\"]\n")
		hook, accept := w.receiver()
		retried := w.ended("run", "--label", "Export last month's invoices", "--webhook", hook, "--",
			"echo 412 invoices")
		approved := w.Start("spawn", "--acp", "codex", "--label", "Upgrade the payment SDK",
			"ask git push origin upgrade-sdk")
		w.Until(approved, "it asks", func(t task.Task) bool { return t.ApprovalID != "" })
		running := w.Start("run", "--label", "Build the release images", "--",
			"echo 'step 7/12: RUN go build ./cmd/shop'; sleep 600")
		other := w.Start("run", "--label", "Migrate the orders table", "--",
			"echo 'copied 1,240,000 of 3,100,000 rows'; sleep 600")
		queued := w.Start("run", "--label", "Deploy to staging", "--", "true")
		w.open("/ui/tasks")
		w.sees("#needs", "git push origin upgrade-sdk", "410")
		w.sees("#running", "step 7/12", "copied")
		rig.Same(t, "the sections",
			eval[[]string](w.tab, `[...document.querySelectorAll('main h2')].map(h => h.firstChild.data.trim())`),
			[]string{"Needs you", "Running", "Queued", "Finished"})
		rig.Same(t, "the counts", w.texts("#running .count"), []string{"3 tasks", "1 task"})
		rig.Same(t, "the title", eval[string](w.tab, "document.title"), "(2) Tasks · errand")
		w.sees(".chart", "succeeded", "1 lost")
		marks := eval[map[string]string](w.tab, `Object.fromEntries([...document.querySelectorAll('.row .status')]
			.map(s => [document.querySelector(s.querySelector('use').getAttribute('href')).innerHTML,
				s.textContent.trim()]))`)
		rig.Same(t, "the statuses with a mark and a word of their own", len(marks), len(task.Statuses()))
		w.inspect("tasks")

		w.press(row(queued)+" button", "Cancel")
		w.sees("#finished "+row(queued), "Cancelled")
		for _, id := range []string{running, other} {
			w.press(row(id)+" button", "Cancel")
			w.sees("#finished "+row(id), "Cancelled")
		}
		w.press("#needs button", "Approve")
		w.sees("#finished "+row(approved), "Succeeded", "allowed")
		denied := w.Start("spawn", "--acp", "fake", "ask rm -r build")
		w.sees("#needs", "rm -r build")
		w.press("#needs button", "Deny")
		w.sees("#finished "+row(denied), "denied")

		dismissed := w.ended("run", "--webhook", hook, "--", "true")
		w.press("#d-"+dismissed+" button", "Dismiss")
		w.lacks("#d-"+dismissed, "")
		rig.Same(t, "the delivery", w.Show(dismissed).Delivery, task.DeliveryDismissed)
		accept()
		w.press("#d-"+retried+" button", "Resend")
		w.Until(retried, "it is delivered", func(t task.Task) bool { return t.Delivery == task.Delivered })
		w.lacks("main", "Needs you")

		if w.width == desk {
			w.press(row(queued)+" button", "Rerun")
			w.sees("#finished .row:first-child:has(.succeeded)", "Deploy to staging")
		}
		w.press(row(retried)+" a", "")
		w.at("/ui/tasks/" + retried)
		w.sees("#history", "Delivery failed", "Delivery reopened", "Delivered")
	})
}

func TestFiltersAndPagesLiveInTheURL(t *testing.T) {
	atBothWidths(t, func(t *testing.T, w world) {
		day := aDay()
		w.remember(day...)
		w.open("/ui/tasks")
		var seen, want []string
		for _, next := range []bool{true, true, false} {
			seen = append(seen, w.texts("#finished .title")...)
			rig.Same(t, "there is a next page", len(w.texts("#next-page")) == 1, next)
			if next {
				address := eval[string](w.tab, `document.querySelector('#next-page').href`)
				w.press("#next-page", "")
				w.at(address)
			}
		}
		slices.SortStableFunc(day, func(a, b past) int { return int(a.ago - b.ago) })
		for _, p := range day {
			want = append(want, p.label)
		}
		rig.Same(t, "the tasks of all pages", slices.Sorted(slices.Values(seen)), slices.Sorted(slices.Values(want)))
		rig.Same(t, "the newest", seen[:3], want[:3])

		only := func(query, label string) {
			t.Helper()
			w.at(query)
			w.until(js(
				`[...new Set([...document.querySelectorAll('.row .title')].map(a => a.textContent))].join() === %s`,
				label))
		}
		choose := func(name, keys string) {
			w.do(chromedp.Focus(chromedp.CSS("[name=" + name + "]")))
			w.keys(keys)
		}
		choose("status", "t")
		only("?status=timed_out", "Rebuild the search index")
		w.keys(kb.Home)
		choose("runtime", "cr")
		choose("agent", "m")
		only("?runtime=cron&agent=main", "Morning digest")
		w.do(chromedp.Reload())
		only("?runtime=cron&agent=main", "Morning digest")
		choose("q", "sepa")
		w.sees("main", "No task matches")
		w.inspect("no-match")
		w.press("a", "Clear the filters")
		w.until(`!location.search && document.body.dataset.state === 'live'`)
		w.keys("/refunds sepa")
		only("?q=refunds+sepa", "Compare three payment providers")

		w.sql(`UPDATE task_runs SET label = 'Renamed' WHERE runtime = 'subagent'`)
		w.press("#refresh", "")
		only("?q=refunds+sepa", "Renamed")
		w.back()
		w.sees("#finished", "Unit tests")
		rig.Same(t, "the search box", eval[string](w.tab, "search.value"), "")
	})
}

func TestRowsHoldStillUnderThePointer(t *testing.T) {
	w := start(t, desk)
	first, second := w.gated("first", "true"), w.gated("second", "true")
	w.sees("#running "+row(second), "Running")
	x, y := w.locate(row(second)+" button", "Cancel")
	w.point(x, y)
	under := func() string {
		return eval[string](w.tab, js(`document.elementFromPoint(%s, %s).closest('li').id`, x, y))
	}

	w.touch("first")
	w.sees("#running "+row(first), "Succeeded")
	w.sees("#held")
	rig.Same(t, "the row under the pointer", under(), "t-"+second)
	w.point(1, 1)
	w.sees("#finished " + row(first))
	w.lacks("#held", "")

	// A request and the results of a search do not wait for the pointer to leave.
	w.point(w.locate(row(second)+" button", "Cancel"))
	w.Start("spawn", "--acp", "fake", "ask anything")
	w.sees("#needs", "anything")
	x, y = w.locate(row(second)+" button", "Cancel")
	w.keys("/first")
	rig.Eventually(t, "the results show under a pointer that keeps moving", func() bool {
		w.point(x+1, y)
		w.point(x, y)
		return len(w.texts(row(second))) == 0
	})
	w.sees("#finished " + row(first))
}

func TestAPageSaysThatItIsStaleAndCatchesUp(t *testing.T) {
	atBothWidths(t, func(_ *testing.T, w world) {
		id := w.gated("survivor", "echo made it")
		w.sees("#running "+row(id), "Running")
		w.tolerate("net::ERR_")
		w.KillGateway()
		w.sees("#stale", "stale")
		w.inspect("stale")
		w.touch("survivor")
		w.Until(id, "it has ended", func(t task.Task) bool { return t.Status.Terminal() })
		w.keepPort()
		w.Run("gateway", "start")
		w.sees("#finished "+row(id), "Succeeded", "made it")
		w.lacks("#stale", "")
	})
}

func TestTheKeyboardIsEnough(t *testing.T) {
	w := start(t, desk)
	asking := w.Start("spawn", "--acp", "fake", "--label", "asking", "ask deploy")
	id := w.gated("long", "true")
	w.sees("#needs", "deploy")
	w.sees(row(id), "Running")
	focused := func(selector string) { t.Helper(); w.until(js(`document.activeElement.matches(%s)`, selector)) }

	w.keys(kb.Tab)
	focused(".skip")
	w.keys("jjj")
	focused(row(id) + " a")
	w.keys(kb.Tab + kb.Enter)
	focused("#finished " + row(id) + " a") // The focus has gone with the row.
	w.keys("kk" + kb.Tab + kb.Enter)
	w.sees("#finished "+row(asking), "allowed")
	w.keys("j" + kb.Enter)
	w.at("/ui/tasks/" + asking)
}
