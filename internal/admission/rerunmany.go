package admission

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

// Reruns drafts the reruns of several tasks, which are then stored in one change.
type Reruns struct {
	admitter *Admitter
	parent   task.ID
	changes  api.Rerun
	// Drafts are in the order in which they must be stored.
	Drafts []*Draft
	newIDs map[task.ID]task.ID
}

// NewReruns returns Reruns that each get the same changes.
func (a *Admitter) NewReruns(parent task.ID, changes api.Rerun) *Reruns {
	return &Reruns{admitter: a, parent: parent, changes: changes, newIDs: map[task.ID]task.ID{}}
}

// Add drafts the rerun of a task, unless it has one already. If the task was to follow one that was
// added before, its rerun follows that one's.
func (r *Reruns) Add(ctx context.Context, t task.Task) error {
	if r.newIDs[t.ID] != "" {
		return nil
	}
	d, err := r.admitter.draftRerun(ctx, r.parent, t, r.changes, r.newIDs)
	if err != nil {
		return err
	}
	r.Drafts, r.newIDs[t.ID] = append(r.Drafts, d), d.Task.ID
	return nil
}

// NewID returns the id that the rerun of a task will have, or "" if none was drafted.
func (r *Reruns) NewID(earlier task.ID) task.ID { return r.newIDs[earlier] }

// SaveFiles is Admitter.SaveFiles for every draft.
func (r *Reruns) SaveFiles(ctx context.Context) error {
	var saves errgroup.Group
	saves.SetLimit(parallelSaves)
	for _, d := range r.Drafts {
		saves.Go(func() error { return r.admitter.SaveFiles(ctx, d) })
	}
	return saves.Wait()
}
