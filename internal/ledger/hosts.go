package ledger

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// hostNews returns the events' messages for those of a sandbox's hosts that the task's history lacks.
func (r Reader) hostNews(ctx context.Context, id task.ID, reported []task.HostContact) ([]string, error) {
	if len(reported) == 0 {
		return nil, nil
	}
	stored, err := sqldb.All(ctx, r, sqldb.OneText[string],
		`SELECT message FROM task_events WHERE task_id = $1 AND kind = $2`, id, task.EventHost)
	var news []string
	for _, contact := range reported {
		message := sqldb.Clean(describe.HostContact(contact))
		if !slices.Contains(stored, message) && !slices.Contains(news, message) {
			news = append(news, message)
		}
	}
	return news, err
}

// recordHosts adds to a task's history the hosts that its sandbox has let through or refused.
func (tx *Tx) recordHosts(ctx context.Context, t task.Task, reported []task.HostContact) error {
	news, err := tx.hostNews(ctx, t.ID, reported)
	if err != nil {
		return err
	}
	for _, message := range news {
		if _, err := tx.AddEvent(ctx, t, task.EventHost, message); err != nil {
			return err
		}
	}
	return nil
}
