package ledger

import (
	"context"

	"github.com/errand-run/errand/task"
)

// charge adds a move's usage to a task, which the caller saves, and to those above it.
func (tx *tx) charge(ctx context.Context, t task.Task, m Move) (task.Task, error) {
	if m.Usage == (task.Usage{}) {
		return t, nil
	}
	t.Usage, t.TreeUsage = t.Usage.Plus(m.Usage), t.TreeUsage.Plus(m.Usage)
	line, err := tx.Lineage(ctx, t)
	for _, above := range line[1:] {
		above.TreeUsage = above.TreeUsage.Plus(m.Usage)
		if _, err := tx.save(ctx, above); err != nil {
			return t, err
		}
	}
	return t, err
}

func (tx *tx) countDay(ctx context.Context, agentID, day string, tokens int64) error {
	if tokens == 0 {
		return nil
	}
	return tx.send(ctx, `INSERT INTO agent_usage (agent_id, day, tokens) VALUES ($1, $2, $3)
		ON CONFLICT (agent_id) DO UPDATE
		SET tokens = excluded.tokens + CASE WHEN agent_usage.day = excluded.day THEN agent_usage.tokens
		ELSE 0 END, day = excluded.day`,
		agentID, day, tokens)
}

// TokensOn returns what an agent has used on a day, in all of its sessions.
func (r reader) TokensOn(ctx context.Context, agentID, day string) (int64, error) {
	return r.number(ctx, `SELECT tokens FROM agent_usage WHERE agent_id = $1 AND day = $2`, agentID, day)
}

// Ticket returns what SaveTicket stored for a task.
func (r reader) Ticket(ctx context.Context, id task.ID) (string, error) {
	ticket, _, err := first(ctx, r.statements, oneText[string], `SELECT ticket FROM task_runs WHERE task_id = $1`, id)
	return ticket, err
}

// SaveTicket stores how far a task has come with a provider that charges for it.
func (l *Ledger) SaveTicket(ctx context.Context, id task.ID, ticket string) error {
	return l.write(ctx, func(ctx context.Context, tx *tx) error {
		return tx.send(ctx, `UPDATE task_runs SET ticket = $1 WHERE task_id = $2`, ticket, id)
	})
}
