package cron_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

func TestKillsThroughoutAFlowRunEachStepOnce(t *testing.T) {
	w := start(t)
	var file strings.Builder
	var want []string
	for i := range 20 {
		fmt.Fprintf(&file, "[[step]]\nid = 's%02d'\nrun = 'echo s%02[1]d >> ran'\n", i)
		want = append(want, fmt.Sprintf("s%02d", i))
		if i >= 2 {
			fmt.Fprintf(&file, "needs = ['s%02d']\n", i-2)
		}
	}
	w.write("flow.toml", file.String())
	id, random, kills := w.Start("tasks", "flow", "run", "flow.toml"), rand.New(rand.NewPCG(1, 2)), 0
	startAndKill := func(afterSteps int) {
		w.Run("gateway", "start")
		w.awaitLines("ran", afterSteps)
		time.Sleep(time.Duration(random.IntN(15)) * time.Millisecond) // Varies the point of the kill.
		w.KillGateway()
		kills++
	}
	// One kill hits a gateway that is getting up. The other waits for a step, so that the flow
	// gets on however long that takes.
	for w.KillGateway(); len(w.lines("ran")) < len(want); {
		startAndKill(0)
		startAndKill(min(len(w.lines("ran"))+1, len(want)))
	}
	t.Logf("%d kills", kills)
	rig.Same(t, "status", w.Wait(id).Status, task.Succeeded)
	rig.Same(t, "steps", slices.Sorted(slices.Values(w.lines("ran"))), want)
	rig.Has(t, w.awaitLines("notices", 1)[0], "20 succeeded")
}

func TestKillsAroundDueTimesRunEachOnce(t *testing.T) {
	w := start(t)
	job := w.add("--name", "tick", "--every", "1s", "--missed", "all", "--overlap", "queue", "--no-deliver",
		"--command", "echo $ERRAND_TASK_ID >> ran")
	w.add("--name", "once", "--at", "3s", "--no-deliver", "--command", "echo x >> once; false")
	for i, offset := range []task.Time{-10, 0, 3, 6, 10, 15, 25, 40} {
		gateway, _ := proc.Find(w.Gateway().PID)
		time.Sleep(time.Until((job.NextRuns[0] + task.Time(i*1000) + offset).Time()))
		rig.Kill(t, gateway)
		w.Run("gateway", "start")
	}
	w.awaitLines("ran", 8)
	w.Run("cron", "disable", "tick")
	for _, run := range w.Tasks() {
		w.Wait(string(run.ID))
	}
	var ran []string
	for i, run := range w.runs("tick") {
		rig.Same(t, "due time", run.DueAt, job.NextRuns[0]+task.Time(i*1000))
		if run.Status == task.RunOK {
			ran = append(ran, string(run.TaskID))
		} else {
			rig.Has(t, run.Error, "disabled")
		}
	}
	rig.Same(t, "runs", w.lines("ran"), ran)
	rig.Same(t, "the one-shot's runs", []int{len(w.lines("once")), len(w.runs("once"))}, []int{1, 1})
	rig.Same(t, "the one-shot is enabled", w.job("once").Enabled, false)
}
