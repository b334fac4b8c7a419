package e2e

import (
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestAQueueKeepsItsLimitItsOrderAndItsPauseThroughACrash(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	s.refused(words("run --queue lock -- true"), `no queue is named "lock"`, "errand queues set lock")
	s.Run("queues", "set", "Lock", "--max", "1")
	held := s.gate()
	holder := s.run(held.String()+"; false", "--queue", "lock")
	s.Shim(holder, 1)
	last := s.run("echo low >> order", "--queue", "lock", "--priority", "-1")
	s.run("echo usual >> order", "--queue", "lock")
	s.run("echo high >> order", "--queue", "lock", "--priority", "5")
	s.Run("tasks", "front", s.run("echo front >> order", "--queue", "lock"))
	s.ends(s.run("true"), task.Succeeded)
	s.refused(words("queues rm lock"), "5 active tasks")
	s.refused([]string{"queues", "pause", ""}, "cannot be a queue's name")

	s.Run("queues", "pause", "lock")
	s.KillGateway()
	held.open()
	s.ends(s.run("true", "--after-any", holder), task.Succeeded)
	rig.Has(t, s.Run("status"), "the queue lock is paused")
	q := rig.Decode[api.QueueList](t, s.Run("queues", "--json")).Queues[0]
	rig.Same(t, "running, queued and failed", []int{q.Running, q.Queued, q.Failed}, []int{0, 4, 1})

	s.Run("queues", "resume", "lock")
	s.ends(last, task.Succeeded)
	rig.Same(t, "order", words(s.read("order")), words("front high usual low"))
	again := s.ends(s.Start("tasks", "rerun", last), task.Succeeded)
	rig.Same(t, "the rerun's queue", again.Queue, "lock")
	rig.Same(t, "the rerun's priority", again.Priority, -1)
	s.Run("queues", "rm", "lock")
}

func TestATaskThatWaitsForItsChildInOneQueueFinishes(t *testing.T) {
	t.Parallel()
	s := newWorld(t, oneSlot)
	s.Run("queues", "set", "lock", "--max", "1")
	s.write("flow.toml", `step = [{id = "a", run = "echo step >> order", queue = "lock"}]`)
	s.write("child", `errand tasks flow run --wait flow.toml && echo child >> order`)
	s.ends(s.run(`errand tasks wait $(errand run --queue lock -- sh child) &&
		errand run --queue lock --wait -- "echo second >> order" && echo parent >> order`, "--queue", "lock"),
		task.Succeeded)
	rig.Same(t, "order", words(s.read("order")), words("step child second parent"))
}

func TestOfTwoTasksThatTakeLocksInOppositeOrderOneFails(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	s.Run("queues", "set", "x", "--max", "1")
	s.Run("queues", "set", "y", "--max", "1")
	early, late := s.gate(), s.gate()
	first := s.run(early.String()+"; errand run --wait --queue y -- true", "--queue", "x")
	s.write("inner", "errand run --wait --queue x -- true")
	second := s.run(late.String()+"; errand run --wait -- sh inner", "--queue", "y")
	s.Shim(second, 1)
	early.open()
	s.Find("the first waits for y", func(t task.Task) bool { return string(t.ParentTaskID) == first })
	late.open()
	s.ends(second, task.Failed)
	s.ends(first, task.Succeeded)
	rig.Has(t, s.logs(second), "deadlock: the queue x is held by task "+first[:8], "x and y in the same order")
}

func TestAPauseOfAllWorkHoldsJobsAndDelayedTasks(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	s.Run("queues", "pause")
	s.Run("cron", "add", "--at", "100ms", "--command", "echo job > job", "--no-deliver")
	id := s.run("true", "--at", "300ms")
	s.Until(id, "its time has come", func(t task.Task) bool { return t.PausedAt == 0 })
	rig.Has(t, s.Show(id).WaitingFor, "all work is paused")
	rig.Has(t, s.Run("status", "--check"), "all work is paused")
	rig.Same(t, "tasks", len(s.tasks()), 1)
	s.Run("queues", "resume")
	s.ends(id, task.Succeeded)
	rig.Same(t, "the job's output", s.line("job"), "job")
}

func TestARestoreKeepsTheQueueAndTheOrderOfLaterWork(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	s.Run("gateway", "start")
	s.Run("backup", "copy.sqlite")
	s.Run("queues", "set", "newer", "--max", "3")
	held := s.gate()
	first := s.run(held.String()+"; false", "--queue", "newer")
	s.Shim(first, 1)
	second := s.run("true", "--queue", "newer", "--after-any", first)
	s.damage()
	s.restore("copy.sqlite")
	held.open()
	rig.Same(t, "its queue", s.ends(second, task.Succeeded).Queue, "newer")
}
