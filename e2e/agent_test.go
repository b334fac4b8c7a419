package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestAgentsResultIsItsLastVisibleText(t *testing.T) {
	t.Parallel()
	s := newWorld(t, notifyToFile)
	id := s.spawn("think private musing\nsay Let me look\ntool-fail first try\ntool second try\nsay Report ready",
		"--label", "report")
	got := s.ends(id, task.Succeeded)
	rig.Same(t, "record", []any{got.Runtime, got.AgentID, got.Result(), got.ToolUseCount}, []any{
		task.ACP, "fake", "Report ready", new(2),
	})
	rig.Same(t, "lookup by session", s.Show(got.ChildSessionKey).ID, got.ID)

	rig.Has(t, s.line("notices"), "report", "succeeded", ": Report ready")
	rig.Lacks(t, s.line("notices"), "musing", "Let me look", " try", got.ChildSessionKey)
	rig.Same(t, "log", s.logs(id),
		"Let me look\n[tool] first try\n[tool failed] first try\n[tool] second try\nReport ready\n")
	transcript := s.logs(id, "--transcript")
	rig.Has(t, transcript, "private musing", "output of second try")
	for line := range strings.Lines(transcript) {
		rig.Decode[map[string]any](t, line)
	}
}

func TestAgentsCurrentToolIsItsProgress(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	held := s.gate()
	id := s.spawn("tool earlier\nsh "+held.String()+"\nsay done", "--label", "job")
	s.Until(id, "the tool shows", func(t task.Task) bool { return t.Progress == held.String() })
	rig.Has(t, s.Run("tasks"), "job · "+held.String())
}

func TestAgentThatDoesNotFinishFailsWithTheCauseAndTheStep(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ env, script, want string }{
		"refusal": {script: "say No\nstop refusal", want: "session/prompt: the agent refused"},
		"token limit": {
			script: "say Half\nstop max_tokens",
			want:   "session/prompt: the agent reached its token limit",
		},
		"error":     {script: "error model is down", want: "session/prompt: model is down"},
		"no answer": {script: "tool look", want: "session/prompt: the agent ended its turn without an answer"},
		"exit in the turn": {
			script: "say Half\nexit 3",
			want:   "session/prompt: the agent died, exit 3: fakeagent: exiting",
		},
		"exit 0": {script: "say Half\nexit 0", want: "session/prompt: the agent died, exit 0"},
		"killed": {
			script: "sh kill -9 $PPID\nhang",
			want:   "session/prompt: the agent died, killed by SIGKILL",
		},
		"initialize": {
			env:    "initialize",
			script: "say hi",
			want:   "initialize: the agent died, exit 1: fakeagent: dying",
		},
		"session/new": {
			env:    "session/new",
			script: "say hi",
			want:   "session/new: the agent died, exit 1: fakeagent: dying",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newWorld(t).with("FAKEAGENT_DIE_AT=" + c.env)
			result := s.Try("spawn", "--acp", "fake", "--wait", c.script)
			rig.Same(t, "--wait exits 0", result.Code == 0, false)
			rig.Has(t, result.Stderr, c.want)
			rig.Same(t, "result", s.ends(s.onlyTask(), task.Failed, c.want).Result(), "")
		})
	}
}

func TestDeadAgentsStandardErrorIsInItsLog(t *testing.T) {
	t.Parallel()
	// The child holds the agent's output open, which must not hide the death.
	s := newWorld(t, "[acp.crashing]",
		`command = ["sh", "-c", "`+forever+` & echo no module foo >&2; echo Node.js v22 >&2; exit 1"]`)
	id := s.Start("spawn", "--acp", "crashing", "hello")
	s.ends(id, task.Failed, "initialize: the agent died, exit 1")
	rig.Has(t, s.logs(id), "no module foo\nNode.js v22\n")
}

func TestAgentTimesOutInAnyStep(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	var ids []string
	for _, step := range []string{"initialize", "session/new", ""} {
		ids = append(ids, s.with("FAKEAGENT_HANG_AT="+step).spawn("hang", "--timeout", "500ms"))
	}
	for _, id := range ids {
		s.ends(id, task.TimedOut, "timed out after 500ms")
	}
}

func TestAgentThatIsNotInstalledSaysHowToGetIt(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[acp.mine]", `command = ["my-agent"]`)
	s = s.with("PATH=" + s.Dir)
	for _, name := range words("claude codex gemini opencode") {
		s.refused([]string{"spawn", "--acp", name, "hello"}, name+" is not installed", "npm install -g")
	}
	s.refused(words("spawn --acp mine hello"), `"my-agent" not found`, "[acp.mine]")
	s.refused(words("spawn --acp nobody hello"), `"nobody"`, "codex", "mine")
	rig.Same(t, "tasks", len(s.tasks()), 0)
}

func TestNeitherAFloodNorAHugeLineEndsATurn(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	id := s.spawn(fmt.Sprintf("flood 20000\nhuge %d\nsay The answer", 20<<20))
	rig.Same(t, "result", s.ends(id, task.Succeeded).Result(), "The answer")
	rig.Same(t, "lines of the flood", strings.Count(s.logs(id), "line "), 20000)
	size := len(s.logs(id, "--transcript"))
	if size > 4<<20 {
		t.Errorf("the transcript has %d bytes", size)
	}
}

func TestAgentsLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[acp.wrapped]", `command = ["sh", "-c", "fakeagent; true"]`)
	s.Run("gateway", "start")
	gateway := s.Gateway().PID
	before := connections(gateway)
	wait := []string{"tasks", "wait"}
	for range 20 {
		wait = append(wait, s.Start("spawn", "--acp", "wrapped", "daemon "+forever+"\ndaemon "+forever+"\nsay done"))
	}
	s.Run(wait...)
	for _, p := range s.Processes() {
		if p.Getenv("ERRAND_TASK_ID") != "" {
			t.Errorf("process %d outlived its task", p.PID)
		}
	}
	rig.Eventually(t, "the gateway has no child, not even a zombie", func() bool { return !hasChild(gateway) })
	rig.Eventually(t, "the gateway has closed what it opened", func() bool { return connections(gateway) <= before })
}

// connections counts a process's pipes, sockets and open run files.
func connections(pid int) (n int) {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, path := range descriptors {
		target, _ := os.Readlink(path)
		if strings.HasPrefix(target, "pipe:") || strings.HasPrefix(target, "socket:") ||
			strings.Contains(target, "/runs/") {
			n++
		}
	}
	return n
}

func hasChild(pid int) bool {
	stats, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range stats {
		status, _ := os.ReadFile(path)
		if strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", pid)) {
			return true
		}
	}
	return false
}

func TestFailedCleanUpLeavesTheOutcome(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	// Not even root can rename a file onto a directory.
	id := s.spawn(`sh cd "$ERRAND_STATE_DIR/runs/$ERRAND_TASK_ID" && mkdir env.ended` + "\nsay done")
	s.ends(id, task.Succeeded)
	rig.Eventually(t, "the failure is logged", func() bool {
		log, _ := os.ReadFile(filepath.Join(s.Root, "gateway.log"))
		return strings.Contains(string(log), "cannot tidy")
	})
}

func TestAgentThatHangsLeavesItsStepAndItsComplaint(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[acp.stuck]", `command = ["sh", "-c", "echo Please log in >&2; exec `+forever+`"]`)
	id := s.Start("spawn", "--acp", "stuck", "--timeout", "3s", "Do the job")
	s.ends(id, task.TimedOut, "in initialize")
	rig.Has(t, s.logs(id), "Please log in")
}
