package openclaw_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// offline keeps OpenClaw from looking for updates, models, plugins and neighbours.
const offline = `{"update":{"checkOnStart":false},"telemetry":{"enabled":false},"discovery":{"mdns":{"mode":"off"}},
"models":{"catalogRefresh":{"enabled":false}},"plugins":{"enabled":false}}`

// openclaw returns what runs OpenClaw's CLI, which must succeed, and gives its standard output.
func (w world) openclaw(node, script string) func(args ...string) string {
	home := w.T.TempDir()
	state := filepath.Join(home, "state")
	must(w.T, os.Mkdir(state, 0o700))
	must(w.T, os.WriteFile(filepath.Join(state, "openclaw.json"), []byte(offline), 0o600))
	return func(args ...string) string {
		w.T.Helper()
		ctx, cancel := context.WithTimeout(w.T.Context(), rig.Patience)
		defer cancel()
		cmd := exec.CommandContext(ctx, node, append([]string{script}, args...)...)
		cmd.Env = []string{
			"PATH=" + filepath.Dir(node) + ":/usr/bin:/bin", "HOME=" + home, "TMPDIR=" + home,
			"OPENCLAW_STATE_DIR=" + state,
			"CI=1", "DO_NOT_TRACK=1", "OPENCLAW_NO_AUTO_UPDATE=1", "OPENCLAW_DISABLE_BONJOUR=1", "NO_COLOR=1",
			"OPENCLAW_GATEWAY_URL=" + w.url, "OPENCLAW_GATEWAY_TOKEN=" + w.token,
		}
		var stderr strings.Builder
		cmd.Dir, cmd.Stderr = home, &stderr
		out, err := cmd.Output()
		if err != nil {
			w.T.Fatalf("openclaw %s: %v\n%s%s", args, err, out, stderr.String())
		}
		return string(out)
	}
}

func TestOpenClawsOwnCLI(t *testing.T) {
	node, script := os.Getenv("ERRAND_TEST_NODE"), os.Getenv("ERRAND_TEST_OPENCLAW")
	if node == "" || script == "" {
		need.Skip(
			t, "set ERRAND_TEST_NODE to Node 24's node, and ERRAND_TEST_OPENCLAW to the openclaw.mjs of OpenClaw "+
				"2026.9.6")
	}
	w := start(t, "")
	openclaw := w.openclaw(node, script)

	id := w.Start("run", "--", "sleep", "600")
	params := `{"taskId":"` + id + `"}`
	parse(t, openclaw("gateway", "call", "tasks.list", "--json")).is("tasks.#=1", "tasks.0.id="+id)
	parse(t, openclaw("gateway", "call", "tasks.get", "--params", params, "--json")).is("task.prompt=sleep 600")
	parse(t, openclaw("gateway", "call", "tasks.cancel", "--params", params, "--json")).is("cancelled=true")
	status := w.Wait(id).Status
	if status != task.Cancelled {
		t.Errorf("the cancelled task is %s", status)
	}

	job := parse(t, openclaw("cron", "add", "--name", "demo", "--every", "1h", "--command", "echo hello",
		"--no-deliver")).at("id").String()
	parse(t, openclaw("cron", "run", job, "--wait", "--poll-interval", "100ms")).is("run.summary=hello")
	parse(t, openclaw("cron", "list", "--json")).is("jobs.0.name=demo", "jobs.0.status=ok")

	answer := openclaw("agent", "-m", "hi")
	if strings.TrimSpace(answer) != "pong" {
		t.Errorf("the agent's answer is %q", answer)
	}
}
