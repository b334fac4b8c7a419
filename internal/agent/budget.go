package agent

import (
	"cmp"
	"context"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// checkBudgets returns the limit, if any, that forbids asking the model again.
func (t *turn) checkBudgets(ctx context.Context) error {
	limit := cmp.Or(t.request.MaxSteps, t.agent.MaxSteps)
	if t.steps >= limit {
		return fmt.Errorf("it reached its limit of %s (--max-steps, or max_steps under [agents.%s])",
			plain.Count(limit, "step", "steps"), t.agent.ID)
	}
	if t.agent.DailyTokens > 0 {
		used, err := session.TokensOn(ctx, t.Ledger.Reader, t.agent.ID, t.agent.Day(t.Ledger.Now().Time()))
		if err != nil {
			return err
		}
		if used >= t.agent.DailyTokens {
			return fmt.Errorf("the agent has reached its daily limit of %s tokens, having used %s; "+
				"wait for tomorrow, or raise daily_tokens under [agents.%s]",
				humanize.Comma(t.agent.DailyTokens), humanize.Comma(used), t.agent.ID)
		}
	}
	if t.task == nil || t.task.MaxTokens == 0 && t.task.ParentTaskID == "" {
		return nil
	}
	line, err := t.lineage(ctx)
	for i, above := range line {
		if above.MaxTokens == 0 || above.TreeUsage.Tokens() < above.MaxTokens {
			continue
		}
		if i == 0 {
			return fmt.Errorf("it %s", tokenLimitReached(above, above.TreeUsage))
		}
		return fmt.Errorf("task %s, which it works for, %s", above.ID.Short(),
			tokenLimitReached(above, above.TreeUsage))
	}
	return err
}

func tokenLimitReached(t task.Task, used task.Usage) string {
	return fmt.Sprintf("reached its limit of %s tokens (--max-tokens), having used %s", humanize.Comma(t.MaxTokens),
		humanize.Comma(used.Tokens()))
}

// lineage returns the turn's task as it stands now, and those above it.
func (t *turn) lineage(ctx context.Context) ([]task.Task, error) {
	if t.task == nil {
		return nil, nil
	}
	own, err := t.Ledger.Task(ctx, t.task.ID)
	if err != nil {
		return nil, err
	}
	return t.Ledger.Lineage(ctx, own)
}
