package rig

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/errand-run/errand/internal/shim"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// RunDir returns the run directory of a task's attempt.
func (r *Rig) RunDir(id string, attempt int) rundir.Dir {
	return rundir.Of(filepath.Join(r.Root, "runs"), task.ID(id)).Attempt(attempt)
}

// Shim returns the shim of a task's attempt, once that has started.
func (r *Rig) Shim(id string, attempt int) (shim proc.Process) {
	r.T.Helper()
	Eventually(r.T, "the shim has started", func() bool {
		started, _ := r.RunDir(id, attempt).Started()
		if started != nil {
			shim = started.Shim
		}
		return shim.PID != 0
	})
	return shim
}

// Processes returns those that belong to this installation: its commands, its
// gateway, its shims and their work. Each carries the state root's path.
func (r *Rig) Processes() []proc.Process {
	entries, _ := os.ReadDir("/proc")
	var ours []proc.Process
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		p, ok := proc.Find(pid)
		if ok && (p.Getenv("ERRAND_STATE_DIR") == r.Root || strings.HasPrefix(p.Getenv(shim.EnvDir), r.Root+"/")) {
			ours = append(ours, p)
		}
	}
	return ours
}

func (r *Rig) tearDown() {
	Eventually(r.T, "the test's processes are gone", func() bool {
		left := r.Processes()
		for _, p := range left {
			_ = p.Signal(syscall.SIGKILL)
		}
		return len(left) == 0
	})
	_ = durable.RemoveAll(filepath.Join(r.Root, "runs")) // Sandboxes may have left read-only directories.
	log, _ := os.ReadFile(filepath.Join(r.Root, "gateway.log"))
	text := string(log)
	if strings.Contains(text, "a shim crashed") || strings.Contains(text, "panic") ||
		strings.Contains(text, "DATA RACE") {
		r.T.Error("the gateway's log shows a crash")
	}
	races, _ := filepath.Glob(r.raceLog + ".*")
	for _, path := range races {
		report, _ := os.ReadFile(path)
		r.T.Errorf("%s", report)
	}
	if r.T.Failed() {
		r.T.Logf("gateway.log:\n%s", log)
	}
}
