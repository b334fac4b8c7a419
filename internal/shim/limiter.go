package shim

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"syscall"

	"github.com/errand-run/errand/internal/util/proc"
)

// Go cannot set limits between a fork and an exec, and a shim cannot take the work's limits
// itself: one on file size would cut the log. So work whose limits differ from the shim's starts
// as a limiter, which is this binary. It sets the limits and then becomes the work.
const (
	roleLimiter = "limiter"
	// limiterReportFD is where a limiter writes its limiterReports. A successful exec closes it.
	limiterReportFD = 3
	// workPrefix comes before each of the work's variables in a limiter's environment, so that
	// those which are meant for a Go program, such as GODEBUG, do not act on the limiter.
	workPrefix = "WORK_"
)

// limiterReport is a line from a limiter to its shim.
type limiterReport struct {
	// Tighter names the limits that the work gets less of than it was to.
	Tighter []string `json:"tighter,omitempty"`
	// Errno says why the work could not be run.
	Errno syscall.Errno `json:"errno,omitempty"`
}

// forkExecWithin is syscall.ForkExec for a process that is to have the limits which text describes.
// Empty text stands for work that has no caller. tighter is as in limiterReport.
func forkExecWithin(text, path string, argv []string, attr syscall.ProcAttr) (pid int, tighter []string, err error) {
	own := proc.InheritedLimits()
	limits := own.WithUsualOpenFiles()
	if text != "" {
		limits, err = proc.ParseLimits(text)
		if err != nil {
			return 0, nil, err
		}
	}
	if limits == own {
		pid, err = syscall.ForkExec(path, argv, &attr)
		return pid, nil, err
	}
	return startLimiter(limits, path, argv, attr)
}

func startLimiter(limits proc.Limits, path string, argv []string, attr syscall.ProcAttr) (int, []string, error) {
	self, err := proc.Self()
	if err != nil {
		return 0, nil, err
	}
	reports, reportsW, err := os.Pipe()
	if err != nil {
		return 0, nil, err
	}
	defer reports.Close()

	env := []string{proc.EnvRole + "=" + roleLimiter, proc.EnvLimits + "=" + limits.String(), "GOMAXPROCS=1"}
	for _, entry := range attr.Env {
		env = append(env, workPrefix+entry)
	}
	attr.Env = env
	attr.Files = append(attr.Files, reportsW.Fd())
	pid, err := syscall.ForkExec(self, append([]string{"errand", Subcommand, path}, argv...), &attr)
	_ = reportsW.Close()
	if err != nil {
		return 0, nil, err
	}

	var report limiterReport
	for lines := json.NewDecoder(reports); err == nil; {
		err = lines.Decode(&report) // Each line adds to those before it.
	}
	switch {
	case report.Errno != 0:
		return 0, nil, report.Errno
	case !errors.Is(err, io.EOF):
		return 0, nil, fmt.Errorf("set its limits: %w", err)
	}
	return pid, report.Tighter, nil
}

// runLimiter returns only if the work could not be run.
func runLimiter() error {
	limits, err := proc.ParseLimits(os.Getenv(proc.EnvLimits))
	if err != nil {
		return err
	}
	var env []string
	for _, entry := range os.Environ() {
		workEntry, isForWork := strings.CutPrefix(entry, workPrefix)
		if isForWork {
			env = append(env, workEntry)
		}
	}
	syscall.CloseOnExec(limiterReportFD)
	reports := json.NewEncoder(os.NewFile(limiterReportFD, "reports"))

	runtime.LockOSThread() // On Linux the niceness is the thread's.
	_ = reports.Encode(limiterReport{Tighter: limits.Apply()})
	errno, _ := errors.AsType[syscall.Errno](syscall.Exec(os.Args[2], os.Args[3:], env))
	return reports.Encode(limiterReport{Errno: errno})
}
