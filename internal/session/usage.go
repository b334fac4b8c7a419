package session

import (
	"context"

	"github.com/errand-run/errand/internal/ledger"
)

func addDailyTokens(ctx context.Context, tx *ledger.Tx, agentID, day string, tokens int64) error {
	if tokens == 0 {
		return nil
	}
	return tx.Send(ctx, `INSERT INTO agent_usage (agent_id, day, tokens) VALUES ($1, $2, $3)
		ON CONFLICT (agent_id) DO UPDATE
		SET tokens = excluded.tokens + CASE WHEN agent_usage.day = excluded.day THEN agent_usage.tokens
		ELSE 0 END, day = excluded.day`,
		agentID, day, tokens)
}

// TokensOn returns what an agent has used on a day, in all of its sessions.
func TokensOn(ctx context.Context, r ledger.Reader, agentID, day string) (int64, error) {
	return r.Number(ctx, `SELECT tokens FROM agent_usage WHERE agent_id = $1 AND day = $2`, agentID, day)
}
