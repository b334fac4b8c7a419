package cron_test

import (
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestResultsReachLaterStepsAsData(t *testing.T) {
	w := start(t)
	w.withModel("", func(r fakemodel.Request) fakemodel.Reply { return fakemodel.Say("I read: " + r.First()) })
	w.write("f.toml", `
[[step]]
id = "first-one"
run = '''printf '%s\n' '$(touch owned)' two'''
[[step]]
id = "think"
needs = ["first-one"]
agent = "main"
prompt = "Look."
[[step]]
id = "code"
acp = "fake"
approve = "none"
prompt = "ask Write"
[[step]]
id = "use"
needs = ["first-one", "think", "code"]
run = 'cp "$ERRAND_RESULT_FIRST_ONE" first; cat "$ERRAND_RESULT_THINK" "$ERRAND_RESULT_CODE" > agents'
`)
	rig.Has(t, w.Run("tasks", "flow", "run", "f.toml", "--wait"), "✓ use", "4 steps: 4 succeeded")
	rig.Same(t, "a command's result", w.lines("first"), []string{"$(touch owned)", "two"})
	rig.Has(t, strings.Join(w.lines("agents"), "\n"), "I read: Look.", "step first-one (succeeded)", "> two", "denied")
	rig.Same(t, "notices", len(w.awaitLines("notices", 1)), 1)
}

func TestResumeReusesWhatSucceededAndAnApprovalSurvivesACrash(t *testing.T) {
	w := start(t)
	const file = `
[[step]]
id = "build"
run = "echo build >> ran; echo artefact"
[[step]]
id = "test"
needs = ["build"]
run = 'cat "$ERRAND_RESULT_BUILD" >> ran; exit 3'
[[step]]
id = "ok"
needs = ["test"]
approve = "Push it?"
`
	w.write("f.toml", file)
	failed := w.Try("tasks", "flow", "run", "f.toml", "--wait")
	rig.Same(t, "exit code", failed.Code, 1)
	rig.Has(t, failed.Stdout, "skipped: step test failed: exit 3", "flow resume")
	first, _, _ := strings.Cut(failed.Stdout, "\n")
	unchanged := w.Try("tasks", "flow", "resume", first, "--wait")
	rig.Same(t, "unchanged", unchanged.Code, 1)
	second, _, _ := strings.Cut(unchanged.Stdout, "\n")

	w.write("f.toml", strings.Replace(file, "exit 3", "exit 0", 1))
	id := w.Start("tasks", "flow", "resume", second, "f.toml")
	ask := w.Find("the approval is open", func(t task.Task) bool { return t.ApprovalID != "" })
	rig.Has(t, w.awaitLines("notices", 3)[2], "Push it?", "errand tasks approve")
	w.KillGateway()
	rig.Has(t, w.Run("tasks", "flow", "show", id), "reused", "Push it?")
	rig.Same(t, "the step that asks", ask.Label, "ok")
	w.Run("tasks", "approve", id)
	rig.Same(t, "status", w.Wait(id).Status, task.Succeeded)
	rig.Same(t, "what ran", w.lines("ran"), []string{"build", "artefact", "artefact", "artefact"})
}

func TestAfterWaitsAndSaysWhy(t *testing.T) {
	w := start(t)
	slow := w.Start("run", "--label", "slow", "--", "until test -e go; do sleep 0.05; done; echo made")
	bad := w.Start("run", "--", "until test -e go; do sleep 0.05; done; exit 2")
	next := w.Start("run", "--after", slow[:8], "--", `cat "$ERRAND_RESULT_1"`)
	never := w.Start("spawn", "--acp", "fake", "--after", slow+","+bad, "say no")
	rig.Has(t, w.Show(next).WaitingFor, slow[:8], "slow")
	w.KillGateway()
	w.write("go", "")
	rig.Same(t, "result", w.Wait(next).Result(), "made")
	skipped := w.Wait(never)
	rig.Same(t, "status", skipped.Status, task.Cancelled)
	rig.Has(t, skipped.Error, bad[:8], "exit 2")
	rig.Has(t, w.Try("run", "--after", "nothing", "--", "true").Stderr, "no task matches")
}

func TestAnAgentThatFollowsACommandGetsItsOutputAndNotOnlyTheLastLine(t *testing.T) {
	w := start(t)
	const tapped = "[acp.tapped]\ncommand = ['sh', '-c', 'tee heard | fakeagent']"
	w.withModel(tapped, func(r fakemodel.Request) fakemodel.Reply { return fakemodel.Say("I read: " + r.First()) })
	const token = "tok-0123456789abcdef"
	build := w.Start("run", "--env", "API_TOKEN="+token, "--",
		`until test -e go; do sleep 0.05; done; echo "warning: $API_TOKEN is old"; echo built`)
	early := w.Start("spawn", "--after", build, "Sum up the warnings.")
	w.write("go", "")
	w.Wait(build)
	late := w.Start("spawn", "--after", build, "Sum up the warnings.")
	for _, id := range []string{early, late} {
		answer := w.Wait(id).Result()
		rig.Has(t, answer, "> warning: ", " is old\n> built")
		rig.Lacks(t, answer, token)
	}
	w.Wait(w.Start("spawn", "--acp", "tapped", "--after", build, "stop end_turn"))
	heard := strings.Join(w.lines("heard"), "\n")
	rig.Has(t, heard, " is old")
	rig.Lacks(t, heard, token)

	redrawn := w.Start("run", "--", `echo first; seq 20000 | tr '\n' '\r'; echo; echo last`)
	rig.Has(t, w.Wait(w.Start("spawn", "--after", redrawn, "Look.")).Result(), "[earlier output is left out]\n> last")
}
