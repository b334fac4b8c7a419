package shim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// keeperConn is a shim's connection to its session's keeper.
type keeperConn struct {
	*link[toShim, toKeeper]
	// unwatch stops telling the keeper of the task's cancel or timeout. It reports
	// false if that has been told already.
	unwatch func() bool
}

func (kc *keeperConn) close() {
	kc.unwatch()
	_ = kc.conn.Close()
}

// runInSession has the session's agent take the turn, and runs the check. Unless
// the agent is then kept, it leaves none of the session's processes behind.
func (s *shim) runInSession(ctx context.Context) (exit rundir.Exit) {
	session := rundir.Session(s.spec.Agent.Session.Dir)
	var end turnEnd
	kc, err := s.reachKeeper(ctx, session)
	if err == nil {
		defer kc.close()
		if end, err = s.follow(kc); err != nil {
			err = keeperDied(session)
		}
	}
	switch {
	case err == nil:
		exit = s.check(ctx, end.Exit)
	case ctx.Err() != nil:
		exit = interrupted(ctx)
	default:
		exit = failed(err)
	}
	if end.Kept && ctx.Err() == nil && kc.unwatch() {
		kc.send(toKeeper{Release: true})
		return exit
	}

	if err != nil {
		exit.Note = end.Exit.Note
	}
	if err := CloseSession(string(session)); err != nil && kc != nil {
		exit.Note = joinNotes(exit.Note, err.Error())
	}
	if exit.Status == task.Cancelled || exit.Status == task.TimedOut {
		exit.EndedAt = now() // Only now has it stopped.
	}
	return exit
}

// reachKeeper returns once a keeper has accepted the turn: the session's own, or
// else a new one. The lock decides which, so a keeper that is closing loses no turn.
func (s *shim) reachKeeper(ctx context.Context, session rundir.Session) (*keeperConn, error) {
	if err := retryWhileDiskFull(ctx, func() error { return durable.MkdirAll(string(session)) }); err != nil {
		return nil, fmt.Errorf("the session's directory cannot be made: %w", err)
	}
	record, _ := session.Keeper()
	if record != nil && record.Version < rundir.KeeperVersion {
		// It would ignore the turn's settings. The new keeper loads its conversation.
		if err := CloseSession(string(session)); err != nil && SessionOpen(string(session)) {
			return nil, err
		}
	}
	backoff := pace.Backoff{First: time.Millisecond, Max: 50 * time.Millisecond}
	for ctx.Err() == nil {
		var conn net.Conn
		err := retryWhileDiskFull(ctx, func() (err error) { conn, err = s.startKeeper(ctx, session); return err })
		switch {
		case err == nil:
			kc := s.offer(ctx, conn)
			if kc != nil {
				return kc, nil
			}
			return nil, keeperDied(session)
		case !errors.Is(err, rundir.ErrLocked):
			return nil, fmt.Errorf("start the session's keeper: %w", err)
		}
		conn, err = session.Dial(ctx)
		if err == nil {
			kc := s.offer(ctx, conn)
			if kc != nil {
				return kc, nil
			}
		} else if errors.Is(err, os.ErrNotExist) {
			signalKeeper(session, closeSignal) // Somebody deleted its socket.
		}
		time.Sleep(backoff.Next())
	}
	return nil, ctx.Err()
}

// startKeeper starts a keeper and returns a connection to it, unless the session
// is locked.
func (s *shim) startKeeper(ctx context.Context, session rundir.Session) (net.Conn, error) {
	lock, err := session.Lock()
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	_ = endStrays(session) // Those that cannot be ended are no reason to refuse the turn.
	socket, err := rundir.Listen(lock)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	stderr, err := os.OpenFile(session.Log(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	conn, err := session.Dial(ctx)
	if err != nil {
		return nil, err
	}
	keeper, err := startSelf("session:"+filepath.Base(string(session)), nil, stderr, lock, socket,
		proc.EnvRole+"="+roleKeeper, EnvDir+"="+string(s.dir), session.Mark())
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	s.processes.hasKeeper = true
	_ = keeper.Release() // It is reaped with the other children.
	return conn, nil
}

// offer returns nil if the keeper did not accept the turn.
func (s *shim) offer(ctx context.Context, conn net.Conn) *keeperConn {
	kc := &keeperConn{link: newLink[toShim, toKeeper](conn)}
	offered := make(chan struct{})
	kc.unwatch = context.AfterFunc(ctx, func() {
		_ = conn.SetDeadline(time.Now().Add(keeperStopTimeout))
		<-offered
		kc.send(toKeeper{Stop: context.Cause(ctx).Error()})
	})
	agent := s.spec.Agent
	kc.send(toKeeper{Turn: &turnRequest{
		Task: s.dir, Prompt: agent.Prompt, Settings: agent.Settings, IdleMs: agent.Session.IdleMs,
		TaskID: s.spec.TaskID, News: agent.News, Recap: agent.Recap,
	}})
	close(offered)
	m, _ := kc.receive()
	if !m.Accepted {
		kc.close()
		return nil
	}
	return kc
}

// follow records the turn and answers its questions, until it ends. Even after an
// error, the end has the keeper's notes so far.
func (s *shim) follow(kc *keeperConn) (end turnEnd, err error) {
	var asking sync.WaitGroup
	defer asking.Wait()
	// Not the task's context: after a cancel, the keeper must withdraw a question
	// before it hears an answer, or the turn would end as refused.
	ctx, withdrawAll := context.WithCancel(context.Background())
	defer withdrawAll()
	withdraw := map[int]context.CancelFunc{}
	go s.passReplies(ctx, kc)

	for turn := s.turn(); ; {
		m, err := kc.receive()
		switch {
		case err != nil:
			return end, err
		case m.End != nil:
			m.End.Exit.Note = joinNotes(end.Exit.Note, m.End.Exit.Note)
			return *m.End, nil
		case m.Note != "":
			end.Exit.Note = joinNotes(end.Exit.Note, m.Note)
			fmt.Fprintf(turn.Log, "[errand: %s]\n", m.Note)
		case m.Log != nil:
			_, _ = turn.Log.Write(m.Log) // A full disk is no reason to abandon the turn.
		case m.Transcript != nil:
			_, _ = turn.Transcript.Write(m.Transcript)
		case m.Tool != nil:
			turn.OnTool(acp.ToolUse(*m.Tool))
		case m.State != nil:
			turn.OnState(*m.State)
		case m.Replied != "":
			turn.OnReply(m.Replied)
		case m.Ask != nil:
			ctx, cancel := context.WithCancel(ctx)
			withdraw[m.Ask.Number] = cancel
			asking.Go(func() {
				defer cancel()
				answer := turn.Ask(ctx, acp.Permission{Title: m.Ask.Title})
				kc.send(toKeeper{
					Answer: &permissionAnswer{Number: m.Ask.Number, Decision: answer.Decision, Reason: answer.Reason},
				})
			})
		case withdraw[m.Withdraw] != nil:
			withdraw[m.Withdraw]()
		}
	}
}

func (s *shim) passReplies(ctx context.Context, kc *keeperConn) {
	for {
		select {
		case reply := <-s.replies.waiting:
			kc.send(toKeeper{Reply: &reply})
		case <-ctx.Done():
			return
		}
	}
}

func keeperDied(session rundir.Session) error {
	said, _ := os.ReadFile(session.Log())
	first, _, _ := bytes.Cut(said, []byte("\n"))
	if len(first) > 0 {
		return fmt.Errorf("the session's keeper gave up: %s", first)
	}
	return errors.New("the session's keeper was killed")
}
