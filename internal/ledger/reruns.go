package ledger

import (
	"context"
	"errors"

	"github.com/errand-run/errand/task"
)

// MarkRerun notes that an ended task, with its steps if it stands for a flow, has been repeated.
func (tx *Tx) MarkRerun(ctx context.Context, id, as task.ID) error {
	t, err := tx.Load(ctx, id)
	if errors.Is(err, ErrNotFound) || err == nil && !t.Status.Terminal() {
		return nil // It was pruned meanwhile, or it may yet fail in a way that nobody has seen.
	}
	if err != nil {
		return err
	}
	parts, err := tx.parts(ctx, t.Task)
	if err != nil {
		return err
	}
	for _, repeated := range append(parts, t) {
		if repeated != t && repeated.Status == task.Succeeded {
			continue // A resumed flow reuses it.
		}
		repeated.RerunAs = as
		if err := tx.Save(ctx, repeated); err != nil {
			return err
		}
	}
	return nil
}

// LatestRerun follows a task's reruns to the last that is still kept. That is t itself if it has none.
func (r Reader) LatestRerun(ctx context.Context, t task.Task) (task.Task, error) {
	for t.RerunAs != "" {
		next, found, err := r.FindTask(ctx, t.RerunAs)
		if !found {
			return t, err
		}
		t = next
	}
	return t, nil
}
