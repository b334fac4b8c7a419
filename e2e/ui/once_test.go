package ui_test

import (
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// secondPress presses the page's last point again, as it is a second after the first press or as soon as another
// control is there. It is done in the page, with the page's clock, so that a busy machine cannot make it late.
const secondPress = `new Promise(done => {
	const pressedAt = JSON.parse(sessionStorage.lastPress).at
	const timer = setInterval(() => {
		const control = document.elementFromPoint(...middle).closest('[data-post]')
		if (!control || control === located || control.closest('[inert]')) return
		if (Date.now() - pressedAt < 1000 && control.ariaDisabled) return
		clearInterval(timer)
		const [clientX, clientY] = middle
		control.dispatchEvent(new MouseEvent('click', {bubbles: true, cancelable: true, detail: 1, clientX, clientY}))
		done(control.ariaBusy ? 'taken' : 'refused')
	}, 5)
})`

func TestTheNextRowTakesNoTapThatWasMeantForTheLast(t *testing.T) {
	w := start(t, phone)
	first := w.Start("spawn", "--acp", "fake", "--label", "first", "ask echo one")
	w.sees("#needs", "echo one")
	second := w.Start("spawn", "--acp", "fake", "--label", "other", "ask echo two")
	w.sees("#needs", "echo two")

	w.pressAt(w.locate("#needs button", "Approve"))
	rig.Same(t, "a second tap on Approve", eval[string](w.tab, secondPress), "refused")
	w.sees("#finished "+row(first), "Succeeded")
	rig.Same(t, "the other request is open", w.Show(second).ApprovalID != "", true)
	w.press("#needs button", "Deny")
	w.sees("#toast", "Denied: echo two")
	w.sees("#finished " + row(second))

	cancelled, spared := w.gated("cancelled", "true"), w.gated("spared", "true")
	w.sees(row(cancelled), "Running")
	w.sees(row(spared), "Running")
	w.pressAt(w.locate(row(cancelled)+" button", "Cancel"))
	w.sees("#toast", "Cancelling “cancelled”")
	rig.Same(t, "a second tap on Cancel", eval[string](w.tab, secondPress), "refused")
	w.touch("spared")
	rig.Same(t, "the other task", w.Wait(spared).Status, task.Succeeded)
}

// loseOneAnswer lets the gateway do the next action, and then fails as a connection that was cut does.
const loseOneAnswer = `{
	const send = fetch
	window.fetch = async (url, options) => {
		const response = await send(url, options)
		if (options?.method !== 'POST') return response
		window.fetch = send
		throw new TypeError('the connection was cut')
	}
}; true`

// postFromPage sends an action with the page's own script, and returns its message.
const postFromPage = `import(document.querySelector('script[type=module]').src.replace(/[^/]*$/, 'post.js'))
	.then(({post}) => post(%s)).then(outcome => outcome.message)`

func TestAnActionThatIsRepeatedIsDoneOnce(t *testing.T) {
	w := start(t, desk)
	id := w.ended("run", "--label", "deploy", "--", "true")
	w.sees("#finished " + row(id))
	count := func(label string) (n int) {
		for _, found := range w.Tasks() {
			if found.Label == label {
				n++
			}
		}
		return n
	}

	// The answer is lost and the gateway forgets it, before the user tries again.
	w.open("/ui/tasks/" + id)
	eval[bool](w.tab, loseOneAnswer)
	address := eval[string](w.tab, find("button", "Rerun")+".dataset.post")
	w.press("button", "Rerun")
	w.sees("#toast", "did not answer")
	w.tolerate("net::ERR_")
	w.KillGateway()
	w.keepPort()
	w.Run("gateway", "start")
	rig.Same(t, "the second answer", eval[string](w.tab, js(postFromPage, address)), "Running again “deploy”")
	rig.Same(t, "the task and its reruns", count("deploy"), 2)

	w.Run("cron", "add", "--name", "nightly", "--every", time.Hour.String(), "--command", "true")
	w.open("/ui/cron")
	w.locate("button", "Run now")
	// The second click comes as soon as the button takes one, which is when the first has been answered.
	eval[bool](w.tab, `(async () => {
		for (const _ of [1, 2]) {
			located.click()
			await new Promise(done => located.addEventListener('posted', done, {once: true}))
		}
		return true
	})()`)
	rig.Same(t, "the runs of the job", count("nightly"), 1)
}

func TestACancelFromAStalePageSparesAFlowsCleanUp(t *testing.T) {
	w := start(t, desk)
	w.write("flow.toml", `step = [{id = "work", run = "sleep 600"},
		{id = "tidy", needs = ["work"], when = "finally", run = "until [ -e go ]; do sleep 0.05; done; echo tidied"}]`)
	w.Run("tasks", "flow", "run", "--label", "nightly", "flow.toml")
	w.Find("the work runs", func(t task.Task) bool { return t.IsStep() && t.Status == task.Running })
	own := w.Find("the flow has its task", task.Task.LeadsFlow)
	w.open("/ui/tasks/" + string(own.ID))
	stale := eval[string](w.tab, find("#cancel", "")+".dataset.post")
	if _, err := w.Client().Cancel(t.Context(), string(own.ID), api.Cancel{}); err != nil {
		t.Fatal(err)
	}
	w.sees("#stop-cleanup")
	rig.Has(t, eval[string](w.tab, js(postFromPage, stale)), "Already cancelling")
	w.touch("go")
	w.Find("the clean-up has run", func(t task.Task) bool { return t.Result() == "tidied" })
}
