// Package shim is the small detached supervisor that each command and each ACP
// agent runs under. It owns the work's pipes, its time limit and its end, and
// leaves the outcome in a run directory, so the work needs no gateway.
//
// The agent of a session outlives its tasks, so it runs under a keeper instead,
// which takes each turn on behalf of that task's shim.
//
// A shim is a subreaper, because agents' shells leave their process group. It is started from /proc/self/exe, so it
// matches its gateway even after the binary was replaced. A process is signalled only by its pid together with its
// start time. Package rundir has the files that a shim reads and writes.
//
// # When a shim is killed
//
// Its processes are ended at once, since nothing reads their output or enforces their time limit any more. They are
// found by descent, by ERRAND_TASK_ID or ERRAND_INTERNAL_SESSION in their environment, and on Linux by a hash of
// that entry in their soft limit on file locks. Linux ignores that limit, and an orphan that has cleared its
// environment still has it.
//
// # Batches
//
// Starting a shim costs as much as all the rest of a short command. So on Linux, a shim whose plain command has
// left no process waits a second for another attempt of the same batch, whose lock and socket the gateway sends it.
// Keeping to one batch means that no task's environment reaches a shim of other work.
//
// # Checkouts and sandboxes
//
// For a worktree, the shim makes or restores the checkout, runs its set-up, and saves the work before it writes the
// outcome. A landing is a task under a shim too, and so outlives the gateway. A helper process takes each step with
// git, and each step may be repeated: the shim replaces a helper that is killed, and the gateway saves the work of
// a killed shim.
//
// In a sandbox, this binary is the first process. It passes its listening sockets out to the shim, which is the
// proxy, and reports the work's true status. It exits if the shim dies, which ends everything in the sandbox. A
// sandboxed agent has no keeper, so that nothing of one sandbox runs while the next is set up.
//
// # Keepers
//
// A keeper is the agent's only ACP client, while each task's shim still owns the log, the approvals, the time
// limit, the check and the outcome. A shim that gets the session's lock ends whatever an earlier keeper left, and
// starts a keeper with its own task's command, directory and environment. Any other shim connects. A keeper accepts
// a turn before the agent sees it, and a shim whose turn was not accepted tries again, so a keeper that is closing
// neither loses a turn nor repeats one.
//
// To close a session is to end the agent's whole tree, and then the keeper. That happens:
//
//   - on a cancel or a timeout, before the task ends;
//   - before a turn that differs in being read-only, since an agent is made read-only as it starts;
//   - when the shim, the agent or the keeper dies, or the idle time passes;
//   - on SIGTERM to the keeper once no task runs, and on SIGUSR1 at once.
//
// The next task starts the agent again, and resumes or loads the conversation. If it cannot, it begins a new one
// and says so. Between tasks, the agent's output is dropped and its permission requests are cancelled.
//
// A kept agent has ERRAND_INTERNAL_SESSION in place of ERRAND_TASK_ID. An errand command below it finds the latest
// task in keeper.json, and acts as a part of that task.
//
// A keeper serves the shims of newer binaries, so the messages in link.go only gain fields. When a turn gains one
// that a keeper must not ignore, the keeper's version rises, and a shim closes the session of an older keeper
// first.
package shim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/caplog"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/task"
)

// KillAfter is how long work has to stop by itself after a cancel or a timeout.
const KillAfter = 5 * time.Second

var (
	errCancelled = errors.New("cancelled")
	errClosed    = errors.New("the session was closed")
)

// shim is the state of one attempt.
type shim struct {
	dir          rundir.Dir
	spec         rundir.Spec
	processes    *processes
	publisher    *statusPublisher
	backpressure *backpressure
	replies      *replyQueue
	// began is when the attempt would have begun, had it not waited between its shims.
	began time.Time

	output     *caplog.Writer
	transcript *caplog.Writer
	// checked is the result of the check, once it has one.
	checked task.CheckStatus
}

// Main runs the shim that Launch started, or the keeper, the limiter, the git helper or the
// sandbox's init that a shim started, and returns its exit code.
func Main() int {
	var err error
	dir := rundir.Dir(os.Getenv(EnvDir))
	role := os.Getenv(proc.EnvRole)
	switch {
	case role == roleKeeper:
		err = keep(dir)
	case role == roleLimiter:
		err = runLimiter()
	case role == "" && os.Args[len(os.Args)-1] == initArgument:
		err = runSandboxInit()
	case role == roleGit:
		err = runGitHelper(dir)
	default:
		err = run(dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// becomeSupervisor makes this process a supervisor, under the name that ps is to show.
func becomeSupervisor(name string) {
	// A signal meant for errand as a whole must not end the supervisor, or the outcome would be lost.
	// Catch them rather than ignore them: the work would inherit an ignored signal. Catching those of
	// job control also undoes their being ignored by the shell that started the gateway.
	signal.Notify(make(chan os.Signal, 1),
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGPIPE,
		syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	syscall.CloseOnExec(lockFD)
	proc.SetName(name)
}

func run(dir rundir.Dir) error {
	if dir == "" {
		return errors.New("errand: only the gateway starts shims; try errand run -- COMMAND")
	}
	becomeSupervisor("errand-shim")
	self, _ := proc.Find(os.Getpid())
	socket := socketFD
	for dir != "" {
		orders, stopOrders := context.WithCancel(context.Background())
		s, err := runAttempt(orders, self, dir, socket)
		if err == nil {
			dir, socket, err = s.nextAttempt(stopOrders)
		}
		stopOrders()
		if err != nil {
			return err
		}
	}
	return nil
}

// runAttempt runs the attempt in dir, and records its end. It takes orders from socket until orders ends.
func runAttempt(orders context.Context, self proc.Process, dir rundir.Dir, socket int) (*shim, error) {
	spec, err := dir.Spec()
	if err != nil {
		return nil, err
	}
	env, err := dir.Task().Env()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	publisher, replies := newStatusPublisher(dir), newReplyQueue()
	if err := serveOrders(orders, socket, publisher, replies, func() { cancel(errCancelled) }); err != nil {
		return nil, err
	}
	seam.At(seam.ShimBegun)
	marker, err := dir.MarkStarted(self)
	if err != nil {
		return nil, err
	}
	defer marker.Close()
	seam.At(seam.ShimMarked)
	_, _ = io.WriteString(os.Stderr, readyLine) // The gateway may be dead already.

	s := &shim{
		dir: dir, spec: spec, publisher: publisher, replies: replies,
		began:      time.Now().Add(-time.Duration(spec.WorkedMs) * time.Millisecond),
		processes:  newProcesses(self, spec, env, rundir.EnvTaskID+"="+string(spec.TaskID), marker.AddChild),
		output:     caplog.NewWriter(dir.Output(), spec.LogLimit),
		transcript: caplog.NewWriter(dir.Transcript(), spec.LogLimit),
	}
	if spec.Sandbox != nil {
		s.processes.confinement = s.newConfinement()
	}
	s.takeOver()
	s.recordExit(s.workWithOutputs(ctx))
	seam.At(seam.ExitWritten)
	return s, nil
}

// takeOver goes on from where the attempt's earlier shims have stopped, if it had any.
func (s *shim) takeOver() {
	if s.spec.Agent != nil && len(s.spec.Agent.Replies) > 0 {
		s.publisher.update(func(status *rundir.Status) { status.Replies = s.spec.Agent.Replies })
	}
	if s.spec.Continuation > 0 {
		// A log that cannot be listed is no reason to abandon the work.
		_, _ = s.output.Resume(), s.transcript.Resume()
	}
}

// work runs the attempt within its time limit.
func (s *shim) work(ctx context.Context) rundir.Exit {
	limit := time.Duration(s.spec.TimeoutMs) * time.Millisecond
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, s.began.Add(limit),
			fmt.Errorf("timed out after %s", plain.Duration(limit)))
		defer cancel()
	}
	s.backpressure = newBackpressure(ctx, s.dir, s.publisher)
	s.backpressure.written.Store(s.output.Len())
	s.output.MayDrop = s.backpressure.awaitRead
	if s.spec.Worktree != nil && s.spec.Worktree.Landing != nil {
		return s.inCheckout(ctx, s.land)
	}
	return s.inCheckout(ctx, s.runSteps)
}

// runSteps runs the set-up, the command or the agent, and the check, for as long as each succeeds.
func (s *shim) runSteps(ctx context.Context) rundir.Exit {
	exit, _ := s.setUp(ctx)
	if exit.Status != task.Succeeded {
		return exit
	}
	argv := task.Strings(s.spec.Argv)
	switch {
	case s.spec.Agent == nil:
		return s.check(ctx, s.runCommand(ctx, argv))
	// A sandboxed agent is not kept, so that nothing of it runs while the next sandbox is set up.
	// Nor is one that is given a limit on its cost, since it gets that as it starts.
	case s.spec.Agent.Session == nil, s.spec.Sandbox != nil, s.spec.Agent.MaxCost > 0:
		return s.check(ctx, s.runAgent(ctx, argv))
	}
	return s.runInMatchingSession(ctx)
}

// check runs the task's check, if it has one and the work has succeeded.
func (s *shim) check(ctx context.Context, exit rundir.Exit) rundir.Exit {
	if exit.Status != task.Succeeded || s.spec.Check == "" {
		return exit
	}

	s.publisher.update(func(status *rundir.Status) { status.Progress = "checking: " + s.spec.Check })
	from := s.output.Len()
	check := s.runCheck(ctx, []string{"/bin/sh", "-c", s.spec.Check})
	if check.Status != task.Cancelled {
		s.checked = task.CheckFailed
	}
	if check.Status == task.Succeeded {
		s.checked = task.CheckPassed
		exit.EndedAt = check.EndedAt
		return exit
	}
	if check.Status == task.Failed {
		check.Cause = "check failed, " + check.Cause
	} else {
		check.Cause += ", in the check"
	}
	check.Result, check.Note, check.CheckFrom = exit.Result, exit.Note, &from
	return check
}

// recordExit leaves the outcome where any later gateway will find it. On a full
// disk it waits for space, and the task stays alive meanwhile.
func (s *shim) recordExit(exit rundir.Exit) {
	seam.At(seam.WorkEnded)
	exit.Check = s.checked
	if exit.Remedy.UsageLimit {
		exit.WorkedMs = time.Since(s.began).Milliseconds()
	}
	exit.Last, exit.Note = s.publisher.snapshot(), joinNotes(exit.Note, s.processes.note())
	for errors.Join(s.output.Sync(), s.transcript.Sync()) != nil || s.dir.WriteExit(exit) != nil {
		if _, err := os.Stat(string(s.dir)); errors.Is(err, fs.ErrNotExist) {
			return // Somebody deleted the directory, so nobody is waiting.
		}
		time.Sleep(diskFullPause)
	}
}

// interrupted returns the end of work that was stopped because ctx ended.
func interrupted(ctx context.Context) rundir.Exit {
	exit := rundir.Exit{Status: task.TimedOut, EndedAt: now(), Cause: context.Cause(ctx).Error()}
	cause := context.Cause(ctx)
	switch {
	case errors.Is(cause, errCancelled):
		exit.Status = task.Cancelled
	case errors.Is(cause, errClosed):
		exit.Status = task.Failed
	}
	return exit
}

func joinNotes(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "; " + b
}

func now() task.Time { return task.TimeOf(time.Now()) }
