package fleet_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
)

func TestARerunOrAResumeIsTheSameThroughAnyNode(t *testing.T) {
	f := newFleet(t)
	a, b := f.start("a", ""), f.start("b", "")
	a.Env = append(a.Env, "UNNAMED=callers-own")
	const line = "echo $TARGET ${UNNAMED-unset} $WHERE"

	here := a.Start("run", "--on", "a", "--env", "TARGET=staging", "--", line)
	there := a.Start("run", "--on", "b", "--env", "TARGET=staging", "--", line)
	a.Run("tasks", "wait", here, there)
	a.Run("tasks", "maintenance", "--apply")
	for _, door := range []node{a, b} {
		again := door.Start("tasks", "rerun", here)
		rig.Same(t, "on the caller's node", door.Wait(again).Result(), "staging callers-own a")
		rig.Same(t, "with a change", door.Wait(door.Start("tasks", "rerun", again, "--env", "TARGET=test")).Result(),
			"test callers-own a")
		rig.Same(t, "on another node", door.Wait(door.Start("tasks", "rerun", there)).Result(), "staging unset b")
	}

	flow := "goal = 'g'\n[[step]]\nid = 'only'\nrun = 'test -e go && " + line + " >> published'"
	must(t, os.WriteFile(filepath.Join(f.dir, "flow.toml"), []byte(flow), 0o600))
	id := a.Start("tasks", "flow", "run", "flow.toml", "--on", "a", "--env", "TARGET=staging")
	a.Wait(id)
	f.touch("go")
	b.Run("tasks", "flow", "resume", id, "--wait")
	rig.Same(t, "a resumed step", f.lines("published"), []string{"staging callers-own a"})
}
