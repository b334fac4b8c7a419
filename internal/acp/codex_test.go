package acp_test

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/errand-run/errand/internal/acp"
	"github.com/errand-run/errand/internal/testkit/codex"
)

// startCodex starts the real agent, and kills it when the test ends.
func startCodex(t *testing.T, setup *codex.Setup) wired {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), setup.Command)
	cmd.Env, cmd.Dir = setup.Env, t.TempDir()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	stdin, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // It reports the kill.
	return wired{acp.Turn{Dir: cmd.Dir, Prompt: "Do the task."}, stdin, stdout}
}

func wrote(turn wired) bool {
	_, err := os.Stat(filepath.Join(turn.Dir, "out.txt"))
	return err == nil
}

func TestCodex_Answers(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	close(release)
	setup := codex.New(t, codex.Hold(release, codex.Say("Hello from the model")))
	p := run(t.Context(), startCodex(t, setup))
	wantSuccess(t, p.Result, "Hello from the model")
	equal(t, "log", p.log.String(), "Hello from the model\n")
	equal(t, "requests", setup.Requests(), 1)
}

func TestCodex_RunsCommandsAndRecoversFromAFailedOne(t *testing.T) {
	t.Parallel()
	turn := startCodex(t, codex.New(t, codex.Shell("exit 3"), codex.Shell("touch out.txt"), codex.Say("Done")))
	p := run(t.Context(), turn)
	wantSuccess(t, p.Result, "Done")
	equal(t, "log", p.log.String(), "[tool] exit 3\n[tool failed] exit 3\n[tool] touch out.txt\nDone\n")
	equal(t, "wrote the file", wrote(turn), true)
}

func TestCodex_RunsAnAllowedCommand(t *testing.T) {
	t.Parallel()
	turn := startCodex(t, codex.New(t, codex.Escalated("touch out.txt"), codex.Say("Done")))
	turn.Ask = always(acp.Allow, "")
	p := run(t.Context(), turn)
	wantSuccess(t, p.Result, "Done")
	equal(t, "tools", p.tools, []acp.ToolUse{{Title: "touch out.txt", Kind: "execute", Count: 1}})
	equal(t, "wrote the file", wrote(turn), true)
}

func TestCodex_StopsAtADeniedCommand(t *testing.T) {
	t.Parallel()
	turn := startCodex(t, codex.New(t, codex.Escalated("touch out.txt")))
	turn.Ask = always(acp.Deny, "not today")
	p := run(t.Context(), turn)
	wantPromptFailure(t, p.Result, "the agent stopped after permission was denied (not today): touch out.txt")
	equal(t, "wrote the file", wrote(turn), false)
}

func TestCodex_ReportsModelErrors(t *testing.T) {
	t.Parallel()
	for key, want := range map[string]string{
		"test":  "429 Too Many Requests",
		"wrong": "401 Unauthorized: Incorrect API key",
	} {
		setup := codex.New(t, codex.Status(http.StatusTooManyRequests))
		setup.Env = append(setup.Env, "MOCK_API_KEY="+key)
		failure := failureOf(t, run(t.Context(), startCodex(t, setup)).Result)
		if failure.Step != "session/prompt" || !strings.Contains(failure.Cause, want) {
			t.Errorf("failure = %+v, want %q from the prompt", failure, want)
		}
	}
}

func TestCodex_IsCancelledWhileItAsks(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	turn := startCodex(t, codex.New(t, codex.Escalated("touch out.txt")))
	turn.Ask = func(context.Context, acp.Permission) acp.Answer {
		cancel()
		return acp.Answer{Decision: acp.Allow}
	}
	p := run(ctx, turn)
	wantPromptFailure(t, p.Result, "the turn was cancelled")
	equal(t, "stop reason", p.stopReason(t), "cancelled")
	equal(t, "wrote the file", wrote(turn), false)
}

func TestCodex_IsCancelledWhileItWorks(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	turn := startCodex(t, codex.New(t, codex.Shell("true"), codex.Hold(nil, codex.Say("Never"))))
	turn.OnTool = func(acp.ToolUse) { cancel() }
	p := run(ctx, turn)
	wantPromptFailure(t, p.Result, "the turn was cancelled")
	equal(t, "stop reason", p.stopReason(t), "cancelled")
}
