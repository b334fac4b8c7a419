package ledger

import (
	"context"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// AddUsage adds a model's usage to a task, which the caller saves, and to the totals of the tasks
// above it.
func (tx *Tx) AddUsage(ctx context.Context, t *TxTask, used task.Usage) error {
	if used == (task.Usage{}) {
		return nil
	}
	t.Usage, t.TreeUsage = t.Usage.Plus(used), t.TreeUsage.Plus(used)
	line, err := tx.Lineage(ctx, t.Task)
	if err != nil {
		return err
	}
	for _, ancestor := range line[1:] {
		above, err := tx.Load(ctx, ancestor.ID)
		if err != nil {
			return err
		}
		above.TreeUsage = above.TreeUsage.Plus(used)
		if err := tx.Save(ctx, above); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) countDay(ctx context.Context, agentID, day string, tokens int64) error {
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
func (r Reader) TokensOn(ctx context.Context, agentID, day string) (int64, error) {
	return r.Number(ctx, `SELECT tokens FROM agent_usage WHERE agent_id = $1 AND day = $2`, agentID, day)
}

// Ticket returns what SaveTicket stored for a task.
func (r Reader) Ticket(ctx context.Context, id task.ID) (string, error) {
	ticket, _, err := sqldb.First(ctx, r, sqldb.OneText[string], `SELECT ticket FROM task_runs WHERE task_id = $1`, id)
	return ticket, err
}

// SaveTicket stores how far a task has come with a provider that charges for it.
func (l *Ledger) SaveTicket(ctx context.Context, id task.ID, ticket string) error {
	return l.Write(ctx, func(ctx context.Context, tx *Tx) error {
		return tx.Send(ctx, `UPDATE task_runs SET ticket = $1 WHERE task_id = $2`, ticket, id)
	})
}
