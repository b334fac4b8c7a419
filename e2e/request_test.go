package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// in returns the same installation as seen from a shell in a new directory.
func (s world) in(name string) world {
	s.t.Helper()
	moved := s.with()
	moved.Dir = s.path(name)
	must(s.t, os.Mkdir(moved.Dir, 0o700))
	return moved
}

func TestARerunHasTheFirstEnvironmentFromEveryDoor(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	s.with("TARGET=gateway", "MODE=gateway").Run("gateway", "start")
	first := s.with("MODE=first").run(`echo "$TARGET $MODE ${EXTRA-unset}"`, "--env", "TARGET=staging")
	s.ends(first, task.Succeeded)

	other := s.with("TARGET=production", "MODE=other", "EXTRA=extra")
	rerun := func(args ...string) string {
		return s.ends(other.Start(append([]string{"tasks", "rerun"}, args...)...), task.Succeeded).Result()
	}
	rig.Same(t, "from another shell", rerun(first), "staging first unset")
	rig.Same(t, "with values", rerun(first, "--env", "TARGET=test", "--env", "EXTRA="), "test first")
	rig.Same(t, "with a name", rerun(first, "--env", "MODE"), "staging other unset")
	rig.Same(t, "in this shell's", rerun(first, "--current-env"), "staging other extra")

	s.KillGateway()
	second, err := s.Client().Rerun(t.Context(), first, api.Rerun{})
	must(t, err)
	rig.Same(t, "from the API", s.ends(string(second.ID), task.Succeeded).Result(), "staging first unset")
	rig.Same(t, "a rerun's rerun", rerun(string(second.ID)), "staging first unset")
	rig.Lacks(t, s.Stored(), "MODE=first")
}

func TestARerunWhoseEnvironmentIsLostSaysHowToGoOn(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	id := s.run("echo $TARGET $MODE", "--env", "TARGET=staging")
	s.ends(id, task.Succeeded)
	s.Run("gateway", "stop")
	must(t, os.Remove(filepath.Join(s.Root, "runs", id, "env.ended")))

	shell := s.with("TARGET=production", "MODE=now")
	shell.refused([]string{"tasks", "rerun", id}, "--current-env")
	shell.refused([]string{"tasks", "rerun", id, "--current-env"}, "was given TARGET with --env")
	rig.Same(t, "output", shell.Run("tasks", "rerun", id, "--wait", "--current-env", "--env", "TARGET=test"),
		"test now\n")
}

func TestARerunReportsAsTheFirstTaskDid(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	hooks := s.receiver()
	firsts := []string{
		s.run("true"),
		s.run("true", "--session-key", "ops"),
		s.run("true", "--session-key", "ops", "--webhook", hooks.url, "--notify", "state_changes"),
	}
	s.Config("[notify]\ncommand = ['true']")
	firsts = append(firsts, s.run("true"))

	l := s.openLedger(ledger.Options{})
	defer l.Close()
	delivery := func(id string) []any {
		got := s.ends(id, task.Succeeded)
		via, err := l.Via(t.Context(), got)
		must(t, err)
		return []any{got.RequesterSessionKey, got.OwnerKey, got.Origin, got.Notify, via}
	}
	for _, first := range firsts {
		want := delivery(first)
		rig.Same(t, "from the command line", delivery(s.Start("tasks", "rerun", first)), want)
		again, err := s.Client().Rerun(t.Context(), first, api.Rerun{})
		must(t, err)
		rig.Same(t, "from the API", delivery(string(again.ID)), want)
	}
}

func TestARerunKeepsToItsConditions(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	build := s.run("test -e mended && echo built")
	deploy := s.run(`cat "$ERRAND_RESULT_1" | tee -a deployed`, "--after", build)
	s.ends(deploy, task.Cancelled, "skipped")
	s.refused([]string{"tasks", "rerun", deploy}, "was to follow task "+build[:8], "failed", "--after")
	rig.Same(t, "deployed", s.read("deployed"), "")

	s.write("mended", "")
	second := s.Start("tasks", "rerun", deploy, "--after", s.Start("tasks", "rerun", build))
	rig.Same(t, "after a new build", s.ends(second, task.Succeeded).Result(), "built")
	rig.Same(t, "with that build's result again", s.Run("tasks", "rerun", "--wait", second), "built\n")

	held := s.gate()
	slow := s.run(held.String() + "; exit 1")
	early := s.run("true", "--after", slow)
	s.Run("tasks", "cancel", early)
	waiting := s.Start("tasks", "rerun", early)
	held.open()
	s.ends(waiting, task.Cancelled, "skipped")
}

func TestAResumeHasTheFlowsEnvironmentAndAStepIsNotRerunAlone(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	s.Run("gateway", "start")
	s.write("flow.toml", `goal = "Release"
		[[step]]
		id = "test"
		run = "test -e mended"
		[[step]]
		id = "publish"
		needs = ["test"]
		run = "echo $VERSION $CHANNEL >> published"`)
	failed := func() string {
		id := s.with("VERSION=1.2").Start("tasks", "flow", "run", "flow.toml", "--env", "CHANNEL=beta",
			"--session-key", "ops")
		s.ends(id, task.Failed)
		return id
	}
	id, second, third, fourth := failed(), failed(), failed(), failed()
	first := s.Show(id)
	flow := rig.Decode[api.Flow](t, s.Run("tasks", "flow", "show", id, "--json"))
	s.refused([]string{"tasks", "rerun", string(flow.Steps[1].TaskID)}, "is a step", "errand tasks flow resume "+id[:8])

	s.write("mended", "")
	other := s.with("VERSION=9", "CHANNEL=stable")
	resumed := s.ends(other.Start("tasks", "flow", "resume", id), task.Succeeded)
	rig.Same(t, "session", resumed.RequesterSessionKey, first.RequesterSessionKey)
	s.refused([]string{"tasks", "flow", "resume", id}, "already resumed as flow "+resumed.ID.Short())
	other.Run("tasks", "flow", "resume", second, "--wait", "--env", "VERSION=1.3")
	other.Run("tasks", "flow", "resume", third, "--wait", "--current-env")
	byAPI, err := s.Client().FollowUpFlow(t.Context(), fourth, api.RunFlow{})
	must(t, err)
	s.ends(string(byAPI.ID), task.Succeeded)
	rig.Same(t, "published", s.read("published"), "1.2 beta\n1.3 beta\n9 beta\n1.2 beta\n")
}

func TestAKeyIsRefusedForOtherWork(t *testing.T) {
	t.Parallel()
	s := newWorld(t).with("MY_TOKEN=sample-secret-1", "TARGET=staging")
	s.write("flow.toml", "goal = 'g'\n[[step]]\nid = 'a'\nrun = 'true'")
	const line = "echo sample-secret-1"
	id := s.run(line, "--key", "k", "--env", "TARGET")
	rig.Same(t, "the same work",
		s.with("OTHER=1").run(line, "--key", "k", "--env", "TARGET", "--label", "new", "--timeout", "1h"), id)

	for difference, args := range map[string][]string{
		"command":         {"run", "--key", "k", "--", "sh", "-c", "echo other"},
		"directory":       {"run", "--key", "k", "--cwd", "/", "--", "sh", "-c", line},
		"check":           {"run", "--key", "k", "--check", "false", "--", "sh", "-c", line},
		"value of TARGET": {"run", "--key", "k", "--env", "TARGET=production", "--", "sh", "-c", line},
		"another kind":    {"tasks", "flow", "run", "--key", "k", "flow.toml"},
	} {
		s.refused(args, "task "+id[:8], "has this key already", difference)
	}
	// The ledger has both commands as "echo [secret]".
	s.with("MY_TOKEN=sample-secret-2").refused([]string{"run", "--key", "k", "--", "sh", "-c", "echo sample-secret-2"},
		"command")
	rig.Same(t, "tasks", len(s.tasks()), 1)

	flow := s.Start("tasks", "flow", "run", "--key", "f", "flow.toml")
	rig.Same(t, "the same flow", s.Start("tasks", "flow", "run", "--key", "f", "flow.toml"), flow)
	s.write("flow.toml", "goal = 'g'\n[[step]]\nid = 'a'\nrun = 'false'")
	s.refused([]string{"tasks", "flow", "run", "--key", "f", "flow.toml"}, "flow file is different")
	s.spawn("say one", "--key", "agent")
	s.refused([]string{"spawn", "--acp", "fake", "--key", "agent", "say two"}, "prompt is different")
}

func TestAFollowUpWorksAndIsCheckedInOnePlace(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	a, b := s.in("a"), s.in("b")
	// turn returns the pid of the agent that took it.
	turn := func(from world, wantDir, wantTarget string, flags ...string) string {
		t.Helper()
		const where = `echo "$(pwd) $TARGET" > ../`
		flags = append(flags, "--session", "work", "--check", where+"check")
		got := s.ends(from.spawn("sh "+where+"agent; echo $PPID > ../pid\nsay done", flags...), task.Succeeded)
		want := wantDir + " " + wantTarget + "\n"
		rig.Same(t, "the agent, the check and the record", []string{s.read("agent"), s.read("check"), got.Dir},
			[]string{want, want, wantDir})
		return strings.TrimSpace(s.read("pid"))
	}
	agent := turn(a, a.Dir, "one", "--env", "TARGET=one")
	rig.Same(t, "the agent of a follow-up from elsewhere", turn(b, a.Dir, "one"), agent)
	turn(a, b.Dir, "one", "--cwd", b.Dir)
	turn(a, b.Dir, "two", "--env", "TARGET=two")
	rig.Has(t, a.Try("spawn", "--acp", "fake", "--session", "WORK", "say hi").Stderr, "the session works in "+b.Dir)
}

func TestAResultWithAGapIsNeverTakenForTheWhole(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[tasks]", `log_limit = "4KiB"`)
	long := s.run("seq 100000")
	s.ends(s.run(`wc -l < "$ERRAND_RESULT_1"`, "--after", long), task.Failed, "would lack a part", "log_limit")
	s.write("count.sh", `wc -l < "$ERRAND_RESULT_1"`)
	s.ends(s.run("sh count.sh", "--after", long), task.Failed, "results/1")
	s.ends(s.run("echo it reads nothing", "--after", long), task.Succeeded)
}
