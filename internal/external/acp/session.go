package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	sdk "github.com/coder/acp-go-sdk"
)

// session is a conversation with an agent.
type session struct {
	conn      *conn
	id        sdk.SessionId
	agentName string
	// steerable says that the agent takes a message in the middle of a turn.
	steerable bool
	// zone is the one in which the agent tells the time.
	zone *time.Location

	// During a prompt these two belong to the activeTurn, and are guarded by its lock.
	options      options
	conversation Conversation

	// saved is the conversation as Turn.Save last got it.
	saved Conversation
	// interrupted says that a turn was cut short, so the agent may still be at it.
	interrupted bool
}

func (s *session) save(t Turn) error {
	if t.Save == nil || s.saved == s.conversation {
		return nil
	}
	if err := t.Save(s.conversation); err != nil {
		return err
	}
	s.saved = s.conversation
	return nil
}

// prompt sends t.Prompt and follows the turn to its end.
func (s *session) prompt(ctx context.Context, t Turn, rec *recorder) ending {
	if ctx.Err() != nil {
		return ending{failure: promptFailure(causeCancelled)}
	}
	report := func(state State) {
		if t.OnState != nil {
			t.OnState(state)
		}
	}
	report(State{Mode: s.options.mode.current, Model: s.options.model.current, Steerable: s.steerable})

	turn := newActiveTurn(ctx, s, t, rec)
	s.conn.turn.Store(turn)
	defer s.conn.turn.Store(nil)

	request := sdk.PromptRequest{SessionId: s.id, Prompt: []sdk.ContentBlock{sdk.TextBlock(t.Prompt)}}
	replies := call[json.RawMessage](s.conn, sdk.AgentMethodSessionPrompt, request)
	stopSteering := s.steer(t, rec)
	response, failure := awaitStop(turn, cmp.Or(t.FirstUpdateTimeout, defaultFirstUpdateTimeout), replies)
	stopSteering()
	s.interrupted = turn.ctx.Err() != nil
	turn.finish()

	result, _ := decode[promptResult](response)
	s.conversation.Last.Mode = s.options.mode.current
	used := turn.usage(result)
	report(State{
		Mode:  s.options.mode.current,
		Model: cmp.Or(result.mainModel(), s.options.model.current),
		Usage: used,
	})
	// An answer that was whole before the agent heard of the stop is paid for, and counts.
	finishedFirst := failure != nil && failure.Remedy.OverBudget && result.StopReason == sdk.StopReasonEndTurn
	if failure == nil || finishedFirst {
		failure = cmp.Or(turn.judge(result.StopReason), unmetered(t.Settings, used))
	}
	return ending{text: turn.answer.text(), stop: result.StopReason, failure: failure, started: turn.started.Load()}
}

// awaitStop waits for the response to a prompt. It cancels the prompt when the turn is
// stopped, or if the agent never starts on it.
func awaitStop(
	turn *activeTurn, patience time.Duration, replies <-chan reply[json.RawMessage],
) (json.RawMessage, *Failure) {
	silence := time.After(patience)
	for {
		select {
		case r := <-replies:
			switch {
			case turn.ctx.Err() != nil:
				return r.value, turn.whyStopped()
			case r.err != nil:
				failure := callFailure(sdk.AgentMethodSessionPrompt, r.err)
				failure.Remedy = remedyFor(r.err, failure.Cause, time.Now().In(turn.session.zone))
				return nil, failure
			}
			return r.value, nil
		case <-turn.ctx.Done():
			return interrupt(turn, replies), turn.whyStopped()
		case <-silence:
			if !turn.started.Load() {
				turn.stop(promptFailure(fmt.Sprintf("the agent did not start on the prompt within %s", patience)))
			}
		}
	}
}

// interrupt cancels a turn and returns the agent's response, if it gives one in time.
func interrupt(turn *activeTurn, replies <-chan reply[json.RawMessage]) json.RawMessage {
	go turn.sendCancel()
	select {
	case r := <-replies:
		return r.value
	case <-time.After(cancelGrace):
		return nil
	}
}

// canceller returns a function that sends session/cancel once, and returns when that is
// done. It blocks while the agent does not read.
func (s *session) canceller() func() {
	return sync.OnceFunc(func() {
		// An agent that misses this is killed by the caller instead.
		_ = s.conn.rpc.SendNotification(context.Background(), sdk.AgentMethodSessionCancel,
			sdk.CancelNotification{SessionId: s.id})
	})
}
