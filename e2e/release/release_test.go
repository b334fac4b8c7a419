// Package release_test builds the latest release from the repository's history, uses it as its manual
// says, and has today's binary take over in the middle of its work.
package release_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// release is the commit of the latest release.
const release = "266d3b1"

// buildDir holds the release's source and binary for the tests on both engines.
var buildDir string

func TestMain(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "errand-release"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := rig.MainOnBoth(m)
	_ = os.RemoveAll(buildDir)
	os.Exit(code)
}

var buildRelease = sync.OnceValues(func() ([]byte, error) {
	// Optimising would be much of the time.
	const script = `git -C ../.. archive "$1" | tar -x -C "$2" && cd "$2" &&
		go build '-gcflags=./...=-N -l -dwarf=false' -ldflags=-s -o errand ./cmd/errand`
	return exec.CommandContext(context.Background(), "sh", "-c", script, "sh", release, buildDir).CombinedOutput()
})

func releaseBinary(t *testing.T) string {
	t.Helper()
	if exec.CommandContext(t.Context(), need.Program(t, "git"), "cat-file", "-e", release).Run() != nil {
		need.Skip(t, "this clone lacks the commit "+release+"; fetch the whole history")
	}
	if output, err := buildRelease(); err != nil {
		t.Fatalf("build %s: %v\n%s", release, err, output)
	}
	return filepath.Join(buildDir, "errand")
}

func TestTodaysBinaryTakesOverFromTheRelease(t *testing.T) {
	old := releaseBinary(t)
	r := rig.New(t)
	today := r.Binary
	r.Binary = old
	r.Env = append(r.Env, "FAKEAGENT_OFFERS=load")
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(r.Dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	upgraded, thinking := make(chan struct{}), make(chan struct{}, 2)
	_, agentConfig := r.Model(model.OpenAI, func(request fakemodel.Request) fakemodel.Reply {
		if request.First() != "a long job" {
			return fakemodel.Say("The first thing you said was: " + request.First())
		}
		thinking <- struct{}{}
		select {
		case <-upgraded:
		case <-request.Context.Done():
		}
		return fakemodel.Say("The long job is done.")
	})
	r.Config(agentConfig)

	// What the release has finished.
	failed := r.Start("run", "--label", "build", "--key", "k", "--", "echo broken; exit 3")
	failedBefore := r.Wait(failed)
	r.Run("cron", "add", "--name", "nightly", "--cron", "30 2 * * *", "--command", "echo ran >> job")
	r.Run("cron", "run", "--wait", "nightly")
	r.Run("agent", "-m", "plums")
	token := r.Start("token", "create", "monitor", "--scope", "read")
	r.Run("spawn", "--acp", "fake", "--session", "kept", "--wait", "remember quinces\nsay ok")

	// What it leaves under way.
	const untilGo = "until [ -e go ]; do sleep 0.05; done"
	command := r.Start("run", "--", "echo before; echo started >> command; "+untilGo+"; echo after")
	follower := r.Start("run", "--after", command, "--", "echo followed")
	write("flow.toml", "[[step]]\nid = 'a'\nrun = '"+untilGo+"; echo v1'\n"+
		"[[step]]\nid = 'b'\nneeds = ['a']\nrun = 'cat \"$ERRAND_RESULT_A\" >> flow'\n")
	flow := r.Start("tasks", "flow", "run", "flow.toml")
	// The scripted agent keeps one memory for each directory, so this one works in another.
	asking := r.Start("spawn", "--acp", "fake", "--cwd", t.TempDir(), "ask git push")
	r.Until(asking, "it asks", func(t task.Task) bool { return t.ApprovalID != "" })
	subagent := r.Start("spawn", "a long job")
	rig.Receive(t, "the sub-agent's request", thinking)
	r.Shim(command, 1)

	r.Binary = today
	r.Run("gateway", "restart")
	close(upgraded)
	write("go", "")

	rig.Same(t, "the ended task", r.Show(failed), failedBefore)
	rig.Same(t, "its key", r.Start("run", "--key", "k", "--", "echo broken; exit 3"), failed)
	rig.Same(t, "its log", r.Run("tasks", "logs", failed), "broken\n")
	rig.Same(t, "the command", r.Wait(command).Status, task.Succeeded)
	rig.Same(t, "its log", r.Run("tasks", "logs", command), "before\nafter\n")
	rig.Same(t, "the task that follows it", r.Wait(follower).Result(), "followed")
	r.Run("tasks", "approve", asking)
	rig.Same(t, "the coding agent", r.Wait(asking).Result(), "allowed")
	rig.Same(t, "the sub-agent", r.Wait(subagent).Result(), "The long job is done.")
	rig.Has(t, r.Run("spawn", "--acp", "fake", "--session", "kept", "--wait", "recall"), "I remember quinces")
	rig.Has(t, r.Run("agent", "-m", "again"), "The first thing you said was: plums")
	rig.Eventually(t, "the flow has succeeded", func() bool {
		return rig.Decode[task.Flow](t, r.Run("tasks", "flow", "show", "--json", flow)).Status == task.FlowSucceeded
	})
	r.Run("cron", "run", "--wait", "nightly")
	for name, want := range map[string]string{"command": "started\n", "flow": "v1\n", "job": "ran\nran\n"} {
		content, _ := os.ReadFile(filepath.Join(r.Dir, name))
		rig.Same(t, "the file "+name, string(content), want)
	}
	rig.Same(t, "the token", statusWith(t, r.Endpoint().URL+"/v1/tasks", token), http.StatusOK)

	for _, line := range []string{
		"status", "tasks", "tasks --status failed", "tasks list --json", "tasks audit", "tasks maintenance",
		"tasks events " + command, "tasks flow list", "cron list", "cron runs nightly", "sessions list", "token list",
	} {
		r.Run(strings.Fields(line)...)
	}
}

func statusWith(t *testing.T, url, token string) int {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}
