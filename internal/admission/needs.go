package admission

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/flow/flowfile"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// maxAfter is how many tasks one can follow.
const maxAfter = 100

// setNeeds makes a draft wait for other tasks, and tells its process where their results will be.
func (a *Admitter) setNeeds(ctx context.Context, d *Draft, spec Spec) error {
	lookups := slices.Concat(spec.After, spec.AfterAny)
	if len(lookups) > maxAfter {
		return input.Invalid("a task can follow at most %d others; use a flow file for more", maxAfter)
	}
	d.Needs = slices.Clone(spec.Needs)
	for i, lookup := range lookups {
		needed, err := a.FindTask(ctx, lookup)
		if err != nil {
			return err
		}
		if !needed.Status.Known() {
			return input.Invalid("task %s is damaged, and will never end", needed.ID.Short())
		}
		needed.ID = cmp.Or(spec.together[needed.ID], needed.ID)
		anyEnd := i >= len(spec.After)
		d.Needs = append(d.Needs, ledger.Need{Name: strconv.Itoa(i + 1), ID: needed.ID, AnyEnd: anyEnd})
		if anyEnd {
			d.Notes.AfterAny = append(d.Notes.AfterAny, needed.ID)
		} else {
			d.Notes.After = append(d.Notes.After, needed.ID)
		}
	}
	if !d.Task.IsProcess() || len(d.Needs) == 0 && !d.Task.IsStep() {
		return nil
	}
	// The caller may itself be a step, whose results must not be taken for this task's.
	d.env = slices.DeleteFunc(slices.Clone(d.env), func(entry string) bool {
		return strings.HasPrefix(entry, flowfile.ResultPrefix)
	})
	for _, need := range d.Needs {
		d.env = proc.Setenv(d.env, flowfile.ResultVariable(need.Name), a.Files.ResultFile(d.Task.ID, need.Name))
	}
	return nil
}

// FindTask returns the task that a lookup names: an id, a unique prefix of one, a run id or a session key.
func (a *Admitter) FindTask(ctx context.Context, lookup string) (task.Task, error) {
	if err := input.CheckSize("the id", len(lookup), input.MaxLabel); err != nil {
		return task.Task{}, err
	}
	t, err := a.Ledger.Lookup(ctx, lookup)
	if errors.Is(err, ledger.ErrNotFound) {
		return t, input.NotFound("errand tasks list", "%v", err)
	}
	return t, err
}
