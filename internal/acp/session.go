package acp

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	sdk "github.com/coder/acp-go-sdk"
)

// session is a conversation with an agent.
type session struct {
	conn *conn
	id   sdk.SessionId
	// interrupted says that a turn was cut short, so the agent may still be at it.
	interrupted bool
}

// open takes a new connection as far as a session that can be prompted.
func (c *conn) open(ctx context.Context, t Turn, timeout time.Duration) (*session, *Failure) {
	offers, failure := c.initialize(ctx, timeout)
	if failure != nil {
		return nil, failure
	}
	step := sdk.AgentMethodSessionNew
	switch {
	case t.Earlier == "":
	case offers.SessionCapabilities.Resume != nil: // It spares the replay of the history.
		step = sdk.AgentMethodSessionResume
	case offers.LoadSession:
		step = sdk.AgentMethodSessionLoad
	}
	dir, err := filepath.Abs(t.Dir)
	if err != nil {
		return nil, callFailure(step, err)
	}

	id, loaded := sdk.SessionId(t.Earlier), step != sdk.AgentMethodSessionNew
	if loaded {
		// Both calls take the same parameters. A replay comes outside any turn, and is dropped.
		_, failure = setUp[struct{}](ctx, c, timeout, step,
			sdk.LoadSessionRequest{SessionId: id, Cwd: dir, McpServers: []sdk.McpServer{}})
	} else {
		id, failure = c.newSession(ctx, dir, timeout)
	}
	if failure != nil {
		return nil, failure
	}
	if t.OnSession != nil {
		if err := t.OnSession(string(id), loaded); err != nil {
			return nil, callFailure(step, err)
		}
	}
	return &session{conn: c, id: id}, nil
}

func (c *conn) initialize(ctx context.Context, timeout time.Duration) (sdk.AgentCapabilities, *Failure) {
	const step = sdk.AgentMethodInitialize
	response, failure := setUp[sdk.InitializeResponse](ctx, c, timeout, step,
		sdk.InitializeRequest{ProtocolVersion: sdk.ProtocolVersionNumber})
	if failure == nil && response.ProtocolVersion != sdk.ProtocolVersionNumber {
		failure = &Failure{Step: step, Cause: fmt.Sprintf(
			"the agent speaks version %d of the protocol, and errand speaks version %d",
			response.ProtocolVersion, sdk.ProtocolVersionNumber)}
	}
	return response.AgentCapabilities, failure
}

func (c *conn) newSession(ctx context.Context, dir string, timeout time.Duration) (sdk.SessionId, *Failure) {
	const step = sdk.AgentMethodSessionNew
	response, failure := setUp[sdk.NewSessionResponse](ctx, c, timeout, step,
		sdk.NewSessionRequest{Cwd: dir, McpServers: []sdk.McpServer{}})
	if failure == nil && response.SessionId == "" {
		failure = &Failure{Step: step, Cause: "the agent gave no session id"}
	}
	return response.SessionId, failure
}

// setUp makes one of the calls that come before a prompt.
func setUp[T any](ctx context.Context, c *conn, timeout time.Duration, step string, params any) (T, *Failure) {
	var (
		none    T
		failure *Failure
	)
	select {
	case r := <-call[T](c, step, params):
		if r.err == nil {
			return r.value, nil
		}
		failure = callFailure(step, r.err)
	case <-time.After(timeout):
		failure = &Failure{Step: step, Cause: fmt.Sprintf("the agent did not answer within %s", timeout)}
	case <-ctx.Done():
		return none, &Failure{Step: step, Cause: causeCancelled}
	}
	// A program that wants a login, or is no agent at all, says so in prose.
	if noise := c.noise.Load(); noise != nil {
		failure.Cause += fmt.Sprintf(" (it printed %q)", *noise)
	}
	return none, failure
}

// prompt sends t.Prompt and follows the turn to its end.
func (s *session) prompt(ctx context.Context, t Turn, rec *recorder) ending {
	if ctx.Err() != nil {
		return ending{failure: promptFailure(causeCancelled)}
	}
	turn := newActiveTurn(ctx, s.id, t, rec, sync.OnceFunc(s.cancel))
	s.conn.turn.Store(turn)
	defer s.conn.turn.Store(nil)

	stop, failure := awaitStop(ctx, turn, cmp.Or(t.FirstUpdateTimeout, defaultFirstUpdateTimeout),
		call[sdk.PromptResponse](s.conn, sdk.AgentMethodSessionPrompt,
			sdk.PromptRequest{SessionId: s.id, Prompt: []sdk.ContentBlock{sdk.TextBlock(t.Prompt)}}))
	s.interrupted = turn.ctx.Err() != nil
	turn.finish()

	if failure == nil {
		failure = judge(stop, turn.answer.text(), turn.refusal)
	}
	return ending{text: turn.answer.text(), stop: stop, failure: failure}
}

// awaitStop waits for the reply to a prompt, and cancels it when ctx ends
// or the agent never starts on it.
func awaitStop(
	ctx context.Context, turn *activeTurn, patience time.Duration, replies <-chan reply[sdk.PromptResponse],
) (sdk.StopReason, *Failure) {
	silence := time.After(patience)
	for {
		select {
		case r := <-replies:
			switch {
			case ctx.Err() != nil:
				return r.value.StopReason, promptFailure(causeCancelled)
			case r.err != nil:
				return "", callFailure(sdk.AgentMethodSessionPrompt, r.err)
			}
			return r.value.StopReason, nil
		case <-ctx.Done():
			return interrupt(turn, replies), promptFailure(causeCancelled)
		case <-silence:
			if !turn.started.Load() {
				cause := fmt.Sprintf("the agent did not start on the prompt within %s", patience)
				return interrupt(turn, replies), promptFailure(cause)
			}
		}
	}
}

// interrupt cancels a turn and returns the agent's stop reason, if it gives
// one in time.
func interrupt(turn *activeTurn, replies <-chan reply[sdk.PromptResponse]) sdk.StopReason {
	turn.stop()
	go turn.sendCancel()
	select {
	case r := <-replies:
		return r.value.StopReason
	case <-time.After(cancelGrace):
		return ""
	}
}

// cancel sends session/cancel. It blocks while the agent does not read.
func (s *session) cancel() {
	// An agent that misses this is killed by the caller instead.
	_ = s.conn.rpc.SendNotification(context.Background(), sdk.AgentMethodSessionCancel,
		sdk.CancelNotification{SessionId: s.id})
}
