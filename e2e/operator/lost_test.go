package operator

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

const (
	longGrace = "[gateway]\nmax_running = 1\n[tasks]\nlost_after = \"1h\""
	// With these, anything that looks gone for an instant is lost.
	noGrace = "[gateway]\nmax_running = 1\n[tasks]\nlost_after = \"1ms\"\nsweep_every = \"100ms\""
)

func processIn(r *rig.Rig, file string) proc.Process {
	r.T.Helper()
	p, ok := proc.Find(must(strconv.Atoi(line(r, file))))
	if !ok {
		r.T.Fatalf("the process in %s has ended", file)
	}
	return p
}

func untilGone(r *rig.Rig, id string) task.Task {
	r.T.Helper()
	return r.Until(id, "its runner is gone", func(t task.Task) bool { return t.GoneSince != 0 })
}

func TestLost_AKilledShim(t *testing.T) {
	t.Parallel()
	r, rc := rig.New(t), newReceiver(t)
	r.Config(longGrace)
	id := r.Start("run", "--webhook", rc.URL, "--",
		`(setsid sh -c 'echo $$ > stray; exec sleep 600' &); echo $$ > child; exec sleep 600`)
	next := r.Start("run", "--", "true")
	stray, child := processIn(r, "stray"), processIn(r, "child")
	waiter := r.Command("tasks", "wait", id)
	check(waiter.Start())
	rig.Kill(t, r.Shim(id, 1))

	follower := r.Wait(next)
	if follower.Status != task.Succeeded {
		t.Errorf("the task that needed the slot is %s", follower.Status)
	}
	rig.Eventually(t, "the strays are ended", func() bool { return !stray.Alive() && !child.Alive() })
	inGrace := r.Show(id)
	if inGrace.Status != task.Running || inGrace.GoneSince == 0 {
		t.Errorf("within the grace period: %+v", inGrace)
	}
	wantText(t, r.Run("tasks", "list"), "its runner is gone")

	r.Config(noGrace)
	got := r.Wait(id)
	_ = waiter.Wait()
	if got.Status != task.Lost || got.CleanupAfter.Sub(got.EndedAt) != 24*time.Hour ||
		waiter.ProcessState.ExitCode() != 1 {
		t.Errorf("the waiter got %v, and the task is %+v", waiter.ProcessState, got)
	}
	wantText(t, got.Error, "its shim was killed")
	rc.wantOnly(r, id, "task.lost")

	wantText(t, r.Run("status"), "1 issue · audit 1 warn · 2 tracked", "errand tasks dismiss "+id[:8])
	r.Run("tasks", "dismiss", id)
	wantText(t, r.Run("status"), "no issues · audit clean")
}

func TestLost_AKilledShimUsesUpAnAttempt(t *testing.T) {
	t.Parallel()
	r, rc := rig.New(t), newReceiver(t)
	r.Config(noGrace)
	id := r.Start("run", "--retry", "1", "--webhook", rc.URL, "--",
		`[ -e first ] || { echo $$ > first; exec sleep 600; }`)
	first := processIn(r, "first")
	rig.Kill(t, r.Shim(id, 1))
	got := r.Wait(id)
	if got.Status != task.Succeeded || got.Attempt != 2 || first.Alive() {
		t.Errorf("task = %+v", got)
	}
	wantText(t, events(r, id, task.EventAttemptEnded)[0].Message, "attempt 1 of 2 lost")
	rc.wantOnly(r, id, "task.succeeded")
}

// powerCut ends an installation's processes, none of which gets to record anything.
func powerCut(r *rig.Rig, id string) {
	r.T.Helper()
	shim, child := r.Shim(id, 1), processIn(r, "child")
	r.KillGateway()
	rig.Kill(r.T, shim)
	rig.Kill(r.T, child)
}

func editMarker(r *rig.Rig, id string, edit func(*rundir.Started)) {
	started := must(r.RunDir(id, 1).Started())
	edit(started)
	check(os.WriteFile(filepath.Join(string(r.RunDir(id, 1)), "started"), must(json.Marshal(started)), 0o600))
}

// newDecoy starts a stopped process. Were it signalled, it would end or go on.
func newDecoy(t *testing.T) (decoy proc.Process, untouched func() bool) {
	cmd := exec.CommandContext(t.Context(), "sleep", "600")
	check(cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	decoy, _ = proc.Find(cmd.Process.Pid)
	untouched = func() bool {
		status, _ := os.ReadFile("/proc/" + strconv.Itoa(decoy.PID) + "/status")
		return strings.Contains(string(status), "State:\tT") &&
			strings.Contains(string(status), "ShdPnd:\t0000000000000000")
	}
	check(decoy.Signal(syscall.SIGSTOP))
	rig.Eventually(t, "the decoy has stopped", untouched)
	return decoy, untouched
}

func TestLost_AtOnceAfterAReboot(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Config(longGrace)
	id, queued := r.Start("run", "--", `echo $$ >> child; exec sleep 600`), r.Start("run", "--", "true")
	powerCut(r, id)
	// In a new boot, even the same pid with the same start time is another process.
	decoy, untouched := newDecoy(t)
	editMarker(r, id, func(s *rundir.Started) { s.BootID, s.Shim, s.Child = "an earlier boot", decoy, decoy })

	got := r.Wait(id)
	wantText(t, got.Error, "rebooted")
	if got.Status != task.Lost || strings.Contains(line(r, "child"), "\n") {
		t.Errorf("task = %+v", got)
	}
	started := r.Wait(queued)
	if started.Status != task.Succeeded || !untouched() {
		t.Errorf("the queued task is %s; the decoy is untouched: %v", started.Status, untouched())
	}
}

func TestLost_ACancelEndsADeadTaskAtOnceAndSparesADecoy(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Config(longGrace)
	id := r.Start("run", "--", `echo $$ > child; exec sleep 600`)
	powerCut(r, id)
	decoy, untouched := newDecoy(t)
	editMarker(r, id, func(s *rundir.Started) {
		s.Shim = proc.Process{PID: decoy.PID, Start: decoy.Start - 1}
		s.Child = s.Shim
	})
	wantText(t, r.Run("tasks", "cancel", id), "Cancelled task")
	got := r.Show(id)
	if got.Status != task.Cancelled || !untouched() {
		t.Errorf("the task is %s; the decoy is untouched: %v", got.Status, untouched())
	}
}

func TestLost_WithNoGatewayOnlyMaintenanceGivesUp(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	id := r.Start("run", "--", `echo $$ > child; exec sleep 600`)
	shim, child := r.Shim(id, 1), processIn(r, "child")
	r.KillGateway()
	rig.Kill(t, shim)
	gone := untilGone(r, id).GoneSince

	m := ask[api.Maintenance](at(r, gone.Add(5*time.Minute)-1), "tasks", "maintenance", "--apply")
	if len(m.Changes) != 0 {
		t.Errorf("within the grace period: %+v", m.Changes)
	}
	later := at(r, gone.Add(5*time.Minute))
	got := later.Show(id)
	if got.Status != task.Running {
		t.Errorf("a look made the task %s", got.Status)
	}
	applied := ask[api.Maintenance](later, "tasks", "maintenance", "--apply")
	if applied.Work.Tasks.Reconciled != 1 ||
		child.Alive() {
		t.Errorf("changes = %+v; the stray is alive: %v", applied.Changes, child.Alive())
	}
	swept := r.Show(id)
	if swept.Status != task.Lost || r.Gateway().Running {
		t.Errorf("task = %+v", swept)
	}
}

func TestLost_NeverForSilenceOrAQueueWhateverTheClockSays(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Config(noGrace)
	silent, queued := r.Start("run", "--", untilOpened), r.Start("run", "--timeout", "1m", "--", "true")
	remote := must(r.Client().Register(t.Context(), api.Register{Text: "elsewhere", LeaseMs: time.Hour.Milliseconds()}))
	r.Shim(silent, 1)
	r.Run("gateway", "stop")
	for _, jump := range []time.Duration{-400 * 24 * time.Hour, 2 * time.Hour, 400 * 24 * time.Hour} {
		then := at(r, remote.CreatedAt.Add(jump))
		m := ask[api.Maintenance](then, "tasks", "maintenance", "--apply")
		if len(m.Changes) != 0 || m.Tasks.Active != 3 {
			t.Errorf("after %s: %+v", jump, m)
		}
		stale := m.AuditAfter.ByCode
		if jump > 0 && (stale[api.StaleRunning] != 2 || stale[api.StaleQueued] != 1) {
			t.Errorf("after %s the audit has %v", jump, stale)
		}
	}
	openGate(r)
	for _, id := range []string{silent, queued} {
		got := r.Wait(id)
		if got.Status != task.Succeeded {
			t.Errorf("task = %+v", got)
		}
	}
}

func TestLost_NeverForAFrozenShimOrGateway(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Config(noGrace)
	id := r.Start("run", "--", "echo $$ > child; "+untilOpened)
	shim, child := r.Shim(id, 1), processIn(r, "child")
	gateway, _ := proc.Find(r.Gateway().PID)

	check(shim.Signal(syscall.SIGSTOP))
	m := ask[api.Maintenance](r, "tasks", "maintenance", "--apply")
	if len(m.Changes) != 0 {
		t.Errorf("with a frozen shim: %+v", m.Changes)
	}
	check(gateway.Signal(syscall.SIGSTOP))
	openGate(r)
	rig.Eventually(t, "the command has ended", func() bool { return !child.Alive() })
	got := r.Show(id)
	if got.Status != task.Running {
		t.Errorf("with a frozen gateway the task is %s", got.Status)
	}
	check(shim.Signal(syscall.SIGCONT))
	rig.Eventually(t, "the shim has ended", func() bool { return !shim.Alive() })
	check(gateway.Signal(syscall.SIGCONT))
	resumed := r.Wait(id)
	if resumed.Status != task.Succeeded || len(events(r, id, task.EventRunnerGone)) != 0 {
		t.Errorf("task = %+v", resumed)
	}
}

func TestLost_ARebootRerunsOnlyWorkThatHasARetry(t *testing.T) {
	t.Parallel()
	r, rc := rig.New(t), newReceiver(t)
	r.Config("[tasks]\nlost_after = \"1h\"")
	retried := r.Start("run", "--retry", "1", "--",
		`echo began >> runs; [ -e first ] || { echo $$ > first; exec sleep 600; }`)
	agent := r.Start("spawn", "--acp", "fake", "--webhook", rc.URL, "sh echo $PPID >> agent\nhang")
	work := []proc.Process{r.Shim(retried, 1), r.Shim(agent, 1), processIn(r, "first"), processIn(r, "agent")}
	r.KillGateway()
	for _, p := range work {
		if p.Alive() { // An agent ends by itself with its shim.
			rig.Kill(t, p)
		}
	}
	for _, id := range []string{retried, agent} {
		editMarker(r, id, func(s *rundir.Started) { s.BootID = "an earlier boot" })
	}

	got := r.Wait(retried)
	if got.Status != task.Succeeded || got.Attempt != 2 || line(r, "runs") != "began\nbegan" {
		t.Errorf("the task with a retry is %+v", got)
	}
	wantText(t, events(r, retried, task.EventAttemptEnded)[0].Message, "rebooted")
	rc.wantOnly(r, agent, "task.lost")
	wantText(t, rc.await(1)[0].Data.Error, "rebooted")
	if strings.Contains(line(r, "agent"), "\n") {
		t.Error("the agent was run again")
	}
}

func TestLost_ASweepSparesADecoyThatHasADeadTasksPid(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Config(noGrace)
	id := r.Start("run", "--", `echo $$ > child; exec sleep 600`)
	powerCut(r, id)
	decoy, untouched := newDecoy(t)
	editMarker(r, id, func(s *rundir.Started) {
		s.Shim = proc.Process{PID: decoy.PID, Start: decoy.Start - 1}
		s.Child = s.Shim
	})
	got := r.Wait(id)
	if got.Status != task.Lost || !untouched() {
		t.Errorf("the task is %s; the decoy is untouched: %v", got.Status, untouched())
	}
}

func TestLost_NeverForWorkThatStartsOrEndsDuringASweep(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Config("[tasks]\nlost_after = \"1ms\"")
	c, ctx := r.Client(), t.Context()
	working, stop := context.WithCancel(ctx)
	var sweeper sync.WaitGroup
	defer sweeper.Wait()
	defer stop()
	sweeper.Go(func() {
		for working.Err() == nil {
			if _, err := c.Maintenance(working, true); err != nil && working.Err() == nil {
				t.Errorf("a sweep failed: %v", err)
			}
		}
	})

	var ids []string
	for range 60 {
		ids = append(ids, string(must(c.Submit(ctx, shell(r, "", "true"))).ID))
	}
	for _, id := range ids {
		must(c.Wait(ctx, id))
		var history []task.EventKind
		for _, e := range must(c.History(ctx, id)).Events {
			history = append(history, e.Kind)
		}
		rig.Same(t, "the history", history, []task.EventKind{task.EventCreated, task.EventStarted, task.EventEnded})
	}
	rig.Same(t, "successes", ask[api.Status](r, "status").Tasks.ByStatus[task.Succeeded], len(ids))
}
