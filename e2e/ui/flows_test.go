package ui_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
)

const release = `goal = "Release the shop"
[params]
TARGET = "staging"
API_TOKEN = "hunter2-hunter2"
[[step]]
id = "lint"
run = "echo no findings"
[[step]]
id = "build"
run = 'until [ -e built ]; do sleep 0.05; done; echo "TAG=<b>v1.2</b>" >> "$ERRAND_OUTPUT"'
[[step]]
id = "test"
needs = ["build"]
run = "[ -e mended ] || { echo 2 tests failed; exit 1; }"
[[step]]
id = "ok"
needs = ["build"]
approve = "Release it?"
[[step]]
id = "deploy"
needs = ["lint", "ok"]
run = "echo once >> deployed"
`

// readGraph reads the graph from its geometry alone. It returns the steps of each row, the steps at the two ends of
// each edge, and any step that an edge passes behind or that overlaps another.
const readGraph = `(() => {
	const steps = [...document.querySelectorAll('.step')]
		.map(step => [step.querySelector('.name'), step.querySelector('rect')])
		.map(([name, rect]) => ({name: name.textContent, box: rect.getBoundingClientRect()}))
	const at = ({x, y}, room) => steps.find(({box}) =>
		x > box.left - room && x < box.right + room && y > box.top - room && y < box.bottom + room)?.name
	const rows = [...Map.groupBy(steps, step => step.box.top).values()].map(row => row.map(step => step.name).join(' '))
	const edges = [], faults = []
	for (const path of document.querySelectorAll('.edges path')) {
		const length = path.getTotalLength()
		const point = along => path.getPointAtLength(along).matrixTransform(path.getScreenCTM())
		edges.push(at(point(0), 1) + '>' + at(point(length), 1))
		for (let along = 5; along < length - 5; along += 2) faults.push(at(point(along), 2))
	}
	for (const {name, box} of steps) {
		faults.push(steps.find(other => other.name !== name && other.box.top === box.top &&
			other.box.left < box.right && box.left < other.box.right)?.name)
	}
	return [rows.join(', '), edges.sort().join(' '), [...new Set(faults)].join('')]
})()`

// keepStale copies a button to where the page's stream leaves it alone, as a tab with no connection would have it.
func (b *tab) keepStale(selector string) {
	b.t.Helper()
	b.tolerate("409")
	eval[bool](b, js(`main.append(Object.assign(document.querySelector(%s).cloneNode(true), {id: 'stale-button'}))
		main.style.paddingBottom = '200px'; true`, selector))
}

// wantWholeWords fails if a line ends inside a word of ordinary length.
func (b *tab) wantWholeWords() {
	b.t.Helper()
	rig.Same(b.t, "the words that are broken", eval[[]string](b, `(() => {
		const broken = [], texts = document.createTreeWalker(main, NodeFilter.SHOW_TEXT), range = new Range()
		while (texts.nextNode()) {
			for (const {0: word, index} of texts.currentNode.data.matchAll(/\b\w{2,20}\b/g)) {
				range.setStart(texts.currentNode, index)
				range.setEnd(texts.currentNode, index + word.length)
				if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) broken.push(word)
			}
		}
		return broken
	})()`), []string{})
}

// wantStates waits for the steps' states, and wants the same words in the list, the graph, the heading and the CLI.
func (w world) wantStates(id string, want ...string) {
	w.t.Helper()
	for _, selector := range []string{".step-row .status", ".step .state"} {
		w.until(js(`[...document.querySelectorAll(%s)].map(e => e.textContent.trim().toLowerCase()).join() === %s`,
			selector, strings.Join(want, ",")))
	}
	w.sees("#head .byline", want...)
	printed := strings.Join(strings.Fields(w.Run("tasks", "flow", "show", id)), " ")
	for i, step := range w.texts(".step-row .title") {
		rig.Has(w.t, printed, step+" "+want[i])
	}
}

func TestAFlowIsDrawnAsItIsAndIsAnsweredAndResumedOnce(t *testing.T) {
	w := start(t, desk)
	w.write("release.toml", release)
	w.open("/ui/flows")
	id := w.Start("tasks", "flow", "run", "release.toml", "--param", "TARGET=production")
	w.press("#f-"+id+" a", "Release the shop")
	w.at("/ui/flows/" + id)
	w.wantStates(id, "succeeded", "running", "pending", "pending", "pending")
	w.touch("built")
	w.wantStates(id, "succeeded", "succeeded", "failed", "waiting", "pending")
	rig.Same(t, "the parameters", w.texts("#params li"), []string{"API_TOKEN=[secret]", "TARGET=production"})
	rig.Same(t, "the outputs", w.texts("#s-build .variables li"), []string{"TAG=<b>v1.2</b>"})
	w.sees("#s-deploy", "Needs lint, ok")
	w.sees("#requests", "Step ok", "Release it?")
	for _, width := range []int{desk, narrow, phone} {
		w.resize(width)
		rig.Same(t, fmt.Sprint("the graph at ", width), eval[[]string](w.tab, readGraph),
			[]string{"lint build, test ok, deploy", "build>ok build>test lint>deploy ok>deploy", ""})
		w.wantWholeWords()
		w.inspect("flow")
	}

	w.press("#requests button", "Deny")
	w.sees("#toast", "Denied: Release it?")
	w.wantStates(id, "succeeded", "succeeded", "failed", "cancelled", "skipped")
	w.sees("#resume")
	w.keepStale("#resume")
	w.touch("mended")
	next := w.Start("tasks", "flow", "resume", id)
	w.sees("#follow-up", "Resumed as "+next[:8])
	w.lacks("#resume", "")
	w.press("#stale-button", "")
	w.sees("#toast", "was already resumed as flow "+next[:8])

	w.open("/ui/tasks")
	w.sees(".needs .title", "Release the shop, step ok")
	w.sees(row(id)+" .tag", "run again")

	w.open("/ui/flows")
	rig.Same(t, "the buttons of the resumed flow", w.texts("#f-"+id+" button"), []string{})
	w.sees("#f-"+next+" .status", "Waiting")
	w.inspect("flows")
	w.press("#f-"+id+" a", "Resumed as "+next[:8])
	w.at("/ui/flows/" + next)
	w.wantStates(next, "reused", "reused", "succeeded", "waiting", "pending")
	w.sees("#head .status", "Waiting")
	w.press("#requests button", "Approve")
	w.sees("#head .status", "Succeeded")
	deployed, err := os.ReadFile(filepath.Join(w.Dir, "deployed"))
	if err != nil || string(deployed) != "once\n" {
		t.Errorf("deployed %q (%v)", deployed, err)
	}
}

func TestAWideFlowScrollsInItsBoxAndAnAgentsOwnIsListedApart(t *testing.T) {
	w := start(t, narrow)
	w.script("", func(fakemodel.Request) fakemodel.Reply { return fakemodel.Reply{Text: "Done."} })
	own := w.Wait(w.Start("spawn", "Sum up the day")).ParentFlowID
	w.write("wide.toml", `goal = "Build everywhere"
		step = [{id = "fetch", run = "[ -e mended ]"}, {id = "ok", needs = ["fetch"], approve = "Go on?"},
		{id = "build", needs = ["fetch", "ok"], each = ["linux", "mac", "windows", "bsd"], run = "true"},
		{id = "pack", needs = ["build", "fetch"], run = "true"}]`)
	id := w.ended("tasks", "flow", "run", "wide.toml")

	w.open("/ui/flows?mode=task_mirrored")
	rig.Same(t, "agents' own flows", w.texts("#flows .title"), []string{"Sum up the day"})
	w.open("/ui/flows/" + string(own))
	w.sees("#steps", "Sum up the day")
	w.open("/ui/flows")
	rig.Same(t, "the flows", w.texts("#flows .title"), []string{"Build everywhere"})

	w.open("/ui/flows/" + id)
	graph := eval[[]string](w.tab, readGraph)
	rig.Same(t, "the rows, and the faults", []string{graph[0], graph[2]},
		[]string{"fetch, ok, build-linux build-mac build-windows build-bsd, pack", ""})
	w.inspect("wide-flow")
	eval[bool](w.tab,
		`window.box = document.querySelector('.canvas'); window.before = box.scrollLeft; resume.focus(); true`)
	w.keys(kb.Tab + kb.ArrowLeft)
	w.until(`document.activeElement === box && box.scrollLeft < before`)

	w.touch("mended")
	w.press("#resume", "")
	w.sees("#requests", "Go on?")
	next := rig.Decode[api.Flow](t, w.Run("tasks", "flow", "show", id, "--json")).FollowUpID
	w.at("/ui/flows/" + string(next))
	w.open("/ui/flows")
	w.press("#flows button", "Cancel")
	w.sees("#toast", "Cancelling the flow “Build everywhere”")
	w.sees("#flows", "Cancelled")
}
