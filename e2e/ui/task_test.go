package ui_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestACommandsPage(t *testing.T) {
	atBothWidths(t, func(t *testing.T, w world) {
		w.write("build.sh", `errand run --label "Warm the cache" -- true >/dev/null
printf '\033[1mRunning 3 suites\033[0m\n\033[32mok\033[0m    shop/cart      0.41s\nfetching 10%%\rfetched 100%%\n\033[3'
until [ -e go ]; do sleep 0.05; done
printf '1mFAIL\033[0m  shop/checkout  1.92s\n\033[38;5;214mwarning\033[m: \033]0;title\007café is closed\n'; exit 2`)
		hook, _ := w.receiver()
		id := w.Start("run", "--label", "Test the shop", "--webhook", hook, "--", "sh build.sh")
		w.open("/ui/tasks/" + id[:8])
		w.sees("#log", "fetched 100%")
		w.sees("#children", "Warm the cache", "Succeeded")
		w.press("#policy button", "State changes")
		w.sees("#policy [aria-pressed=true]", "State changes")
		rig.Same(t, "the policy", w.Show(id).Notify, task.StateChanges)

		w.touch("go")
		w.sees("#error", "exit 2")
		w.sees("#log[data-state=done]")
		rig.Same(t, "the log", w.texts("#log div"), []string{
			"Running 3 suites", "ok    shop/cart      0.41s", "fetched 100%", "FAIL  shop/checkout  1.92s",
			"warning: café is closed",
		})
		rig.Same(t, "what is green, red and yellow", w.texts("#log :is(.c2, .c1, .c3)"),
			[]string{"ok", "FAIL", "warning"})
		rig.Same(t, "the download", eval[string](w.tab, `fetch(download.href).then(r => r.text())`),
			w.Run("tasks", "logs", id))
		w.sees("#trouble", "410")
		w.inspect("task-command")
		w.press("#trouble button", "Dismiss")
		w.sees("#delivery", "Dismissed")

		w.press("#children a", "Warm the cache")
		w.sees("#parent", "Test the shop")
		child := w.labelled("Warm the cache")
		w.at(child)
		w.press("#rerun", "")
		w.until(js(`!location.href.includes(%s)`, child))
		w.at(w.labelled("Warm the cache"))
		w.sees("#head", "Succeeded")
	})
}

func TestACodingAgentsPage(t *testing.T) {
	atBothWidths(t, func(t *testing.T, w world) {
		script := "think Where is the lock taken?\nchunk \"I will start with **the failing \"\nsay test**.\n" +
			"tool go test ./checkout\ntool-fail git apply fix.patch\n" +
			strings.Repeat("think .\n", 20) + "ask git push origin fix-lock\nhang\nsay the very end"
		id := w.Start("spawn", "--acp", "fake", "--label", "Fix the flaky checkout test", script)
		w.open("/ui/tasks/" + id)
		w.sees("#head", "git push origin fix-lock")
		w.sees("#transcript strong", "the failing test")
		w.lacks("#transcript pre", "output of go test")
		w.press("#transcript summary", "go test ./checkout")
		w.sees("#transcript pre", "output of go test")
		w.inspect("task-agent")
		w.press("#head button", "Approve")
		w.sees("#transcript .prose", "allowed")
		w.sees("#transcript pre", "output of go test") // It stays unfolded as the transcript grows.
		w.press("#cancel", "")
		w.sees("#head .status", "Cancelled")
		w.resize(narrow)
		w.until(`[...document.querySelectorAll('#head .kind')].some(kind => kind.scrollWidth <= kind.clientWidth)`)

		w.lacks("#input", "the very end")
		w.press("#input a", "See all")
		w.sees("body > pre", "the very end")
		w.open("/ui/tasks/" + id)
		w.press("#open-session", "")
		w.at("/ui/sessions/" + w.Show(id).ChildSessionKey)
		w.sees("#transcript", "the failing test")
		rig.Same(t, "the ways to write", len(w.texts("main :is(textarea, [data-post])")), 0)
	})
}

func TestAHugeLogDoesNotFreezeTheTab(t *testing.T) {
	w := start(t, desk)
	w.Config("[tasks]\nlog_limit = \"128MiB\"\n")
	for name, line := range map[string]string{
		"lines":    `yes "$(printf '\033[32mok\033[0m a line of a build that goes on and on')" | head -c 67108864`,
		"one-line": `head -c 67108864 /dev/zero | tr '\0' x`,
	} {
		id := w.gated(name, line+"; echo; echo the end")
		w.open("/ui/tasks/" + id)
		w.touch(name)
		for _, when := range []string{"as it is written", "afterwards"} {
			w.sees("#log[data-state=done] div:last-child", "the end")
			w.sees("#log-cut")
			// What keeps the tab quick is that it holds little, however busy this machine is.
			size := eval[[2]int](w.tab, `[log.childElementCount, log.textContent.length]`)
			if size[0] > 2000 || size[1] > 256<<10 {
				t.Errorf("%s, %s: the tab holds %d lines of %d characters", name, when, size[0], size[1])
			}
			w.open("/ui/tasks/" + id)
		}
		rig.Same(t, "the download's size", len(w.signIn().get("/ui/tasks/"+id+"/log").body), 64<<20+len("\nthe end\n"))
	}
}

func TestAStalledBrowserHoldsNothingUp(t *testing.T) {
	t.Parallel()
	v := installed(t).signIn()
	id := v.gated("flood", "for i in $(seq 40); do head -c 1000000 /dev/urandom; sleep 0.05; done")
	for _, path := range []string{"/ui/tasks", "/ui/tasks/" + id, "/ui/tasks/" + id + "/log"} {
		v.stall(path)
	}
	v.touch("flood")
	c := v.Client()
	for i := range 100 {
		entered, err := c.Register(t.Context(), api.Register{Text: fmt.Sprint(i, strings.Repeat(" long", 100))})
		if err == nil {
			_, err = c.End(t.Context(), string(entered.ID), api.End{Status: task.Succeeded})
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	rig.Same(t, "the status", v.Wait(id).Status, task.Succeeded)
	v.Run("gateway", "stop")
}
