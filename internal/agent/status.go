package agent

import (
	"cmp"
	"context"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/task"
)

func statusTool() Tool {
	return NewTool("session_status", "Show this session's model, tokens and tasks.",
		func(ctx context.Context, c *Call, _ struct{}) (Result, error) {
			agent := c.agent
			agent.Model = cmp.Or(c.request.Model, agent.Model)
			card, err := Status(ctx, c.Ledger, agent, c.session.Session)
			return Result{Text: card}, err
		})
}

// Status returns the card that says how a session stands.
func Status(ctx context.Context, l *ledger.Ledger, a config.Agent, s task.Session) (string, error) {
	now := l.Now()
	tasks, err := session.RecentTasks(ctx, l, s.Key, maxListed)
	tokens, tokensErr := session.TokensOn(ctx, l.Reader, a.ID, a.Day(now.Time()))
	return describe.SessionStatus(s, cmp.Or(s.Model, a.Model), tokens, tasks, now), cmp.Or(err, tokensErr)
}
