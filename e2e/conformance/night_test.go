package conformance_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/gitrepo"
	"github.com/errand-run/errand/internal/testkit/realagent"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// projectTests takes the names of the tests to run.
const projectTests = `for name; do
	case $name in
	answer) grep -qx 42 answer || { echo "the answer should be forty-two"; exit 1; } ;;
	quiet | colour) grep -q "^flags:.* $name" options && ! grep -q '<<<' options || exit 1 ;;
	*) grep -qx fixed $name || exit 1 ;;
	esac
done
`

// bug is one task of the night. Its name is that of its test.
type bug struct {
	name  string
	agent realagent.Agent
	steps []realagent.Step
}

func TestFiveAgentsWorkThroughTheNightAndAllLand(t *testing.T) {
	t.Parallel()
	sh := func(line string) realagent.Step { return realagent.Shell("sh -c '" + line + "'") }
	done := realagent.Say("Fixed.")
	killed := make(chan struct{})
	bugs := []bug{
		{"answer", realagent.Claude, []realagent.Step{
			sh("echo 40 > answer"), done, sh("echo 42 > answer").IfTold("should be forty-two"), done,
		}},
		{"quiet", realagent.Codex, []realagent.Step{sh("echo flags: quiet > options"), done}},
		{"colour", realagent.Claude, []realagent.Step{
			sh("echo flags: colour > options"), done, sh("echo flags: quiet colour > options").IfTold("conflict"), done,
		}},
		{"limited", realagent.Codex, []realagent.Step{
			realagent.Limit(10 * time.Second), sh("echo fixed > limited"), done,
		}},
		{"slow", realagent.Claude, []realagent.Step{realagent.Hold(killed, sh("echo fixed > slow")), done}},
	}
	// The agents are set up first, so that their homes are deleted after their processes have ended.
	setups := map[string]*realagent.Setup{}
	for _, b := range bugs {
		setups[b.name] = b.agent.New(t, b.steps...)
	}
	user := gitrepo.New(t, gitrepo.Files{
		"test.sh": projectTests, "answer": "41\n", "options": "flags:\n", "limited": "bug\n", "slow": "bug\n",
		"notes": "",
	})
	user.Write(gitrepo.Files{"notes": "not committed yet\n"})
	r := rig.New(t)
	r.Dir, r.Env = user.Dir, slices.Concat(user.Env, r.Env)
	usersEnv := r.Env
	r.Run("gateway", "start")

	ids := map[string]string{}
	var all, names []string
	for _, b := range bugs {
		r.Env = slices.Concat(usersEnv, setups[b.name].Env)
		ids[b.name] = r.Start("spawn", "--acp", b.agent.Name, "--worktree", "--approve", "all",
			"--check", "sh test.sh "+b.name, "--retry", "2", "Fix "+b.name)
		all, names = append(all, ids[b.name]), append(names, b.name)
	}
	r.Env = usersEnv
	wait := func(ids ...string) {
		t.Helper()
		for r.Try(append([]string{"tasks", "wait"}, ids...)...).Code < 0 {
			t.Log("still working")
		}
	}

	rig.Eventually(t, "the slow one is in its turn", func() bool { return len(setups["slow"].Requests()) > 0 })
	r.KillGateway()
	close(killed)
	r.Run("gateway", "start")
	r.Until(ids["limited"], "it has met its limit", func(t task.Task) bool { return t.Continuations > 0 })
	r.KillGateway()
	wait(all...)
	for name, id := range ids {
		ended, attempts := r.Show(id), 1
		if name == "answer" {
			attempts = 2
		}
		rig.Same(t, name, []any{ended.Status, ended.Error, ended.Attempt}, []any{task.Succeeded, "", attempts})
	}
	// Each of the two that conflict is in its own row, and in that of the other.
	review := r.Run("review")
	for name, mentions := range map[string]int{"answer": 1, "quiet": 2, "colour": 2} {
		table, _, _ := strings.Cut(review, "\n\n")
		rig.Same(t, "mentions of "+name+" in "+table, strings.Count(table, ids[name][:8]), mentions)
	}

	// The second change of the same line goes back to its agent, and must then be landed again.
	rig.Same(t, "the first landing's exit", r.Try(append([]string{"tasks", "land", "--wait"}, all...)...).Code, 1)
	waiting := rig.Decode[api.WorktreeList](t, r.Run("worktrees", "list", "--json")).Worktrees
	waiting = slices.DeleteFunc(waiting, func(w api.WorktreeInfo) bool { return w.State == task.WorktreeLanded })
	if len(waiting) != 1 {
		t.Fatalf("these have not landed: %+v", waiting)
	}
	wait(string(waiting[0].TaskID))
	r.Run("tasks", "land", "--wait", ids["colour"])

	for _, name := range names {
		user.Sh("sh test.sh " + name)
	}
	rig.Same(t, "commits", user.Sh("git rev-list --count HEAD"), "6")
	rig.Same(t, "the user's edit", user.Sh("git status --porcelain; cat notes"), "M notes\nnot committed yet")
}
