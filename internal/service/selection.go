package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// This file finds the tasks that a list, or a call about many tasks, is for.

// filterOf checks a query's filters.
func (s *Service) filterOf(ctx context.Context, q api.TaskQuery) (ledger.Filter, error) {
	runtime, runtimeErr := input.ChooseIfSet("the runtime", q.Runtime, task.Runtimes()...)
	status, statusErr := input.ChooseIfSet("the status", q.Status, append(task.Statuses(), api.StatusBlocked)...)
	queue, queueErr := filterText("the queue", q.Queue, input.MaxName)
	label, labelErr := filterText("the label", q.Label, input.MaxLabel)
	search, searchErr := CheckSearch(q.Search)
	batch, batchErr := s.findBatch(ctx, q.Batch)
	filter := ledger.Filter{
		Runtime: runtime, Status: status, Batch: batch, Queue: strings.ToLower(queue), Label: label, Search: search,
		Since: q.Since, Until: q.Until,
	}
	if status == api.StatusBlocked {
		filter.Status, filter.Blocked = "", true
	}
	return filter, cmp.Or(runtimeErr, statusErr, queueErr, labelErr, searchErr, batchErr, checkPeriod(q))
}

// filterText refuses a blank value. Taken for no filter, it would select more than was meant.
func filterText(what, given string, limit int) (string, error) {
	if err := input.CheckSize(what, len(given), limit); err != nil {
		return "", err
	}
	text := strings.TrimSpace(plain.Line(given))
	if text == "" && given != "" {
		return "", input.Invalid("%s is blank; give a value, or leave it out", what)
	}
	return text, nil
}

// CheckSearch returns a search as plain text, with its lines. Like filterText, it refuses a blank one.
func CheckSearch(given string) (string, error) {
	if len(given) > input.MaxSearch {
		return "", input.Invalid("the search is over the limit of %d KiB; shorten it to the lines that matter",
			input.MaxSearch>>10)
	}
	_, err := filterText("the search", given, input.MaxSearch)
	return plain.Text(given), err
}

func checkPeriod(q api.TaskQuery) error {
	const layout = "2006-01-02 15:04:05 MST"
	switch {
	case q.Since < 0 || q.Until < 0:
		return input.Invalid("since and until must be times in milliseconds since 1970")
	case q.Until != 0 && q.Since > q.Until:
		return input.Invalid("since (%s) is later than until (%s), so no task could match",
			q.Since.Time().Format(layout), q.Until.Time().Format(layout))
	}
	return nil
}

// selection is an api.Selection that has been checked.
type selection struct {
	lookups []string
	filter  ledger.Filter
	// newest is how many of the filter's tasks are wanted, or zero for all. More than most are refused.
	newest, most int
}

func (sel selection) byFilter() bool { return len(sel.lookups) == 0 }

func (s *Service) checkSelection(ctx context.Context, in api.Selection, most int) (selection, error) {
	sel := selection{lookups: in.IDs, newest: in.Filter.Limit, most: most}
	switch {
	case len(in.IDs) > 0 && in.Filter != (api.TaskQuery{}):
		return sel, input.Invalid("give either ids or a filter, not both")
	case len(in.IDs) == 0 && !in.Filter.Filters():
		return sel, input.Invalid("give the ids of the tasks, or a filter; with neither, nothing is done")
	case len(in.IDs) > most:
		return sel, input.Invalid("one request takes at most %d ids, not %d", most, len(in.IDs))
	case sel.newest < 0 || sel.newest > most:
		return sel, input.Invalid("the limit must be from 1 to %d", most)
	}
	var err error
	sel.filter, err = s.filterOf(ctx, in.Filter)
	return sel, err
}

// selected is one task of a selection, or the reason why a lookup names none.
type selected struct {
	task.Task
	refusal *api.Error
}

// find returns an entry for each lookup, or the tasks of the filter with the oldest first.
func (sel selection) find(ctx context.Context, r ledger.Reader) ([]selected, error) {
	if sel.byFilter() {
		return sel.findByFilter(ctx, r)
	}
	all := make([]selected, len(sel.lookups))
	for i, lookup := range sel.lookups {
		t, err := lookUp(ctx, r, lookup)
		all[i] = selected{t, refusalIn(err)}
		if err != nil && all[i].refusal == nil {
			return nil, err
		}
	}
	return all, nil
}

func (sel selection) findByFilter(ctx context.Context, r ledger.Reader) ([]selected, error) {
	tasks, _, err := r.Page(ctx, sel.filter, ledger.Cursor{}, cmp.Or(sel.newest, sel.most+1))
	if len(tasks) > sel.most {
		return nil, input.Invalid("more than %d tasks match, which is the limit of one request, so nothing was done; "+
			"narrow the filter, or take the newest with --limit %[1]d", sel.most)
	}
	all := make([]selected, 0, len(tasks))
	for _, t := range slices.Backward(tasks) {
		all = append(all, selected{Task: t})
	}
	return all, err
}

// idsOf returns the ids of the tasks that were found.
func idsOf(all []selected) (ids []task.ID) {
	for _, t := range all {
		if t.refusal == nil {
			ids = append(ids, t.ID)
		}
	}
	return ids
}

// outcome is what a change of many tasks did to one. It is stored, to answer a repeat of the request.
type outcome struct {
	ID task.ID `json:"id,omitempty"`
	// Others are the tasks that were cancelled or removed with it, or the one that repeats it.
	Others  []task.ID  `json:"others,omitempty"`
	Refusal *api.Error `json:"refusal,omitempty"`
}

// requestKey identifies a change of many tasks.
func requestKey(id, verb string, in api.Selection) (ledger.RequestKey, error) {
	if id == "" {
		return ledger.RequestKey{}, nil
	}
	id, err := input.IDOrNew("requestId", id)
	selection, _ := json.Marshal(in) // It is all text and numbers.
	return ledger.RequestKey{ID: id, Digest: fmt.Sprintf("%s %x", verb, sha256.Sum256(selection))}, err
}

// refusalIn returns err as the caller is told it, or nil if it is a failure of errand's own.
func refusalIn(err error) *api.Error {
	refusal, ok := errors.AsType[*api.Error](explain(err))
	if !ok || refusal.Status >= http.StatusInternalServerError {
		return nil
	}
	return refusal
}

// taskCache has the tasks as a change left them. It stays empty for a repeat of the request.
type taskCache map[task.ID]task.Task

// get reads from the ledger those tasks that it lacks. One that has been deleted since has only its id.
func (c taskCache) get(ctx context.Context, r ledger.Reader, ids ...task.ID) ([]task.Task, error) {
	tasks := make([]task.Task, len(ids))
	for i, id := range ids {
		t, cached := c[id]
		if !cached {
			var err error
			if t, _, err = r.FindTask(ctx, id); err != nil {
				return nil, err
			}
		}
		t.ID = id
		tasks[i] = t
	}
	return tasks, nil
}
