package acp

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	sdk "github.com/coder/acp-go-sdk"
)

const (
	causeCancelled   = "the turn was cancelled"
	causeModelFailed = "the agent's model failed: "
	loginAdvice      = "; log in to the agent or set its API key"
	maxCauseBytes    = 1 << 10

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
	// started says that the agent showed a sign of work on the prompt.
	started bool
}

func promptFailure(cause string) *Failure {
	return &Failure{Step: sdk.AgentMethodSessionPrompt, Cause: cause}
}

// judge returns nil if a turn that the agent ended by itself is a success. The
// stop reason alone cannot tell: agents also say end_turn when they give up.
func (t *activeTurn) judge(stop sdk.StopReason) *Failure {
	cause := cmp.Or(t.codex.modelError(), t.gemini.modelError(stop))
	if cause != "" {
		return promptFailure(oneLine(cause, maxCauseBytes)).noteMissingKey()
	}
	refused := t.refusal
	switch stop {
	case sdk.StopReasonEndTurn:
		if refused != nil && !refused.spokeAfter {
			return promptFailure(refused.cause())
		}
		if t.answer.text() == "" {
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
		return promptFailure(fmt.Sprintf("the agent stopped for an unknown reason %q",
			clip(string(stop), maxWordBytes)))
	}
}

func (r *refusal) cause() string {
	return fmt.Sprintf("the agent stopped after permission was %s: %s",
		r.answer.summary(), r.permission.summary)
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
	rpcErr, ok := errors.AsType[*sdk.RequestError](err)
	if !ok {
		return &Failure{Step: step, Cause: err.Error(), Disconnected: errors.Is(err, errDisconnected)}
	}
	failure := &Failure{Step: step, Cause: explain(rpcErr)}
	failure.loginRefused = rpcErr.Code == codeAuthRequired || rpcErr.Code == codeUnauthorized
	switch {
	case !failure.loginRefused:
		return failure.noteMissingKey()
	case step == sdk.AgentMethodSessionPrompt:
		failure.Cause += "; the model's service refused the agent, so check its login or API key"
	default:
		failure.Cause += loginAdvice
	}
	return failure
}

// noteMissingKey makes a login failure of Codex's complaint that its provider's key is not set.
func (f *Failure) noteMissingKey() *Failure {
	if strings.Contains(f.Cause, "Missing environment variable: `") {
		f.Cause = strings.TrimSuffix(f.Cause, ".") + "; set it to the API key"
		f.loginRefused = true
	}
	return f
}

// explain puts a JSON-RPC error into words. Its message is often just
// "Internal error", with the reason after it or somewhere in its data.
func explain(err *sdk.RequestError) string {
	data, _ := decode[struct{ Message, Details, Error string }](err.Data)
	bare, _ := decode[string](err.Data)
	detail := cmp.Or(data.Message, data.Details, data.Error, bare)

	cause := cmp.Or(strings.TrimPrefix(err.Message, "Internal error: "), fmt.Sprintf("error %d", err.Code))
	switch {
	case strings.Contains(cause, detail): // It adds nothing.
	case err.Code == codeInternalError && cause == "Internal error":
		cause = detail
	default:
		cause += ": " + detail
	}
	return oneLine(serviceMessage(cause), maxCauseBytes)
}

// serviceMessage returns the words in text, if that is the JSON body of a service's error.
func serviceMessage(text string) string {
	body, _ := decode[struct{ Error struct{ Message string } }]([]byte(text))
	return cmp.Or(body.Error.Message, text)
}
