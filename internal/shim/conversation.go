package shim

import (
	"context"
	"errors"
	"fmt"

	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/shim/rundir"
)

// saveConversationIn returns an acp.Turn's Save for a conversation's directory.
func saveConversationIn(ctx context.Context, dir rundir.Session) func(acp.Conversation) error {
	return func(conversation acp.Conversation) error {
		err := retryWhileDiskFull(ctx, func() error { return dir.WriteConversation(conversation) })
		if err != nil {
			return fmt.Errorf("the session's id cannot be stored: %w", err)
		}
		return nil
	}
}

// resumeConversation has a new agent take a turn in the conversation that dir holds. If that
// cannot be loaded, another new agent begins afresh, and note is told why.
// run starts an agent and gives it the turn.
func resumeConversation(
	ctx context.Context, dir rundir.Session, turn acp.Turn, run func(acp.Turn) turnOutcome, note func(string),
) turnOutcome {
	earlier, whyLost := dir.Conversation()
	if earlier.ID != "" {
		whyLost = errors.New("the agent cannot load sessions")
	}
	turn.Earlier = earlier
	turn.OnSession = func(loaded bool) {
		if !loaded && whyLost != nil {
			note("the earlier conversation was not carried over: " + whyLost.Error())
		}
	}
	outcome := run(turn)
	if outcome.failure == nil || !outcome.failure.InLoad() || ctx.Err() != nil {
		return outcome
	}
	// The failed load may have killed or wedged that process.
	turn.Earlier = acp.Conversation{}
	whyLost = errors.New(outcome.exit.Cause)
	return run(turn)
}
