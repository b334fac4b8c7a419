package acp

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	sdk "github.com/coder/acp-go-sdk"
)

const (
	causeCancelled = "the turn was cancelled"
	maxCauseBytes  = 1 << 10

	codeInternalError = -32603
	codeAuthRequired  = -32000
	// Gemini passes on its model's HTTP status as the code.
	codeUnauthorized = 401
)

// ending is how a turn came out.
type ending struct {
	text    string
	stop    sdk.StopReason // empty if the agent gave none
	failure *Failure
}

func promptFailure(cause string) *Failure {
	return &Failure{Step: sdk.AgentMethodSessionPrompt, Cause: cause}
}

// judge returns nil if a turn that the agent ended by itself is a success. The
// stop reason alone cannot tell: agents also say end_turn when they give up.
func judge(stop sdk.StopReason, text string, refused *refusal) *Failure {
	switch stop {
	case sdk.StopReasonEndTurn:
		if refused != nil && !refused.spokeAfter {
			return promptFailure(refused.cause())
		}
		if text == "" {
			return promptFailure("the agent ended its turn without an answer")
		}
		return nil
	case sdk.StopReasonCancelled:
		if refused != nil {
			return promptFailure(refused.cause())
		}
		return promptFailure("the agent cancelled its own turn")
	case sdk.StopReasonRefusal:
		return promptFailure("the agent refused the prompt")
	case sdk.StopReasonMaxTokens:
		return promptFailure("the agent reached its token limit")
	case sdk.StopReasonMaxTurnRequests:
		return promptFailure("the agent reached its limit of model requests for one turn")
	default:
		return promptFailure(fmt.Sprintf("the agent stopped for an unknown reason %q", clip(string(stop), maxWordBytes)))
	}
}

func (r *refusal) cause() string {
	return fmt.Sprintf("the agent stopped after permission was %s: %s",
		r.answer.summary(), oneLine(r.permission.Title, maxTitleBytes))
}

// summary is the answer in a few words, such as "denied (no answer within 1h)".
func (a Answer) summary() string {
	verb := "denied"
	switch a.Decision {
	case Allow:
		verb = "allowed"
	case Cancelled:
		verb = "cancelled"
	}
	if a.Reason == "" {
		return verb
	}
	return fmt.Sprintf("%s (%s)", verb, oneLine(a.Reason, maxTitleBytes))
}

// callFailure explains why a call got no result.
func callFailure(step string, err error) *Failure {
	if rpcErr, ok := errors.AsType[*sdk.RequestError](err); ok {
		return &Failure{Step: step, Cause: explain(rpcErr)}
	}
	return &Failure{Step: step, Cause: err.Error(), Disconnected: errors.Is(err, errDisconnected)}
}

// explain puts a JSON-RPC error into words. Its message is often just
// "Internal error", with the reason somewhere in its data.
func explain(err *sdk.RequestError) string {
	data, _ := decode[struct{ Message, Details, Error string }](err.Data)
	bare, _ := decode[string](err.Data)
	detail := cmp.Or(data.Message, data.Details, data.Error, bare)

	cause := cmp.Or(err.Message, fmt.Sprintf("error %d", err.Code))
	switch {
	case strings.Contains(cause, detail): // It adds nothing.
	case err.Code == codeInternalError && cause == "Internal error":
		cause = detail
	default:
		cause += ": " + detail
	}
	cause = oneLine(cause, maxCauseBytes)

	if err.Code == codeAuthRequired || err.Code == codeUnauthorized {
		cause += "; log in to the agent or set its API key"
	}
	return cause
}
