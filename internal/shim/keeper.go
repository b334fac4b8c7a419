package shim

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// closeSignal makes a keeper close its session, even in the middle of a turn.
const closeSignal = syscall.SIGUSR1

// keeper owns a session's agent and is its only ACP client, for as long as that
// agent lives. Whatever ends the agent ends the keeper too, and the next task
// starts another.
type keeper struct {
	session rundir.Session
	// spec is that of the task that started the keeper.
	spec      rundir.Spec
	record    rundir.Keeper
	processes *processes
	// agent is nil before the first turn and once it has been ended.
	agent *agentProcess
}

// keep runs the keeper that the shim in dir started.
func keep(dir rundir.Dir) error {
	becomeSupervisor("errand-keeper")
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	closing, leaving := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(closing, closeSignal)
	signal.Notify(leaving, syscall.SIGTERM) // It is heeded between tasks only.
	go func() {
		<-closing
		cancel(errClosed)
	}()

	k, err := newKeeper(dir)
	if err != nil {
		return err
	}
	listener, err := inheritedListener(socketFD)
	if err != nil {
		return err
	}
	shims := make(chan net.Conn)
	go acceptAll(listener, func(conn net.Conn) { shims <- conn })

	// The first shim connected before it started the keeper. One that connects too
	// late is never accepted, and starts the next keeper once this one has exited.
	for conn := <-shims; conn != nil; {
		idle, kept := k.serve(ctx, conn)
		conn = nil
		if !kept {
			break
		}
		select {
		case conn = <-shims:
		case <-time.After(idle):
		case <-k.agent.exited:
		case <-leaving:
		case <-ctx.Done():
		}
	}
	if k.agent != nil {
		k.agent.end(KillAfter)
	}
	return k.session.ForgetKeeper()
}

func newKeeper(dir rundir.Dir) (*keeper, error) {
	spec, err := dir.Spec()
	if err != nil {
		return nil, err
	}
	env, err := dir.Task().Env()
	if err != nil {
		return nil, err
	}
	self, _ := proc.Find(os.Getpid())
	k := &keeper{
		session: rundir.Session(os.Getenv(rundir.EnvSession)), spec: spec,
		record: rundir.Keeper{BootID: proc.BootID(), Keeper: self, WorkDir: spec.Dir, Version: rundir.KeeperVersion},
	}
	k.processes = newProcesses(self, spec, env, k.session.Mark(), func(agent proc.Process) {
		k.record.Agent = agent
		_ = k.session.WriteKeeper(k.record) // The mark finds the agent too.
	})
	return k, nil
}

// serve sees one task through. It reports whether the agent is to be kept, and
// for how long.
func (k *keeper) serve(ctx context.Context, conn net.Conn) (idle time.Duration, kept bool) {
	defer conn.Close()
	sc := &shimConn{link: newLink[toKeeper, toShim](conn), replies: newReplyQueue()}
	first, err := sc.receive()
	if err != nil || first.Turn == nil {
		return 0, false
	}
	// An agent is made read-only as it starts, so a turn that differs in that needs the next keeper.
	if k.agent != nil && (ctx.Err() != nil || !k.agent.ready() ||
		first.Turn.Settings.ReadOnly != k.spec.Agent.ReadOnly) {
		return 0, false
	}
	sc.send(toShim{Accepted: true})

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	released := make(chan struct{})
	go sc.listen(stop, released)

	outcome := k.takeTurn(ctx, sc, *first.Turn)
	outcome.exit.Note = k.processes.note()
	sc.send(toShim{End: &turnEnd{Exit: outcome.exit, Kept: outcome.kept}})
	if !outcome.kept {
		return 0, false
	}
	select { // The task can still be stopped, during its check.
	case <-released:
		return time.Duration(first.Turn.IdleMs) * time.Millisecond, true
	case <-ctx.Done():
		return 0, false
	}
}

func (k *keeper) takeTurn(ctx context.Context, sc *shimConn, order turnRequest) turnOutcome {
	k.record.Task = order.Task
	err := retryWhileDiskFull(ctx, func() error { return k.session.WriteKeeper(k.record) })
	switch {
	case err != nil && ctx.Err() != nil:
		return turnOutcome{exit: interrupted(ctx)}
	case err != nil:
		return turnOutcome{exit: failed(fmt.Errorf("the session's directory cannot be written: %w", err))}
	}
	turn := sc.turn()
	turn.Dir, turn.Prompt, turn.Settings = string(k.spec.Dir), order.Prompt, order.Settings
	turn.TaskID, turn.News, turn.Recap = order.TaskID, order.News, order.Recap
	turn.Save = saveConversationIn(ctx, k.session)
	if k.agent != nil {
		// What it printed before now is not this task's.
		k.agent.stderr.flush()
		k.agent.lastError.forget()
		return k.run(ctx, turn)
	}

	run := func(turn acp.Turn) turnOutcome { return k.run(ctx, turn) }
	return resumeConversation(ctx, k.session, turn, run, func(note string) { sc.send(toShim{Note: note}) })
}

// run gives the turn to the agent, which it starts if there is none.
func (k *keeper) run(ctx context.Context, turn acp.Turn) turnOutcome {
	if k.agent == nil {
		agent, err := startAgent(k.processes, task.Strings(k.spec.Argv), turn.Settings)
		if err != nil {
			return turnOutcome{exit: notStarted(err)}
		}
		k.agent = agent
	}
	outcome := k.agent.takeTurn(ctx, turn, true)
	if !outcome.kept {
		k.agent = nil
	}
	return outcome
}

func failed(err error) rundir.Exit {
	return rundir.Exit{Status: task.Failed, EndedAt: now(), Cause: err.Error()}
}
