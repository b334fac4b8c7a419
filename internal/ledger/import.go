package ledger

import (
	"context"

	"github.com/errand-run/errand/task"
)

// ImportedTask is a task from another program's ledger.
type ImportedTask struct {
	Task task.Task
	// StoredCreatedAt is its creation time before repairs, which breaks ties in
	// the list's order.
	StoredCreatedAt task.Time
	LastNotifiedAt  task.Time
	// Notes become its history: where it came from, and the original of each
	// value that was repaired or has no place here.
	Notes []string
}

// ImportTasks stores tasks in one transaction, exactly as given, and returns
// those that were new. They join no queue and send no notice.
func (l *Ledger) ImportTasks(ctx context.Context, tasks []ImportedTask) ([]ImportedTask, error) {
	return ImportNew(ctx, l, "task", tasks, func(t ImportedTask) string { return string(t.Task.ID) },
		func(ctx context.Context, tx *Tx, in ImportedTask) error {
			t := in.Task
			t.Runner = task.RunnerImported
			if err := tx.insertTask(ctx, t, int64(in.StoredCreatedAt)); err != nil {
				return err
			}
			for _, note := range in.Notes {
				if _, err := tx.AddEvent(ctx, t, task.EventImported, note); err != nil {
					return err
				}
			}
			return tx.insertOrigin(ctx, t, in.LastNotifiedAt, DeliveryRoute{})
		})
}

// ImportNew stores those records that were never imported and whose ids are free.
// Their table is KIND_runs, and its key is KIND_id.
func ImportNew[T any](ctx context.Context, l *Ledger, kind string, records []T, id func(T) string, store func(
	context.Context, *Tx, T,
) error) ([]T, error) {
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) ([]T, error) {
		var added []T
		for _, record := range records {
			key := id(record)
			taken, err := tx.Number(ctx, `SELECT COUNT(*) FROM `+kind+`_runs WHERE `+kind+`_id = $1`, key)
			if err != nil {
				return nil, err
			}
			if taken > 0 {
				continue
			}
			fresh, err := tx.Exec(ctx, `INSERT INTO imports (kind, id) VALUES ($1, $2) ON CONFLICT DO NOTHING`, kind,
				key)
			if err == nil && fresh > 0 {
				added, err = append(added, record), store(ctx, tx, record)
			}
			if err != nil {
				return nil, err
			}
		}
		return added, nil
	})
}
