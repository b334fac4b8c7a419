package e2e

import (
	"fmt"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestBackgroundChildNeitherHoldsUpTheOutcomeNorOutlivesIt(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	held := s.gate()
	id := s.run(fmt.Sprintf(`setsid sh -c 'trap "" TERM; echo $$ > pid; exec %s' & %s; echo done`, forever, held))
	sleeper := s.process("pid")
	held.open()
	ended := s.ends(id, task.Succeeded)
	rig.Same(t, "result", ended.Result(), "done")
	rig.Same(t, "note", ended.Note, "ended 1 process that the command left running")
	gone(t, sleeper)
}

func TestTheTailOfAPipelineGetsToFinish(t *testing.T) {
	t.Parallel()
	result := newWorld(t).Try("run", "--wait", "--", "bash", "-c", "exec > >(exec tac); seq 3")
	rig.Same(t, "output and remarks", result.Stdout+result.Stderr, "3\n2\n1\n")
}

func TestWaitSaysThatItEndedWhatWasLeftRunning(t *testing.T) {
	t.Parallel()
	result := newWorld(t).Try("run", "--wait", "--", forever+" & echo done")
	rig.Same(t, "exit code", result.Code, 0)
	rig.Has(t, result.Stderr, "that the command left running")
}

func TestCancelReachesWhatAnEndedTaskStarted(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	parent := s.run("errand run -- " + forever)
	child := s.ends(parent, task.Succeeded).Result()
	rig.Has(t, s.Run("tasks", "cancel", parent), "Cancelled 1 task started by")
	s.ends(child, task.Cancelled, parent[:8])
	s.ends(parent, task.Succeeded)
	s.refused([]string{"tasks", "cancel", parent}, "already ended")
}
