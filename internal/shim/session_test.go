package shim_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/shim"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/testkit/fakeagent"
	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/realagent"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

const (
	loads          = "FAKEAGENT_OFFERS=load"
	notCarriedOver = "the earlier conversation was not carried over: "
)

func TestSession_KeepsOneAgentForItsTasks(t *testing.T) {
	s := newSession(t)
	pid := s.say(startsDaemon+"remember plums\npid", withCheck("true"))
	daemon := s.daemon()
	equal(t, "open", shim.SessionOpen(s.dir), true)
	equal(t, "abandoned", shim.SessionAbandoned(s.dir), false)

	dir := s.start("huge 20000000\ntool ls\nrecall")
	exit := s.wait(dir)
	equal(t, "result", exit.Result, "I remember plums")
	equal(t, "tool calls", exit.Last.ToolUseCount, 2)
	equal(t, "log", readLog(t, dir.Output()), "[tool] huge output\n[tool] ls\nI remember plums\n")
	equal(t, "prompts in the transcript", strings.Count(readLog(t, dir.Transcript()), `"type":"prompt"`), 1)

	equal(t, "cause", s.run("say hi", withCheck("exit 3")).Cause, "check failed, exit 3")
	equal(t, "agent", s.say("pid"), pid)
	equal(t, "daemon alive", daemon.Alive(), true)
	s.close()
	equal(t, "daemon alive", daemon.Alive(), false)
}

func TestSession_WaitsForSpaceOnAFullDisk(t *testing.T) {
	if _, err := os.Stat("/dev/full"); err != nil {
		need.Skip(t, "there is no /dev/full")
	}
	fullAt := func(t *testing.T, file string) *session {
		s := newSession(t)
		must(t, os.MkdirAll(s.dir, 0o700))
		must(t, os.Symlink("/dev/full", filepath.Join(s.dir, file+".tmp")))
		return s
	}
	t.Run("until its time is up", func(t *testing.T) {
		exit := fullAt(t, "keeper.json").run("say ok", func(spec *rundir.Spec) { spec.TimeoutMs = 600 })
		equal(t, "status", exit.Status, task.TimedOut)
	})
	t.Run("until there is some", func(t *testing.T) {
		// A failed write of this file removes the link, so the next has room.
		equal(t, "result", fullAt(t, "conversation.json").say("say ok"), "ok")
	})
}

func TestSession_EachTaskHasItsOwnApprovals(t *testing.T) {
	s := newSession(t)
	equal(t, "result", s.say("ask one", func(spec *rundir.Spec) { spec.Agent.Approve = task.ApproveAll }), "allowed")
	dir := s.start("ask two")
	asked := s.approval(dir)
	equal(t, "request", asked.ID+" "+asked.Title, "1.1 two")
	must(t, dir.Send(t.Context(), rundir.Order{Answer: &task.Approval{ID: asked.ID, Decision: task.Denied}}))
	equal(t, "result", s.wait(dir).Result, "denied")

	dir = s.start("ask three")
	s.approval(dir)
	must(t, dir.Send(t.Context(), rundir.Order{Cancel: true}))
	exit := s.wait(dir)
	equal(t, "status", exit.Status, task.Cancelled)
	equal(t, "decision", exit.Last.Approvals[0].Decision, task.Withdrawn)
}

func TestSession_IsLoadedAgainAfterAnIdleClose(t *testing.T) {
	for _, offer := range []string{"load", "resume"} {
		t.Run(offer, func(t *testing.T) {
			s := newSession(t, "FAKEAGENT_OFFERS="+offer)
			s.idle = 20 * time.Millisecond
			s.say(startsDaemon + "remember plums\nsay ok")
			s.awaitClosed()
			dir := s.start("recall")
			equal(t, "note", s.wait(dir).Note, "")
			equal(t, "log", readLog(t, dir.Output()), "I remember plums\n")
			equal(t, "replay in the transcript", strings.Contains(readLog(t, dir.Transcript()), "replayed"), false)
		})
	}
}

func TestSession_SaysWhenItStartsAfresh(t *testing.T) {
	for name, c := range map[string]struct {
		env  []string
		note string
	}{
		"no load":    {nil, "the agent cannot load sessions"},
		"load fails": {[]string{loads}, "session/load: Resource not found"},
		"load kills": {[]string{loads, "FAKEAGENT_DIE_AT=session/load"}, "session/load: the agent died, exit 1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSession(t, c.env...)
			s.say("remember plums\nsay ok")
			s.close()
			must(t, os.RemoveAll(filepath.Join(s.work, fakeagent.MemoryFile)))
			dir := s.start("recall", withCheck("false"))
			exit := s.wait(dir)
			equal(t, "result", exit.Result, "I remember nothing")
			equal(t, "note", exit.Note, notCarriedOver+c.note)
			log := readLog(t, dir.Output())
			if !strings.Contains(log, "[errand: "+exit.Note+"]\nI remember nothing\n") {
				t.Errorf("log = %q", log)
			}
			s.say("say The next task has no note")
		})
	}
}

func TestSession_LosesNoTurnToAnIdleClose(t *testing.T) {
	s := newSession(t, loads)
	var want []string
	for i := range 30 {
		s.idle = time.Duration(i) * time.Millisecond
		want = append(want, "x")
		equal(t, "result", s.say("remember x\nrecall"), "I remember "+strings.Join(want, ", "))
	}
}

func TestSession_StoppingATaskEndsAllThatItStarted(t *testing.T) {
	cancel := func(s *session, dir rundir.Dir) {
		must(s.t, dir.Send(s.t.Context(), rundir.Order{Cancel: true}))
		equal(s.t, "status", s.wait(dir).Status, task.Cancelled)
	}
	for name, c := range map[string]struct {
		last string
		stop func(*session, rundir.Dir)
	}{
		"cancel":              {"sh echo 1 > ready\nhang", cancel},
		"cancel in the check": {"say ok", cancel},
		"shim killed": {"sh echo 1 > ready\nhang", func(s *session, dir rundir.Dir) {
			started, _ := dir.Started()
			rig.Kill(s.t, started.Shim)
			s.awaitClosed()
		}},
		"keeper killed": {"sh echo 1 > ready\nhang", func(s *session, dir rundir.Dir) {
			rig.Kill(s.t, s.record().Keeper)
			equal(s.t, "cause", s.wait(dir).Cause, "the session's keeper was killed")
		}},
		"session closed": {"sh echo 1 > ready\nhang", func(s *session, dir rundir.Dir) {
			must(s.t, shim.CloseSession(s.dir))
			exit := s.wait(dir)
			equal(s.t, "status", exit.Status, task.Failed)
			equal(s.t, "cause", exit.Cause, "the session was closed, in session/prompt")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSession(t, loads)
			s.say("remember plums\nsay ok")
			dir := s.start(startsDaemon+c.last, withCheck("echo 1 > ready; sleep 600"))
			s.file("ready")
			daemon := s.daemon()
			c.stop(s, dir)
			equal(t, "daemon alive", daemon.Alive(), false)
			s.wantClosed()
			equal(t, "result", s.say("recall"), "I remember plums")
		})
	}
}

func TestSession_TimeoutClosesIt(t *testing.T) {
	s := newSession(t)
	s.say(startsDaemon + "say ok")
	daemon := s.daemon()
	exit := s.run("hang", func(spec *rundir.Spec) { spec.TimeoutMs = 200 })
	equal(t, "status", exit.Status, task.TimedOut)
	equal(t, "daemon alive", daemon.Alive(), false)
	s.wantClosed()
}

func TestSession_FailsAsAnAgentOfItsOwnDoes(t *testing.T) {
	s := newSession(t, loads)
	s.say("stderr An earlier task's\nsay ok")
	for _, prompt := range []string{"stderr Out of credit\nerror Denied", "stderr Out of memory\nexit 3"} {
		kept := s.start(prompt)
		got := s.wait(kept)
		own := s.start(prompt, func(spec *rundir.Spec) { spec.Agent.Session = nil })
		want := s.wait(own)
		got.EndedAt, got.Last.At = want.EndedAt, want.Last.At
		equal(t, "exit", got, want)
		equal(t, "status", got.Status, task.Failed)
		equal(t, "log", readLog(t, kept.Output()), readLog(t, own.Output()))
		equal(t, "open", shim.SessionOpen(s.dir), got.ExitCode == nil)
	}
	s.argv = []string{"no-such-agent"}
	equal(t, "cause", s.run("say hi").Cause, `program "no-such-agent" not found in PATH`)
	s.wantClosed()
}

func TestSession_OutlivesWhatHappensWhileItIsIdle(t *testing.T) {
	for name, befall := range map[string]func(*session){
		"agent killed":  func(s *session) { rig.Kill(s.t, s.record().Agent) },
		"keeper killed": func(s *session) { rig.Kill(s.t, s.record().Keeper) },
		// The daemon then has neither an ancestor nor an environment to be known by.
		"both killed": func(s *session) {
			record := s.record()
			rig.Kill(s.t, record.Keeper)
			rig.Kill(s.t, record.Agent)
		},
		"socket deleted": func(s *session) { must(s.t, os.Remove(filepath.Join(s.dir, "shim.sock"))) },
		"keeper asked to stop": func(s *session) {
			must(s.t, s.record().Keeper.Signal(syscall.SIGTERM))
			s.awaitClosed()
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSession(t, loads)
			s.say(startsDaemon + "remember plums\nsay ok")
			daemon := s.daemon()
			befall(s)
			equal(t, "result", s.say("recall"), "I remember plums")
			equal(t, "daemon alive", daemon.Alive(), false)
		})
	}
}

func TestSession_StraysOfAKilledKeeperAreEnded(t *testing.T) {
	s := newSession(t)
	must(t, shim.CloseSession(s.dir)) // There is no directory yet.
	s.say(startsDaemon + "sh setsid sleep 600 >/dev/null 2>&1 &\nsay ok")
	daemon := s.daemon()
	rig.Kill(t, s.record().Keeper)
	rig.Eventually(t, "the lock is free", func() bool { return !shim.SessionOpen(s.dir) })
	equal(t, "abandoned", shim.SessionAbandoned(s.dir), true)
	must(t, shim.CloseSession(s.dir))
	equal(t, "daemon alive", daemon.Alive(), false)
	equal(t, "abandoned", shim.SessionAbandoned(s.dir), false)
	s.wantClosed()
}

// A gateway starts processes all the time, and each has a copy of its descriptors until it executes.
func TestSession_IsNotLeftLockedByAProcessThatStartsMeanwhile(t *testing.T) {
	dir := t.TempDir()
	var starter sync.WaitGroup
	defer starter.Wait()
	done := make(chan struct{})
	starter.Go(func() {
		defer close(done)
		for range 200 {
			if err := exec.CommandContext(t.Context(), "true").Run(); err != nil {
				t.Error(err)
			}
		}
	})
	for {
		select {
		case <-done:
			return
		default:
		}
		must(t, shim.CloseSession(dir))
		if shim.SessionOpen(dir) {
			t.Fatal("the session is open after it was closed")
		}
		lock, err := rundir.Session(dir).Lock()
		if err != nil {
			t.Fatalf("after asking whether the session is open: %v", err)
		}
		must(t, rundir.Unlock(lock))
	}
}

func TestEnclosing_BelowAKeptAgentIsTheLatestTask(t *testing.T) {
	s := newSession(t, rundir.EnvTaskID+"=whoever-submitted-it")
	s.say("say ok")
	dir := s.start(`sh env -i "$SELF" enclosing > running; echo "[$ERRAND_TASK_ID]" > id` + "\n" +
		`daemon until test -e go; do sleep 0.01; done; "$SELF" enclosing > stray` + "\nsay ok")
	s.wait(dir)
	equal(t, "with no environment", s.file("running"), string(dir))
	equal(t, "task id", s.file("id"), "[]\n")

	rig.Kill(t, s.record().Keeper)
	must(t, os.WriteFile(filepath.Join(s.work, "go"), nil, 0o600))
	equal(t, "with no keeper", s.file("stray"), string(dir))
}

func TestSession_DoesNotOwnTheTasksThatItsAgentSubmits(t *testing.T) {
	s := newSession(t)
	s.say("say ok")
	s.env = append(s.env, rundir.Session(s.dir).Mark())
	dir := s.start("sh echo 1 > ready\nawait go\nsay ok", func(spec *rundir.Spec) { spec.Agent.Session = nil })
	s.file("ready")
	s.close()
	must(t, os.WriteFile(filepath.Join(s.work, "go"), nil, 0o600))
	equal(t, "status", s.wait(dir).Status, task.Succeeded)
}

func TestCodex_RemembersAcrossTasksAndCloses(t *testing.T) {
	setup := realagent.Codex.New(t, realagent.Say("Quinces, then"), realagent.Recall("Quinces"),
		realagent.Shell("echo 1 > out"), realagent.Say("Medlars too"),
		realagent.Recall("Medlars"), realagent.Recall("Quinces"))
	s := newSession(t)
	s.argv, s.env = []string{setup.Command}, setup.Env
	s.say("Pick a fruit.")
	agent := s.record().Agent
	equal(t, "second turn", s.say("Do you remember?"), "yes")
	equal(t, "agent", s.record().Agent, agent)

	s.idle = time.Millisecond
	s.say("Write a file.")
	s.file("out")
	s.awaitClosed()
	dir := s.start("And now?")
	equal(t, "note", s.wait(dir).Note, "")
	equal(t, "log after an idle close", readLog(t, dir.Output()), "yes\n")

	s.close()
	must(t, rundir.Session(s.dir).WriteConversation(acp.Conversation{ID: "00000000-0000-4000-8000-000000000000"}))
	exit := s.run("And now?")
	equal(t, "with an unknown session", exit.Result, "no")
	if !strings.HasPrefix(exit.Note, notCarriedOver+"session/") {
		t.Errorf("note = %q", exit.Note)
	}
}

func TestSession_ReplacesAKeeperThatWouldIgnoreATurnsSettings(t *testing.T) {
	s := newSession(t, "FAKEAGENT_OFFERS=load")
	s.say("remember plums\nsay ok")
	old := s.record()
	old.Version = 0
	must(t, rundir.Session(s.dir).WriteKeeper(old))

	equal(t, "answer", s.say("recall"), "I remember plums")
	equal(t, "the keeper is the same", s.record().Keeper == old.Keeper, false)
}
