package cron_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestVariablesReachLaterStepsThroughACrashAndAResumeWithTheirSecretsMasked(t *testing.T) {
	w := start(t)
	w.write("f.toml", `
[params]
NOTE = { required = true }
DB_PASSWORD = { required = true }
OLD_TOKEN = "default-0123456789"
[[step]]
id = "tag"
retry = 1
run = '''
test -e tried || { touch tried; echo STALE=1 >> "$ERRAND_OUTPUT"; exit 1; }
printf 'TAG = v1\r\nAPI_TOKEN=made-%s\nAUTH=Bearer %s' 0123456789 "$OLD_TOKEN" | tee -a "$ERRAND_OUTPUT"
echo began > began; until test -e go; do sleep 0.05; done'''
[[step]]
id = "build"
needs = ["tag"]
each = ["a b", "$(c)"]
env = { TAG = "own", OWN_SECRET = "env-0123456789" }
run = 'echo "$ERRAND_ITEM $TAG" >> built'
[[step]]
id = "ship"
needs = ["build"]
run = 'test -e fixed && echo "$NOTE|$TAG|${STALE-none}|$API_TOKEN|$AUTH" && echo "$DB_PASSWORD $API_TOKEN $AUTH" > got'
`)
	rig.Has(t, w.Try("tasks", "flow", "run", "f.toml").Stderr, "--param DB_PASSWORD=VALUE --param NOTE=VALUE")
	id := w.Start("tasks", "flow", "run", "f.toml", "--param", "NOTE=$(touch x); '", "--param", "DB_PASSWORD=sh0rt!")
	w.awaitLines("began", 1)
	w.KillGateway()
	w.write("go", "")
	rig.Has(t, w.Wait(id).Error, "step ship failed")
	rig.Has(t, strings.Join(w.lines("built"), "\n"), "a b own", "$(c) own")

	w.write("fixed", "")
	rig.Has(t, w.Run("tasks", "flow", "resume", id, "--wait"), "$(touch x); '|v1|none|[secret]|Bearer [secret]",
		"3 reused")
	rig.Same(t, "the secrets", w.lines("got"), []string{"sh0rt! made-0123456789 Bearer default-0123456789"})
	rig.Lacks(t, w.Stored(), "sh0rt!", "made-0123456789", "default-0123456789", "env-0123456789")
}

func TestABadOutputFileFailsItsStep(t *testing.T) {
	w := start(t)
	w.write("f.toml", `step = [
{id = "lines", run = 'printf "TAG=warning: detached HEAD\nv1.2.3\n" > "$ERRAND_OUTPUT"'},
{id = "link", run = 'echo A=1 > other; ln -sf "$PWD/other" "$ERRAND_OUTPUT"'},
{id = "pipe", run = 'rm "$ERRAND_OUTPUT"; mkfifo "$ERRAND_OUTPUT"'},
{id = "huge", run = 'yes A=1 | head -c 1000000 > "$ERRAND_OUTPUT"'}]`)
	rig.Has(t, w.Try("tasks", "flow", "run", "f.toml", "--wait").Stdout, "4 failed")
	for _, step := range w.Tasks() {
		rig.Has(t, step.Error, map[string]string{
			"lines": "$ERRAND_OUTPUT line 2", "link": "not a plain file", "pipe": "not a plain file", "huge": "64 KiB",
		}[step.Label])
	}
}

func TestACleanupGetsWhatACancelledStepHadSetAndSurvivesACrash(t *testing.T) {
	w := start(t)
	w.write("f.toml", `step = [
{id = "up", run = 'printf "VM=vm-7\nDIR=/tm" >> "$ERRAND_OUTPUT"; echo began > began; sleep 600'},
{id = "down", when = "finally", run = 'echo "$VM ${DIR-none}" >> removed; sleep 600'}]`)
	id := w.Start("tasks", "flow", "run", "f.toml")
	w.awaitLines("began", 1)
	// A cancel that is sent again, as after a crash that took its answer, is still the first.
	request := api.Cancel{RequestID: uuid.NewString()}
	for range 2 {
		if _, err := w.Client().Cancel(t.Context(), id, request); err != nil {
			t.Fatal(err)
		}
		w.KillGateway()
		w.Run("gateway", "start")
	}
	rig.Same(t, "what was removed", w.awaitLines("removed", 1), []string{"vm-7 none"})
	cleanup := w.Find("the clean-up", func(t task.Task) bool { return t.Label == "down" })
	rig.Same(t, "when the clean-up was cancelled", cleanup.CancelRequestedAt, 0)
	w.Run("tasks", "flow", "cancel", id)
	rig.Same(t, "status", w.Wait(id).Status, task.Cancelled)
}

func TestAgentsGetAFlowsVariablesAsDataAndTheirCommandsGetThemWhole(t *testing.T) {
	w := start(t)
	const tapped = "exec = 'allow'\n" +
		"[acp.tapped]\ncommand = ['sh', '-c', 'echo \"$TAG $API_TOKEN\" > env; tee heard | fakeagent']"
	w.withModel(tapped, fakemodel.InOrder(
		fakemodel.Call("exec", `{"command": "echo \"$NOTE $TAG $API_TOKEN\" | tee ran"}`),
		fakemodel.Say("Done.")))
	w.write("f.toml", `params.NOTE = "two\nlines"
step = [
{id = "tag", run = 'printf "TAG=v1\nAPI_TOKEN=made-%s" 0123456789 >> "$ERRAND_OUTPUT"'},
{id = "think", needs = ["tag"], prompt = "Look."},
{id = "code", needs = ["tag"], acp = "tapped", prompt = "stop end_turn"}]`)
	w.Try("tasks", "flow", "run", "f.toml", "--wait")
	rig.Same(t, "the coding agent's variables", w.lines("env"), []string{"v1 made-0123456789"})
	rig.Same(t, "the built-in agent's", w.lines("ran"), []string{"two", "lines v1 made-0123456789"})
	heard := strings.Join(w.lines("heard"), "\n")
	rig.Has(t, heard, `TAG=\"v1\"`, `API_TOKEN=\"[secret]\"`)
	think := w.Find("the agent's step", func(t task.Task) bool { return t.Label == "think" })
	rig.Has(t, w.Run("sessions", "show", think.ChildSessionKey), `> NOTE="two\nlines"`, `> TAG="v1"`)
	rig.Lacks(t, heard+w.Stored(), "made-0123456789")
}

func TestAJobGivesItsFlowParameters(t *testing.T) {
	w := start(t)
	w.write("f.toml", `params = {TARGET = "test", API_TOKEN = {required = true}}
step = [{id = "a", run = 'echo "$TARGET $API_TOKEN" | tee -a ran'}]`)
	add := []string{"cron", "add", "--name", "ship", "--cron", "@yearly", "--flow", "f.toml"}
	rig.Has(t, w.Try(add...).Stderr, "--param API_TOKEN=VALUE")
	w.Run(append(add, "--param", "API_TOKEN=given-0123456789")...)
	w.Run("cron", "edit", "ship", "--param", "TARGET=live")
	w.Run("cron", "edit", "ship", "--flow", "f.toml")
	rig.Has(t, w.Try("cron", "edit", "ship", "--param", "TARGT=x").Stderr, `no parameter "TARGT"`)
	w.Run("cron", "run", "ship", "--wait")
	rig.Same(t, "the run", w.lines("ran"), []string{"live given-0123456789"})
	rig.Has(t, w.Run("cron", "show", "ship"), "API_TOKEN=[secret]", "TARGET=live")
	rig.Lacks(t, w.Stored(), "given-0123456789")
}

func TestCheckDrawsAFlowAndStartsNoGateway(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	check := func(text string, args ...string) rig.Result {
		if err := os.WriteFile(filepath.Join(r.Dir, "f.toml"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return r.Try(append([]string{"tasks", "flow", "check", "f.toml"}, args...)...)
	}
	const text = `params = {TAG = {required = true}, API_TOKEN = "sesame"}
step = [{id = "build", each = ["linux", "mac"], run = "touch ran"}, {id = "tidy", when = "finally", run = "true"}]`
	plan := check(text)
	rig.Same(t, "exit code", plan.Code, 0)
	rig.Has(t, plan.Stdout, "(required)", "[secret]", "build-linux, build-mac", "3 steps")
	rig.Has(t, check(text, "--param", "TAG=v1", "--json").Stdout, `"v1"`, `"stage"`)
	rig.Has(t, check(text, "--param", "TGA=v1").Stderr, `no parameter "TGA"`)
	rig.Has(t, check("[[step]]\nid = 'a'\nacp = 'nobody'\nprompt = 'Go.'").Stderr, "line 1: step a", "nobody")
	rig.Same(t, "a gateway runs", r.Gateway().Running, false)
	rig.Lacks(t, r.Run("tasks", "flow", "list"), "managed")
}
