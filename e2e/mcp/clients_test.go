package mcp_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/realagent"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// Codex is a task here itself, so when it ends its shim kills all that is below it.
func TestCodexStartsACommandAndExitsAndANewClientReadsTheResult(t *testing.T) {
	r := newRig(t)
	agent := realagent.Codex.New(t,
		realagent.CallTool("errand", "run_command", fmt.Sprintf(`{"command":%q,"label":"from codex"}`, held)),
		realagent.Recall("(from codex) is"))
	agent.WriteFile(realagent.CodexConfig, realagent.CodexSettings+fmt.Sprintf(
		"[mcp_servers.errand]\ncommand = %q\nargs = ['mcp']\nenv_vars = ['ERRAND_STATE_DIR']\nrequired = true\n"+
			"startup_timeout_sec = 60\ndefault_tools_approval_mode = 'approve'\n", r.Binary))
	r.Config(fmt.Sprintf("[acp.codex]\ncommand = [%q]\n", agent.Command))
	out, err := withEnv(r.Command("spawn", "--acp", "codex", "Start it"), agent.Env...).Output()
	if err != nil {
		t.Fatal(err)
	}
	turn := r.Wait(strings.TrimSpace(string(out)))
	if turn.Result() != "yes" {
		t.Fatalf("the model was not told of the task: %+v\n%s", turn, r.Run("tasks", "logs", string(turn.ID)))
	}
	shim := r.Shim(string(turn.ID), 1)
	rig.Eventually(t, "codex and its shim are gone", func() bool { return !shim.Alive() })

	s := overStdio(t, r)
	started := s.call("list_tasks", args{"runtime": "cli"}).Tasks[0]
	got := r.Show(started.TaskID)
	if !got.Status.Active() || got.ParentTaskID != turn.ID {
		t.Fatalf("after codex has gone, its command is %+v", got)
	}
	release(t, r)
	waited := s.call("wait_tasks", args{"taskIds": []string{started.TaskID}}).Tasks[0]
	if waited.Status != task.Succeeded ||
		waited.Result != "released" {
		t.Errorf("got %+v", waited)
	}
}

func TestTheTypeScriptClientListsAndCallsEveryTool(t *testing.T) {
	modules, node := os.Getenv("ERRAND_TEST_MCP_SDK"), os.Getenv("ERRAND_TEST_NODE")
	if modules == "" || node == "" {
		need.Skip(
			t, "set ERRAND_TEST_MCP_SDK to a directory whose node_modules has @modelcontextprotocol/sdk, "+
				"and ERRAND_TEST_NODE to the path of node")
	}
	r := newRig(t)
	script, _ := filepath.Abs("testdata/client.cjs")
	to := r.Endpoint()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, node, script, to.URL, to.Token)
	cmd.Dir, cmd.Env = r.Dir, append(slices.Clone(r.Env), "NODE_PATH="+filepath.Join(modules, "node_modules"))
	out, err := cmd.CombinedOutput()
	tools := strings.Join(slices.Sorted(maps.Keys(everyTool)), " ")
	want := "stdio " + tools + "\nhttp " + tools + "\n"
	if err != nil || string(out) != want {
		t.Errorf("%v\n%s", err, out)
	}
}
