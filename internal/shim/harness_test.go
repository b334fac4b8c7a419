package shim_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/errand-run/errand/internal/shim"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/testkit/fakeagent"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/caplog"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// TestMain lets the test binary play each of the processes.
func TestMain(m *testing.M) {
	switch os.Args[len(os.Args)-1] {
	case "fakeagent":
		fakeagent.Main()
	case "enclosing":
		fmt.Print(shim.Enclosing())
		os.Exit(0)
	}
	if os.Getenv(proc.EnvRole) != "" {
		syscall.Exit(shim.Main()) // os.Exit would wait a second for the race detector.
	}
	os.Exit(m.Run())
}

// session starts tasks that share an agent.
type session struct {
	t               *testing.T
	dir, runs, work string
	argv, env       []string
	idle            time.Duration
	tasks           int
}

func newSession(t *testing.T, env ...string) *session {
	t.Helper()
	t.Parallel()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	s := &session{
		// Far too long for a socket's address.
		t: t, dir: filepath.Join(t.TempDir(), "sessions", strings.Repeat("a", 120)), runs: t.TempDir(),
		work: t.TempDir(),
		argv: []string{self, "fakeagent"}, idle: time.Hour,
		env: append(env, "PATH="+os.Getenv("PATH"), "SELF="+self, "GORACE=atexit_sleep_ms=0 halt_on_error=1"),
	}
	t.Cleanup(func() {
		s.close()
		said, _ := os.ReadFile(rundir.Session(s.dir).Log())
		if len(said) > 0 {
			t.Errorf("the keeper printed:\n%s", said)
		}
	})
	return s
}

func (s *session) start(prompt string, changes ...func(*rundir.Spec)) rundir.Dir {
	s.t.Helper()
	s.tasks++
	spec := rundir.Spec{
		TaskID: task.ID(fmt.Sprint("task-", s.tasks)), Argv: task.OSStrings(s.argv), Dir: task.OSString(s.work),
		LogLimit: 1 << 20,
		Agent: &rundir.AgentSpec{
			Prompt: prompt, Attempt: 1, ApprovalTimeoutMs: time.Hour.Milliseconds(),
			Session: &rundir.SessionSpec{Dir: s.dir, IdleMs: s.idle.Milliseconds()},
		},
	}
	for _, change := range changes {
		change(&spec)
	}
	dir := rundir.Of(s.runs, spec.TaskID).Attempt(1)
	must(s.t, dir.Task().Create(s.env, nil))
	must(s.t, shim.Launch(dir, spec, slog.Default()))
	return dir
}

// wait returns a task's exit once its shim has gone, and retires its directory
// as a gateway would.
func (s *session) wait(dir rundir.Dir) rundir.Exit {
	s.t.Helper()
	rig.Eventually(s.t, "the shim has exited", func() bool {
		held, err := dir.Held()
		return err == nil && !held
	})
	exit, err := dir.Exit()
	if exit == nil {
		s.t.Fatalf("no exit record: %v", err)
	}
	must(s.t, dir.Task().Retire())
	return *exit
}

func (s *session) run(prompt string, changes ...func(*rundir.Spec)) rundir.Exit {
	s.t.Helper()
	return s.wait(s.start(prompt, changes...))
}

// say runs a task that must succeed with no note, and returns its result.
func (s *session) say(prompt string, changes ...func(*rundir.Spec)) string {
	s.t.Helper()
	exit := s.run(prompt, changes...)
	if exit.Status != task.Succeeded || exit.Note != "" {
		s.t.Fatalf("%q ended as %+v", prompt, exit)
	}
	return exit.Result
}

func (s *session) close() {
	s.t.Helper()
	must(s.t, shim.CloseSession(s.dir))
	s.wantClosed()
}

func (s *session) wantClosed() {
	s.t.Helper()
	equal(s.t, "open", shim.SessionOpen(s.dir), false)
	equal(s.t, "processes", proc.Tree{Mark: rundir.Session(s.dir).Mark()}.Members(), nil)
}

func (s *session) awaitClosed() {
	s.t.Helper()
	rig.Eventually(s.t, "the session has closed", func() bool { return !shim.SessionOpen(s.dir) })
	s.wantClosed()
}

func (s *session) record() rundir.Keeper {
	s.t.Helper()
	record, err := rundir.Session(s.dir).Keeper()
	if record == nil {
		s.t.Fatalf("no keeper: %v", err)
	}
	return *record
}

// startsDaemon is a step that leaves a process with no environment in a session of its own.
const startsDaemon = "daemon echo $$ > daemon.tmp; mv daemon.tmp daemon; exec env -i sleep 600\nawait daemon\n"

func (s *session) daemon() proc.Process {
	s.t.Helper()
	pid, _ := strconv.Atoi(strings.TrimSpace(s.file("daemon")))
	p, ok := proc.Find(pid)
	if !ok {
		s.t.Fatal("the daemon does not run")
	}
	return p
}

// file waits for a file in the working directory to have something in it.
func (s *session) file(name string) string {
	s.t.Helper()
	var data []byte
	rig.Eventually(s.t, name+" is written", func() bool {
		data, _ = os.ReadFile(filepath.Join(s.work, name))
		return len(data) > 0
	})
	return string(data)
}

func (s *session) approval(dir rundir.Dir) task.Approval {
	s.t.Helper()
	var status rundir.Status
	rig.Eventually(s.t, "permission is asked", func() bool {
		status, _ = dir.Status()
		return len(status.Approvals) > 0
	})
	return status.Approvals[0]
}

func withCheck(check string) func(*rundir.Spec) {
	return func(spec *rundir.Spec) { spec.Check = check }
}

func readLog(t *testing.T, path string) string {
	t.Helper()
	var all []byte
	for offset := int64(0); ; {
		data, next, err := caplog.Read(path, offset)
		must(t, err)
		if len(data) == 0 {
			return string(all)
		}
		all, offset = append(all, data...), next
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	diff := cmp.Diff(want, got)
	if diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
