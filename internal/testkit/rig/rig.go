// Package rig runs the real errand binary against a state root of its own, for
// tests that use errand as a person does.
package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// Patience bounds every wait. It is only there so that a hang fails one test.
const Patience = 90 * time.Second

// binDir holds errand and fakeagent, once Main has built them.
var binDir string

// Main builds the binaries and runs a package's tests. Call it from TestMain.
func Main(m *testing.M) int { return withBinaries(m.Run) }

func withBinaries(run func() int) int {
	var err error
	if binDir, err = os.MkdirTemp("", "errand-bin"); err == nil {
		defer func() { _ = os.RemoveAll(binDir) }()
		err = errors.Join(
			Build(filepath.Join(binDir, "errand"), "cmd/errand"),
			Build(filepath.Join(binDir, "fakeagent"), "internal/testkit/fakeagent/cmd"))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return run()
}

// Build compiles one of the module's programs. Under the race detector, so is it.
func Build(output, pkg string, flags ...string) error {
	// go run caches what it links, where go build would link it again for each package of tests.
	args := slices.Concat([]string{"run", "-exec", "cp"}, buildFlags, flags,
		[]string{"github.com/errand-run/errand/" + pkg, output})
	out, err := exec.CommandContext(context.Background(), "go", args...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return nil
}

// Rig is one installation of errand.
type Rig struct {
	T testing.TB
	// Binary is the errand that commands run. It is on PATH too, as is fakeagent.
	Binary string
	// Root is the state root, and Dir is where commands are run.
	Root, Dir string
	// Env is the whole environment of commands. Later entries win.
	Env []string
	// Database, if set, is the URL that Config gives the installation.
	Database string

	// raceLog starts the names of the race detector's reports. A gateway has no standard error,
	// and the next command would replace one that a race has ended.
	raceLog string
}

// New returns an empty installation. When the test ends, so does every process
// that it started.
func New(t testing.TB) *Rig {
	t.Helper()
	base := t.TempDir()
	r := &Rig{
		T:      t,
		Binary: filepath.Join(binDir, "errand"),
		Root:   filepath.Join(base, "root"),
		Dir:    filepath.Join(base, "work"),
	}
	r.raceLog = filepath.Join(base, "race")
	r.Env = []string{
		"PATH=" + binDir + ":" + os.Getenv("PATH"), "HOME=" + r.Dir, "TZ=UTC", "ERRAND_STATE_DIR=" + r.Root,
		"ERRAND_LISTEN=127.0.0.1:0",
		"GORACE=atexit_sleep_ms=0 halt_on_error=1 log_path='" + r.raceLog + "'",
	}
	if err := errors.Join(os.Mkdir(r.Root, 0o700), os.Mkdir(r.Dir, 0o700)); err != nil {
		t.Fatal(err)
	}
	r.chooseEngine()
	if r.Database != "" {
		r.Config("")
	}
	t.Cleanup(r.tearDown)
	return r
}

// Config replaces errand.toml. The scriptable agent is always there, as "fake".
func (r *Rig) Config(text string) {
	r.T.Helper()
	path := filepath.Join(r.Root, "errand.toml")
	text = r.withDatabase(text + "\n[acp.fake]\ncommand = [\"fakeagent\"]\n")
	if err := errors.Join(os.WriteFile(path+".new", []byte(text), 0o600), os.Rename(path+".new", path)); err != nil {
		r.T.Fatal(err)
	}
}

// Command returns an errand command that has not been started.
func (r *Rig) Command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	r.T.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, r.Binary, args...)
	cmd.Env, cmd.Dir = r.Env, r.Dir
	return cmd
}

// Result is how a command went.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Try runs errand, whatever it exits with.
func (r *Rig) Try(args ...string) Result {
	r.T.Helper()
	var stdout, stderr bytes.Buffer
	cmd := r.Command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if cmd.ProcessState == nil {
		r.T.Errorf("errand %q: %v", args, err)
	}
	return Result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// Run runs errand, which must succeed, and returns its standard output.
func (r *Rig) Run(args ...string) string {
	r.T.Helper()
	result := r.Try(args...)
	if result.Code != 0 {
		r.T.Fatalf("errand %q exited %d\n%s%s", args, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// Start runs a command that prints a task's id, and returns that.
func (r *Rig) Start(args ...string) string {
	r.T.Helper()
	return strings.TrimSpace(r.Run(args...))
}

// Decode parses a command's JSON.
func Decode[T any](t testing.TB, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return v
}

// Show returns a task as tasks show prints it.
func (r *Rig) Show(id string) task.Task {
	r.T.Helper()
	return Decode[task.Task](r.T, r.Run("tasks", "show", id, "--json"))
}

// Wait returns a task once it has ended. It starts the gateway if none runs.
func (r *Rig) Wait(id string) task.Task {
	r.T.Helper()
	result := r.Try("tasks", "wait", id, "--json")
	list := Decode[api.TaskPage](r.T, result.Stdout)
	if len(list.Tasks) != 1 {
		r.T.Fatalf("tasks wait %s: %+v", id, result)
	}
	return list.Tasks[0]
}

// Until returns the task once it satisfies ok. It starts no gateway.
func (r *Rig) Until(id, what string, ok func(task.Task) bool) (t task.Task) {
	r.T.Helper()
	Eventually(r.T, what, func() bool { t = r.Show(id); return ok(t) })
	return t
}

// Eventually waits for something by polling, where the test has no event to wait on.
func Eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	backoff := pace.Backoff{First: 2 * time.Millisecond, Max: 100 * time.Millisecond}
	for began := time.Now(); !ok(); time.Sleep(max(backoff.Next(), PauseAfter(began))) {
		if time.Since(began) > Patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// PauseAfter is how long to rest in a wait that began at some time. A long wait looks seldom, as a look may start a
// process, which takes time from whatever it waits for.
func PauseAfter(began time.Time) time.Duration { return min(time.Since(began)/5, 500*time.Millisecond) }

// Receive waits for a channel's next value.
func Receive[T any](t testing.TB, what string, from <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-from:
	case <-time.After(Patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return v
}

// Gateway returns what gateway status says.
func (r *Rig) Gateway() api.Gateway {
	r.T.Helper()
	return Decode[api.Gateway](r.T, r.Run("gateway", "status", "--json"))
}

// Endpoint starts the gateway if none runs, and returns where it is.
func (r *Rig) Endpoint() client.Endpoint {
	r.T.Helper()
	g := Decode[api.Gateway](r.T, r.Run("gateway", "start", "--json"))
	token, err := os.ReadFile(filepath.Join(r.Root, "gateway.token"))
	if err != nil {
		r.T.Fatal(err)
	}
	return client.Endpoint{URL: g.URL, Token: strings.TrimSpace(string(token))}
}

// Client returns a client of the gateway that runs now, or is started now.
func (r *Rig) Client() *client.Client {
	r.T.Helper()
	endpoint := r.Endpoint()
	return client.New(endpoint.URL, endpoint.Token)
}

// KillGateway is kill -9, and returns when the gateway is dead.
func (r *Rig) KillGateway() {
	r.T.Helper()
	p, ok := proc.Find(r.Gateway().PID)
	if !ok {
		r.T.Fatal("there is no gateway to kill")
	}
	Kill(r.T, p)
}

// Kill is kill -9, and returns when the process is dead.
func Kill(t testing.TB, p proc.Process) {
	t.Helper()
	if err := p.Signal(syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	Eventually(t, "the killed process is gone", func() bool { return !p.Alive() })
}
