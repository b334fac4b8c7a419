package web

import (
	"context"
	"crypto/rand"
	"net/http"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/task"
)

const (
	// actionHeader has the id that a page gives to an action, and sends again when it repeats that.
	actionHeader = "X-Errand-Action"
	// keptOutcomes is far more than people can cause while one of them still repeats an action.
	keptOutcomes = 1000
)

// doneActions answers a repeated action with its first outcome. It lives in memory, so an action that starts work
// also gives actionID to that work, and the ledger then knows the repeat after a restart or on another node.
type doneActions struct {
	underWay singleflight.Group

	mu          sync.Mutex
	outcomes    map[task.ID]outcome
	oldestFirst []task.ID
}

type actionIDKey struct{}

// actionID is a UUID that is the same for an action and for each repeat of it.
func actionID(ctx context.Context) task.ID {
	id, _ := ctx.Value(actionIDKey{}).(task.ID)
	return id
}

// once does the action of a request, unless it is done or under way. One that was refused can be tried again.
func (d *doneActions) once(r *http.Request, do func(context.Context) (outcome, error)) (outcome, error) {
	given := r.Header.Get(actionHeader)
	if given == "" {
		given = rand.Text()
	}
	id := input.DerivedID(r.URL.RequestURI() + "#" + given)
	shared, err, _ := d.underWay.Do(string(id), func() (any, error) {
		result, isDone := d.recall(id)
		if isDone {
			return result, nil
		}
		result, err := do(context.WithValue(r.Context(), actionIDKey{}, id))
		if err == nil {
			d.keep(id, result)
		}
		return result, err
	})
	result, _ := shared.(outcome)
	return result, err
}

func (d *doneActions) recall(id task.ID) (outcome, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	result, isDone := d.outcomes[id]
	return result, isDone
}

func (d *doneActions) keep(id task.ID, result outcome) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.outcomes == nil {
		d.outcomes = map[task.ID]outcome{}
	}
	d.outcomes[id] = result
	d.oldestFirst = append(d.oldestFirst, id)
	if len(d.oldestFirst) > keptOutcomes {
		delete(d.outcomes, d.oldestFirst[0])
		d.oldestFirst = d.oldestFirst[1:]
	}
}
