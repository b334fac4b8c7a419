package shim

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// runCommand runs argv to its end, or to ctx's, and leaves no process behind.
func (s *shim) runCommand(ctx context.Context, argv []string) rundir.Exit {
	return s.runProcess(ctx, argv, cmp.Or(s.spec.Stdin, os.DevNull), s.output.Write)
}

// runCheck is runCommand for the task's check or its set-up.
func (s *shim) runCheck(ctx context.Context, argv []string) rundir.Exit {
	return s.runProcess(ctx, argv, os.DevNull, s.sideStream())
}

// sideStream stores what is no part of the work's result. A reader that keeps the streams
// apart gets that as standard error.
func (s *shim) sideStream() writerFunc {
	if s.backpressure.separateStreams {
		return s.output.WriteStderr
	}
	return s.output.Write
}

// runProcess has stdout store the standard output of the process.
func (s *shim) runProcess(ctx context.Context, argv []string, stdinPath string, stdout writerFunc) rundir.Exit {
	if ctx.Err() != nil {
		return interrupted(ctx)
	}
	stdin, err := os.Open(stdinPath)
	if err != nil {
		return notStarted(err)
	}
	defer stdin.Close()
	output, err := s.newCapture(stdout)
	if err != nil {
		return notStarted(err)
	}
	child, err := s.processes.start(argv, stdin, output.stdout.w, output.stderr.w)
	output.start()
	if err != nil {
		output.finish()
		return notStarted(err)
	}

	var exit rundir.Exit
	select {
	case <-child.exited:
		exit = rundir.Exit{Status: task.Succeeded, EndedAt: now()}
		cause := child.describeEnd(&exit)
		if exit.ExitCode == nil || *exit.ExitCode != 0 {
			exit.Status, exit.Cause = task.Failed, cause
		}
		s.backpressure.stopHoldingBack()
		s.processes.endLeftovers(output.writtenAt)
	case <-ctx.Done():
		s.processes.end(KillAfter)
		exit = interrupted(ctx)
		child.describeEnd(&exit)
	}
	output.finish()
	exit.LastLine = output.lastLine(exit.Status != task.Succeeded)
	exit.Result = exit.LastLine
	return exit
}

// notStarted returns the end of work whose process could not be made, with the
// exit code that a shell would give.
func notStarted(err error) rundir.Exit {
	code := 126
	if errors.Is(err, proc.ErrNoProgram) {
		code = 127
	}
	return rundir.Exit{Status: task.Failed, EndedAt: now(), ExitCode: &code, Cause: err.Error()}
}

// logWriter returns a writer to the task's log that tells followers of each
// write. progress, if not nil, gives the text to show for the output so far.
func (s *shim) logWriter(progress func() string) io.Writer {
	return s.pacedWriter(s.output.Write, progress)
}

// pacedWriter is logWriter for either stream of the log.
func (s *shim) pacedWriter(store writerFunc, progress func() string) io.Writer {
	return writerFunc(func(p []byte) (int, error) {
		s.backpressure.admit(len(p))
		n, err := store(p)
		s.publisher.printed(progress)
		return n, err
	})
}

type writerFunc func(p []byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
