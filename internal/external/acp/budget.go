package acp

import (
	"errors"
	"fmt"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/errand-run/errand/task"
)

const codexName = "@agentclientprotocol/codex-acp"

// CheckBudget refuses a limit on something that an agent is known not to report. agent is errand's name for it, or
// its own. Any other agent is taken on trust, and fails its turn if it reports nothing.
func CheckBudget(agent string, maxTokens int64, maxCost float64) error {
	switch agent {
	case "codex", codexName, "gemini", geminiName:
		if maxCost > 0 {
			return fmt.Errorf("the agent %s does not report its cost, so --max-cost cannot bound it; use --max-tokens",
				agent)
		}
	case "opencode", opencodeName:
		if maxTokens > 0 {
			return errors.New("the agent opencode reports only the tokens of its last reply, so --max-tokens " +
				"cannot bound it; use --max-cost or --timeout")
		}
	}
	return nil
}

// tokenMeter adds up a turn's tokens as it goes, since the agent's own count comes only at the end. Agents tell the
// size of each request with its reply, some of them several times.
type tokenMeter struct {
	earlier, latest int64
	// toolEnded says that the model has had cause to be asked again since the latest size.
	toolEnded bool
}

func (m *tokenMeter) observe(u *update, agentName string) {
	if u.Status == sdk.ToolCallStatusCompleted || u.Status == sdk.ToolCallStatusFailed {
		m.toolEnded = true
	}
	if u.Type != "usage_update" || u.Used <= 0 {
		return
	}
	oncePerReply := agentName == codexName || agentName == geminiName
	if m.toolEnded || oncePerReply && u.Used != m.latest {
		m.earlier += m.latest
	}
	m.latest, m.toolEnded = u.Used, false
}

func (m *tokenMeter) total() int64 { return m.earlier + m.latest }

// stopAtBudget stops a turn that has used all that it may. The caller holds the lock.
func (t *activeTurn) stopAtBudget() {
	overTokens := t.settings.MaxTokens > 0 && t.meter.total() >= t.settings.MaxTokens
	overCost := t.settings.MaxCost > 0 && t.cost >= t.settings.MaxCost
	if overTokens || overCost {
		failure := promptFailure("the agent was stopped at the task's limit on tokens or cost")
		failure.Remedy.OverBudget = true
		t.stop(failure)
	}
}

// usage returns what a finished turn has used. Under a limit, a turn that was cut short before the agent could
// count it has the meter's figure, all as input.
func (t *activeTurn) usage(result promptResult) task.Usage {
	used := result.Usage.usage(t.session.agentName, t.cost)
	cutShort := result.StopReason != sdk.StopReasonEndTurn || used.Tokens() == 0
	if t.settings.MaxTokens > 0 && cutShort {
		used.InputTokens += max(t.meter.total()-used.Tokens(), 0)
	}
	return used
}

// unmetered returns the failure of a turn that had a limit on something that the agent did not report.
func unmetered(settings Settings, used task.Usage) *Failure {
	var failure *Failure
	switch {
	case settings.MaxTokens > 0 && used.Tokens() == 0:
		failure = promptFailure("the agent reported no tokens, so --max-tokens cannot bound it; leave that out")
	case settings.MaxCost > 0 && used.CostUnknown:
		failure = promptFailure("the agent reported no cost, so --max-cost cannot bound it; leave that out")
	default:
		return nil
	}
	failure.Remedy.Final = true
	return failure
}
