package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/shim"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestCancelAsksPolitelyFirst(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	id := s.run("trap 'echo tidied up; exit 0' TERM; echo > ready; " + forever + " & wait")
	s.line("ready")
	rig.Has(t, s.Run("tasks", "cancel", id, "--reason", "wrong branch"), "Cancelled task "+id[:8])
	s.ends(id, task.Cancelled, "wrong branch")
	rig.Same(t, "log", s.logs(id), "tidied up\n")
	s.refused([]string{"tasks", "cancel", id}, "already ended (cancelled)")
}

func TestCancelKillsTheWholeTreeBeforeItSaysSo(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	s.write("stubborn.sh", `trap '' TERM; echo $$ > "$1"; while :; do echo >> grows; sleep 0.1; done`)
	id := s.run(`sh -c 'sh stubborn.sh grandchild; :' & (setsid env -i sh stubborn.sh orphan &); wait`)
	grandchild, orphan := s.process("grandchild"), s.process("orphan")

	cancelling := s.background("tasks", "cancel", id)
	got := s.ends(id, task.Cancelled)
	gone(t, grandchild, orphan)
	grace := got.EndedAt.Sub(got.CancelRequestedAt)
	if grace < shim.KillAfter {
		t.Errorf("the work got %s to stop", grace)
	}
	rig.Same(t, "exit code of cancel", cancelling.wait().Code, 0)
}

func TestCancelReachesChildTasks(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[gateway]", "max_running = 2")
	s.write("script", "ignore-cancel\nignore-term\nsh echo $PPID > agent\nhang")
	parent := s.run("errand spawn --acp fake - < script > running; errand run -- 'echo > began' > queued; " + forever)
	agent, running, queued := s.process("agent"), s.line("running"), s.line("queued")

	rig.Has(t, s.Run("tasks", "cancel", parent), "and 2 tasks that it started")
	s.ends(parent, task.Cancelled)
	s.ends(running, task.Cancelled, parent[:8])
	gone(t, agent)
	rig.Same(t, "the queued child's start", s.ends(queued, task.Cancelled, parent[:8]).StartedAt, 0)
	rig.Same(t, "the queued child's work", s.read("began"), "")
}

func TestCancelThatAGatewayOnlyStoredIsCarriedOut(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	held := s.gate()
	goesOn, succeeds := s.run("echo $$ > pid; exec "+forever), s.run(held.String()+"; echo made it")
	command := s.process("pid")
	s.Shim(succeeds, 1)
	s.KillGateway()
	l := s.openLedger(ledger.Options{})
	for _, id := range []string{goesOn, succeeds} {
		_, err := l.Cancel(t.Context(), task.ID(id), "enough")
		must(t, err)
	}
	must(t, l.Close())
	held.open()
	s.untilShimEnds(succeeds)

	s.ends(goesOn, task.Cancelled, "enough")
	gone(t, command)
	s.ends(succeeds, task.Cancelled, "enough")
	rig.Has(t, fmt.Sprint(s.events(succeeds, task.EventLateResult)), "succeeded: made it")
}

func TestCancelLeavesTheOutcomeOfWorkThatHadEnded(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	held := s.gate()
	id := s.run(held.String())
	s.Shim(id, 1)
	s.KillGateway()
	held.open()
	s.untilShimEnds(id)
	s.refused([]string{"tasks", "cancel", id}, "already ended (succeeded)")
}

func TestCancelReachesStoppedProcesses(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	id := s.run("echo $$ > pid; exec " + forever)
	command := s.process("pid")
	must(t, command.Signal(syscall.SIGSTOP))
	must(t, s.Shim(id, 1).Signal(syscall.SIGSTOP))
	s.Run("tasks", "cancel", id)
	s.ends(id, task.Cancelled)
	gone(t, command)
}

func TestCancelOfManyStartsNoneOfThem(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[gateway]", "max_running = 4")
	var running, queued []string
	for range 4 {
		running = append(running, s.run("exec "+forever))
		s.Shim(running[len(running)-1], 1)
	}
	for range 40 {
		queued = append(queued, s.run("echo >> began; exec "+forever))
	}
	result := s.Try(slices.Concat([]string{"tasks", "cancel"}, running, []string{"nonsense"}, queued)...)
	rig.Same(t, "exit code", result.Code, 1)
	rig.Has(t, result.Stderr, `no task matches "nonsense"`)
	for _, id := range queued {
		rig.Same(t, "the start of a queued task", s.ends(id, task.Cancelled).StartedAt, 0)
	}
	rig.Same(t, "their work", s.read("began"), "")
}
