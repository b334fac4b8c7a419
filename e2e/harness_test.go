package e2e

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/gateway/hooks"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// forever is a command that only errand or the test's clean-up ends.
const forever = "sleep 3600"

var everything = api.TaskQuery{Limit: api.MaxPage}

// world is an installation, with the ways in which these tests steer its work.
type world struct {
	*rig.Rig
	t *testing.T
}

func newWorld(t *testing.T, config ...string) world {
	t.Helper()
	s := world{rig.New(t), t}
	s.Config(strings.Join(config, "\n"))
	return s
}

// with returns the same installation as seen from a shell with more variables.
func (s world) with(env ...string) world {
	r := *s.Rig
	r.Env = slices.Concat(r.Env, env)
	return world{&r, s.t}
}

// run submits a shell line, and spawn a script for the fake agent.
func (s world) run(line string, flags ...string) string {
	s.t.Helper()
	return s.Start(slices.Concat([]string{"run"}, flags, []string{"--", "sh", "-c", line})...)
}

func (s world) spawn(script string, flags ...string) string {
	s.t.Helper()
	return s.Start(slices.Concat([]string{"spawn", "--acp", "fake"}, flags, []string{script})...)
}

func (s world) logs(id string, flags ...string) string {
	s.t.Helper()
	return s.Run(append([]string{"tasks", "logs", id}, flags...)...)
}

func (s world) tasks(flags ...string) []task.Task {
	s.t.Helper()
	return rig.Decode[api.TaskPage](s.t, s.Run(append([]string{"tasks", "list", "--json"}, flags...)...)).Tasks
}

// events returns the part of a task's history that is of one kind.
func (s world) events(id string, kind task.EventKind) []task.Event {
	s.t.Helper()
	history := rig.Decode[api.History](s.t, s.Run("tasks", "events", id, "--json"))
	return slices.DeleteFunc(history.Events, func(e task.Event) bool { return e.Kind != kind })
}

// ends waits for a task, checks its status, and checks its error for each part.
func (s world) ends(id string, status task.Status, errorParts ...string) task.Task {
	s.t.Helper()
	got := s.Wait(id)
	if got.Status != status {
		s.t.Fatalf("task %q is %s (%s), want %s\n%.2000s", got.Text, got.Status, got.Error, status, s.logs(id))
	}
	rig.Has(s.t, got.Error, errorParts...)
	return got
}

func (s world) untilAsked(id, title string) {
	s.t.Helper()
	s.Until(id, "the agent asks for "+title, func(t task.Task) bool { return t.WaitingFor == "approval: "+title })
}

func (s world) untilDelivered(id string) {
	s.t.Helper()
	s.Until(id, "the result is delivered", func(t task.Task) bool {
		return t.Status.Terminal() && t.Delivery == "delivered"
	})
}

func (s world) untilLogged(id, text string) {
	s.t.Helper()
	rig.Eventually(s.t, "the log has "+text, func() bool { return strings.Contains(s.logs(id), text) })
}

// untilShimEnds waits for a first attempt's end, and runs no command that would record it.
func (s world) untilShimEnds(id string) {
	s.t.Helper()
	shim := s.Shim(id, 1)
	rig.Eventually(s.t, "the shim has ended", func() bool { return !shim.Alive() })
}

// refused runs a command that must fail with a message that has each part.
func (s world) refused(args []string, parts ...string) {
	s.t.Helper()
	result := s.Try(args...)
	if result.Code != 1 || result.Stdout != "" {
		s.t.Errorf("errand %.80q = %+v, want exit 1 and no output", args, result)
	}
	rig.Has(s.t, result.Stderr, parts...)
}

func (s world) path(name string) string { return filepath.Join(s.Dir, name) }

func (s world) ledgerPath() string { return filepath.Join(s.Root, "state", "errand.sqlite") }

// openLedger is for states that a kill can leave, but cannot be timed to leave.
func (s world) openLedger(opts ledger.Options) *ledger.Ledger {
	s.t.Helper()
	opts.Hooks = hooks.All(hooks.Settings{})
	l, err := ledger.Open(s.t.Context(), s.ledgerPath(), opts)
	must(s.t, err)
	return l
}

func (s world) write(name, content string) {
	s.t.Helper()
	must(s.t, os.WriteFile(s.path(name), []byte(content), 0o700))
}

// read returns a file that the work wrote, or "" if there is none.
func (s world) read(name string) string {
	data, _ := os.ReadFile(s.path(name))
	return string(data)
}

// line waits until the work has written a line to a file, and returns it.
func (s world) line(name string) string {
	s.t.Helper()
	rig.Eventually(s.t, "there is a line in "+name, func() bool { return strings.HasSuffix(s.read(name), "\n") })
	return strings.TrimSpace(s.read(name))
}

// process returns the live process whose pid the work writes to a file.
func (s world) process(name string) proc.Process {
	s.t.Helper()
	pid, _ := strconv.Atoi(s.line(name))
	p, ok := proc.Find(pid)
	if !ok {
		s.t.Fatalf("the process in %s is not alive", name)
	}
	return p
}

// gate holds work back until the test opens it. It prints as the shell command
// that waits.
type gate struct {
	t    *testing.T
	file *os.File
}

func (s world) gate() gate {
	s.t.Helper()
	need.Program(s.t, "flock")
	file, err := os.CreateTemp(s.Dir, "gate")
	must(s.t, err)
	s.t.Cleanup(func() { _ = file.Close() })
	must(s.t, syscall.Flock(int(file.Fd()), syscall.LOCK_EX))
	return gate{s.t, file}
}

func (g gate) String() string { return "flock -s " + filepath.Base(g.file.Name()) + " true" }

func (g gate) open() {
	g.t.Helper()
	must(g.t, syscall.Flock(int(g.file.Fd()), syscall.LOCK_UN))
}

// job is an errand command that runs while the test goes on.
type job struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr stream
	// tty is set for a job on a terminal, all of whose output is in stdout.
	tty    *os.File
	copied sync.WaitGroup
}

// background starts a command in a process group of its own, as a shell does.
func (s world) background(args ...string) *job {
	s.t.Helper()
	j := &job{t: s.t, cmd: s.Command(args...)}
	j.cmd.Stdout, j.cmd.Stderr = &j.stdout, &j.stderr
	j.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(s.t, j.cmd.Start())
	return j
}

func (s world) onTerminal(columns uint16, args ...string) *job {
	s.t.Helper()
	j := &job{t: s.t, cmd: s.Command(args...)}
	var err error
	j.tty, err = pty.StartWithSize(j.cmd, &pty.Winsize{Cols: columns, Rows: 24})
	must(s.t, err)
	s.t.Cleanup(func() { _ = j.tty.Close() })
	j.copied.Go(func() { _, _ = io.Copy(&j.stdout, j.tty) })
	return j
}

func (j *job) press(keys string) {
	j.t.Helper()
	_, err := j.tty.WriteString(keys)
	must(j.t, err)
}

// shows waits until the job has printed text, on either stream.
func (j *job) shows(text string) {
	j.t.Helper()
	rig.Eventually(j.t, "errand prints "+text, func() bool {
		return strings.Contains(j.stdout.String()+j.stderr.String(), text)
	})
}

func (j *job) wait() rig.Result {
	_ = j.cmd.Wait() // The exit code tells.
	j.copied.Wait()
	return rig.Result{Code: j.cmd.ProcessState.ExitCode(), Stdout: j.stdout.String(), Stderr: j.stderr.String()}
}

// stream is a buffer that can be read while it is written.
type stream struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.buf.Write(p)
}

func (s *stream) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.buf.String()
}

// numbers is what seq prints.
func numbers(from, to int) string {
	var b strings.Builder
	for i := from; i <= to; i++ {
		b.WriteString(strconv.Itoa(i) + "\n")
	}
	return b.String()
}

func words(line string) []string { return strings.Fields(line) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func gone(t *testing.T, processes ...proc.Process) {
	t.Helper()
	for _, p := range processes {
		if p.Alive() {
			t.Errorf("process %d is still alive", p.PID)
		}
	}
}
