package fleet_test

import (
	"fmt"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestALockAndAPauseHoldAcrossNodes(t *testing.T) {
	f := newFleet(t)
	a, b := f.start("a", ""), f.start("b", "")
	a.Run("queues", "set", "lock", "--max", "1")
	b.Run("queues", "pause")
	a.Start("run", "--queue", "lock", "--on", "nowhere", "--", "true") // It must keep nobody waiting.
	var last string
	var want []string
	for i, on := range []string{"a", "b", "b", "a", "b"} {
		line := fmt.Sprintf("echo in%d >> order; sleep 0.05; echo out%[1]d >> order", i)
		last = a.Start("run", "--queue", "lock", "--on", on, "--", line)
		want = append(want, fmt.Sprint("in", i), fmt.Sprint("out", i))
	}
	rig.Has(t, b.Show(last).WaitingFor, "all work is paused")
	rig.Same(t, "begun in the pause", len(f.lines("order")), 0)
	a.Run("queues", "resume")
	rig.Same(t, "the last", a.Wait(last).Status, task.Succeeded)
	rig.Same(t, "order", f.lines("order"), want)
}

func TestALockOutlastsItsHoldersNode(t *testing.T) {
	f := newFleet(t)
	b := f.start("b", hasty)
	b.Run("queues", "set", "lock", "--max", "1")
	holder := b.Start("run", "--queue", "lock", "--retry", "1", "--", "echo $WHERE >> ran; "+until("go"))
	f.awaitLines("ran", 1)
	a := f.start("a", patient)
	next := a.Start("run", "--queue", "lock", "--priority", "9", "--", "echo next >> ran")

	b.Run("gateway", "stop")
	a.Until(holder, "it waits for its node", func(t task.Task) bool { return t.WaitCause == task.WaitLostNode })
	rig.Has(t, a.Run("status"), "b is lost, with 1 task waiting for it")
	rig.Has(t, a.Run("show", holder), "errand nodes rm b")
	b.Run("gateway", "start")
	a.Until(holder, "it no longer does", func(t task.Task) bool { return t.WaitingFor == "" && t.WaitCause == "" })
	f.touch("go")
	rig.Same(t, "both", []task.Status{a.Wait(holder).Status, a.Wait(next).Status},
		[]task.Status{task.Succeeded, task.Succeeded})
	rig.Same(t, "order", f.lines("ran"), []string{"b", "next"})
}
