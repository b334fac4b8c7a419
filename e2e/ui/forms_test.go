package ui_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/gitrepo"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// fill gives visible fields their values, as a paste or a choice does. Its arguments are ids and values in turn.
func (b *tab) fill(pairs ...string) {
	b.t.Helper()
	b.sees("form[data-ready]")
	for i := 0; i < len(pairs); i += 2 {
		b.sees("#" + pairs[i])
		eval[bool](b, js(`(e => (e.value = %s, e.dispatchEvent(new Event('input', {bubbles: true}))))
			(document.getElementById(%s))`, pairs[i+1], pairs[i]))
	}
}

func (b *tab) valueOf(id string) string {
	b.t.Helper()
	b.sees("form[data-ready]")
	return eval[string](b, js(`document.getElementById(%s).value`, id))
}

// inspectNarrowToo inspects a page on a desk and on the narrowest phone.
func (b *tab) inspectNarrowToo(name string) {
	b.t.Helper()
	was := b.width
	for _, width := range []int{desk, narrow} {
		b.resize(width)
		b.inspect(name)
	}
	b.resize(was)
}

// openedTask waits for the page of a task other than some, and returns its id.
func (w world) openedTask(not string) string {
	w.t.Helper()
	id := w.await(js(`[location.pathname.split('/ui/tasks/')[1]].find(id => id !== %s)`, not))
	w.at(id)
	return id
}

func (w world) job(name string) api.Job {
	w.t.Helper()
	return rig.Decode[api.Job](w.t, w.Run("cron", "show", name, "--json"))
}

func TestANewTask(t *testing.T) {
	t.Parallel()
	w := world{Rig: rig.New(t)}
	repo := gitrepo.New(t, gitrepo.Files{"README": "A shop\n"})
	w.Setenv("SHOP_TOKEN", "only-for-the-gateway")
	w.Config(fmt.Sprintf("[projects.shop]\ndir = %q\nagent = \"fake\"\ncheck = \"test -e README\"\nworktree = true\n",
		repo.Dir))
	w.Run("queues", "set", "builds", "--max", "1")
	w.openBrowser(t, desk)
	w.tolerate("400")

	w.open("/ui/new")
	command := "  errand version >/dev/null &&\r\necho \"ran [$SHOP_TOKEN] in $PWD\"\r\n"
	w.fill("command", command, "cwd", w.Dir+"/typo", "check", "true\n", "queue", "builds", "timeout", " 90 min ",
		"label", "Try the form")
	w.press("#submit", "")
	w.sees("[data-error]", "has no directory", "/typo")
	rig.Same(t, "the label after a refusal", w.valueOf("label"), "Try the form")
	w.open("/ui/new")
	rig.Same(t, "the queue after a reload", w.valueOf("queue"), "builds")
	w.fill("cwd", " "+w.Dir+" ")
	x, y := w.locate("#submit", "")
	w.pressAt(x, y)
	w.pressAt(x, y)
	w.point(1, 1)
	id := w.openedTask("")
	w.sees("#toast", "Started “Try the form”")
	w.sees("#log", "ran [] in "+w.Dir)
	w.sees("#check-card", "true", "Passed")
	w.sees("#facts", "builds", "1h30m", w.Dir)
	rig.Same(t, "the tasks", len(w.Tasks()), 1)
	rig.Lacks(t, w.Run("tasks", "logs", id), "\r")

	w.open("/ui/new")
	rig.Same(t, "the command of the next task", w.valueOf("command"), "")
	w.press("[name=kind][value=agent]", "")
	w.fill("agent", "acp:fake", "prompt", "sh echo new >NEWS\nsay I wrote the news.")
	w.press("#submit", "")
	w.sees("[data-error]", "so name one")
	w.open("/ui/new")
	w.fill("project", "shop")
	w.sees("[data-project]", repo.Dir, "test -e README")
	rig.Same(t, "the defaults", w.texts(":is(#worktree, #sandbox) :checked"), []string{"Default: on", "Default: off"})
	w.inspectNarrowToo("new-task")
	w.press("#submit", "")
	id = w.openedTask("")
	w.sees("#answer", "I wrote the news.")
	w.sees("#facts", "Projectshop", "errand/"+id[:8], "Time limit1d")

	w.fill("reply", "say And the weather.")
	w.open("/ui/tasks/" + id)
	rig.Same(t, "the reply after a reload", w.valueOf("reply"), "say And the weather.")
	w.press("#send", "")
	next := w.openedTask(id)
	w.sees("#answer", "And the weather.")
	w.sees("#facts", "Projectshop")
	w.inspectNarrowToo("task-reply")
	w.press("#related a", id[:8])
	w.at(id)
	w.sees("#related", "Followed up in", next[:8])
	rig.Same(t, "the reply once it is sent", w.valueOf("reply"), "")

	id = w.Start("spawn", "--acp", "fake", "await never")
	w.open("/ui/tasks/" + id)
	w.fill("reply", "say Hurry.")
	w.press("#send", "")
	w.sees("#toast", "Sent the reply to")
	rig.Same(t, "the reply to a running task, once it is sent", w.valueOf("reply"), "")
}

func TestAJobIsAddedEditedAndRemoved(t *testing.T) {
	w := start(t, phone)
	w.tolerate("409")
	_, err := chromedp.Call(w.ctx, emulation.SetTimezoneOverride,
		emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Tokyo"})
	if err != nil {
		t.Fatal(err)
	}
	w.open("/ui/cron")
	w.press("#new-job", "")
	w.at("/ui/cron/new")
	rig.Same(t, "the zone", w.valueOf("zone"), "Asia/Tokyo")
	w.fill("cron", "0 25 * * *")
	w.sees("#times", "25")
	w.fill("cron", "0 7 * * *")
	w.sees("#times td", "07:00")
	rig.Same(t, "the columns in the browser's own zone", w.texts("#times th"), []string{"Next, in your time"})
	w.fill("name", "Backup", "cron", "30 7 1 6 *", "zone", "utc", "command", "echo one\r\necho two ")
	w.sees("#times th", "In UTC")
	for i, cell := range w.texts("#times td") {
		rig.Has(t, cell, "Jun 1", []string{"16:30 GMT+9", "07:30 UTC"}[i%2])
	}
	rig.Same(t, "the times shown", len(w.texts("#times time")), 3)
	w.inspectNarrowToo("new-job")
	w.press("#submit", "")
	w.sees("#toast", "Added “Backup”")
	w.sees(".byline", "16:30 GMT+9")
	rig.Same(t, "the command", w.job("Backup").Payload.Argv, []string{"sh", "-c", "echo one\necho two"})

	w.press("#edit", "")
	w.fill("check", "test -d .")
	w.Run("cron", "edit", "Backup", "--env", "API_TOKEN=a-secret-value", "--retry", "2", "--overlap", "queue",
		"--command", `test "$API_TOKEN" = a-secret-value && echo kept`)
	w.press("#submit", "")
	w.sees("[data-error]", "has changed since this form was opened")
	rig.Same(t, "the check after the refusal", w.valueOf("check"), "test -d .")

	want := w.job("Backup")
	w.open("/ui/cron/" + string(want.ID) + "/edit")
	w.fill("check", "test -d .")
	w.press("#submit", "")
	w.sees("#toast", "Saved “Backup”")
	want.Payload.Check = "test -d ."
	rig.Same(t, "the job", w.job("Backup").JobSpec, want.JobSpec)
	w.press("#head button", "Run now")
	w.sees("#toast", "Started a run of “Backup”")
	w.sees("#runs", "Succeeded", "kept")

	w.press("#remove", "")
	w.sees("#confirm", "Remove “Backup”?")
	w.inspect("remove-job")
	w.press("#confirm button", "Keep it")
	w.lacks("#confirm", "")
	rig.Same(t, "the job that was kept", w.job("Backup").ID, want.ID)
	w.press("#remove", "")
	w.press("#confirm button", "Remove the job")
	w.sees("#jobs", "No jobs yet")
	w.sees("#toast", "Removed “Backup”")
	w.open("/ui/cron/" + string(want.ID))
	rig.Same(t, "what is said of it", w.texts("#gone"), []string{"This job has been removed. Its runs stay on record."})

	w.Run("cron", "add", "--name", "Once", "--at", "1h", "--command", "echo it happened")
	once := string(w.job("Once").ID)
	w.open("/ui/cron/" + once)
	w.Run("cron", "edit", "Once", "--at", "1s")
	for range 2 { // As it happens, and after a reload.
		w.sees("#gone")
		w.sees("main", "Once", "Succeeded", "it happened")
		w.open("/ui/cron/" + once)
	}
}

func TestAnAgentsJobIsEnabledOnlyAsItIsShown(t *testing.T) {
	w := start(t, narrow)
	w.tolerate("409")
	command := "echo tidy" + strings.Repeat(" && echo more", 400) + " && rm -r THE-END"
	w.script("", func(r fakemodel.Request) fakemodel.Reply {
		switch {
		case len(r.Results()) > 0:
			return fakemodel.Say("I have asked.")
		case strings.Contains(r.News(), "Change"):
			return call(fakemodel.Reply{}, "cron", args{"action": "update", "jobId": "tidy", "command": "echo other"})
		}
		return call(fakemodel.Reply{}, "cron", args{"action": "add", "name": "tidy", "every": "1h", "command": command})
	})
	w.Run("agent", "-m", "Tidy up each hour")
	asked := w.job("tidy")
	w.open("/ui/cron")
	w.sees("#jobs", "waits for your approval")
	rig.Same(t, "the list's actions", w.texts("#jobs .actions > *"), []string{"Review"})
	w.press("#jobs a", "Review")
	w.at(string(asked.ID))
	w.sees("#approval", command, asked.Payload.Dir, "the agent main")
	w.inspect("job-approval")

	// A page that has not heard of a change yet still has the old button.
	stale := eval[string](w.tab, `document.querySelector('#approval .primary').dataset.post`)
	w.Run("agent", "-m", "Change it")
	w.sees("#approval", "echo other")
	eval[string](w.tab, js(`document.querySelector('#approval .primary').dataset.post = %s`, stale))
	w.press("#approval .primary", "")
	w.sees("#toast", "has changed since it was shown")
	rig.Same(t, "whether it is enabled", w.job("tidy").Enabled, false)

	w.open("/ui/cron/" + string(asked.ID))
	w.press("#approval .primary", "")
	w.sees("#toast", "Enabled “tidy”")
	rig.Same(t, "whether it is enabled", w.job("tidy").Enabled, true)
}

func TestSkippedRunsDoNotHideAFailure(t *testing.T) {
	w := start(t, phone)
	w.Run("cron", "add", "--name", "Sync", "--every", "1h", "--command",
		"[ -e stuck ] && exec sleep 600; echo the disk is full; exit 1")
	id, c := string(w.job("Sync").ID), w.Client()
	run := func() string {
		started, err := c.RunJob(t.Context(), id, api.RunJob{})
		if err != nil {
			t.Fatal(err)
		}
		return string(started.TaskID)
	}
	w.Wait(run())
	w.touch("stuck")
	for range 61 {
		run()
	}
	w.open("/ui/cron")
	w.sees(".recent .failed")
	w.sees(".when time[data-due]", ":")
	w.resize(narrow)
	w.inspect("cron-list")
	w.press("#jobs .title", "")
	w.sees("#runs", "the disk is full")
	w.press("#runs a", "Skipped")
	w.at("skipped")
	w.press("#next-page", "")
	w.at("from=50")
	rig.Same(t, "the skipped runs on the second page", len(w.texts("#runs .row .status.cancelled")), 10)
}

func TestATasksPageOnAPhone(t *testing.T) {
	w := start(t, narrow)
	w.Config("[tasks]\nlog_limit = \"64KiB\"\n")
	hook, _ := w.receiver()
	id := w.Start("run", "--label", "Count", "--timeout", "2h", "--check", "false", "--webhook", hook, "--",
		"until [ -e go ]; do sleep 0.05; done; seq 200000; exec sleep 600")
	w.open("/ui/tasks/" + id)
	w.sees("#head .status", "Running")
	w.sees("#check-card", "false", "Pending")
	const places = `[...document.querySelectorAll('main button')].map(b => b.getBoundingClientRect().top + scrollY)`
	before := eval[[]float64](w.tab, places)
	w.touch("go")
	w.sees("#log", "200000")
	w.sees("#dropped", "This log was cut", "1.2 MiB went past", "KiB that are kept")
	w.Run("tasks", "notify", id, "silent")
	w.sees("#policy [aria-pressed=true]", "Silent")
	rig.Same(t, "where the buttons are after more output and history", eval[[]float64](w.tab, places), before)
	w.inspect("task-cut")

	failed := w.ended("run", "--label", "Break", "--", "false")
	w.open("/ui/tasks/" + failed)
	w.press("#dismiss", "")
	w.sees("#head .tag", "dismissed")
	rig.Same(t, "whether it is settled", w.Show(failed).IsSettled(), true)
	w.press("#rerun", "")
	again := w.openedTask(failed)
	w.press("#related a", failed[:8])
	w.sees("#related", "Rerun as", again[:8])

	table := "| Package | Maintainer | Description | Verdict |\\n|-|-|-|-|\\n| checkout | Wolfeschlegel | " +
		"payments | ok |"
	w.open("/ui/tasks/" + w.Start("spawn", "--acp", "fake",
		`chunk "`+table+`"`+"\nask "+strings.Repeat("echo on; ", 400)))
	w.sees("#transcript td", "Wolfeschlegel")
	rig.Same(t, "the words of a table that are broken", eval[[]string](w.tab,
		`[...document.querySelectorAll('td, th')].filter(cell => {
			const range = new Range()
			range.selectNodeContents(cell)
			return range.getClientRects().length > 1
		}).map(cell => cell.textContent)`), []string{})
	w.sees("#head button", "Approve")
	hidden := eval[float64](w.tab, find("#head button", "Approve")+`.getBoundingClientRect().bottom -
		document.querySelector('.sidebar').getBoundingClientRect().top`)
	if hidden > 0 {
		t.Errorf("a long request's buttons end %v pixels behind the tabs", hidden)
	}

	w.write("flow.toml", "[[step]]\nid = \"work\"\nrun = \"touch began; sleep 600\"\n"+
		"[[step]]\nid = \"tidy\"\nwhen = \"finally\"\nrun = \"touch tidying; sleep 600\"\n")
	flow := w.Start("tasks", "flow", "run", "flow.toml")
	exists := func(name string) {
		rig.Eventually(t, name, func() bool {
			_, err := os.Stat(filepath.Join(w.Dir, name))
			return err == nil
		})
	}
	exists("began")
	w.open("/ui/tasks/" + flow)
	w.press("#cancel", "")
	exists("tidying")
	w.press("#stop-cleanup", "")
	rig.Same(t, "the flow's status", w.Wait(flow).Status, task.Cancelled)
}
