package web

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

const (
	// maxSelected is many pages of rows, as a selection keeps those that have left the page.
	maxSelected = 1000
	// namedInToast is how many tasks of one kind a toast names.
	namedInToast = 3
)

func groupID(name string) string { return "g-" + strings.ToLower(strings.Fields(name)[0]) }

// actOnSelected cancels or reruns the tasks with the ids in a form, and never those of a filter.
func (u *UI) actOnSelected(ctx context.Context, _ string, form url.Values) (outcome, error) {
	ids := strings.Fields(form.Get("ids"))
	act, isKnown := map[string]func(context.Context, []task.Task, *selectionReport) error{
		"cancel": u.cancelSelected, "rerun": u.rerunSelected,
	}[form.Get("do")]
	if !isKnown || len(ids) == 0 || len(ids) > maxSelected {
		return outcome{}, invalid(fmt.Sprintf("select from 1 to %d tasks, and then cancel or rerun them", maxSelected))
	}
	var report selectionReport
	var tasks []task.Task
	for _, id := range ids {
		t, err := u.Service.ExactTask(ctx, task.ID(id))
		switch {
		case api.HasCode(err, api.CodeNotFound):
			report.leave(task.Task{ID: task.ID(id)}, "no longer kept")
		case err != nil:
			return outcome{}, err
		default:
			tasks = append(tasks, t)
		}
	}
	err := act(ctx, tasks, &report)
	return outcome{Message: report.String()}, err
}

func (u *UI) cancelSelected(ctx context.Context, tasks []task.Task, report *selectionReport) error {
	report.verb, report.nothing = "Cancelling", "Nothing was cancelled."
	tasks = report.leaveIf(tasks, "already ended", func(t task.Task) bool { return t.Status.Terminal() })
	tasks = report.leaveIf(tasks, "cleaning up after a cancel", canStopCleanup)
	if len(tasks) == 0 {
		return nil
	}
	all, err := u.Service.CancelMany(ctx, api.CancelMany{IDs: lookupsOf(tasks), RequestID: string(actionID(ctx))})
	for i, result := range all.Results {
		report.add(tasks[i], result.Error)
	}
	return err
}

func (u *UI) rerunSelected(ctx context.Context, tasks []task.Task, report *selectionReport) error {
	report.verb, report.nothing = "Running again", "Nothing was rerun."
	tasks = report.leaveIf(tasks, "not ended yet", func(t task.Task) bool { return t.Status.Active() })
	tasks = report.leaveIf(tasks, "open a batch to rerun its tasks", task.Task.LeadsBatch)
	if len(tasks) == 0 {
		return nil
	}
	all, err := u.Service.RerunMany(ctx, api.RerunMany{
		Selection: api.Selection{IDs: lookupsOf(tasks)}, RequestID: string(actionID(ctx)),
	})
	for i, result := range all.Results {
		report.add(tasks[i], result.Error)
	}
	return err
}

func lookupsOf(tasks []task.Task) (ids []string) {
	for _, t := range tasks {
		ids = append(ids, string(t.ID))
	}
	return ids
}

// selectionReport says what an action did to the selected tasks, and which it left alone.
type selectionReport struct {
	verb, nothing string
	done          []task.Task
	left          []leftAlone
}

// leftAlone is the tasks that were not changed for one reason.
type leftAlone struct {
	why   string
	tasks []task.Task
}

func (r *selectionReport) add(t task.Task, refused *api.Error) {
	if refused == nil {
		r.done = append(r.done, t)
		return
	}
	cause, _, _ := strings.Cut(refused.Message, ";") // What follows is advice for a terminal.
	r.leave(t, strings.Replace(cause, "task "+t.ID.Short(), "it", 1))
}

func (r *selectionReport) leave(t task.Task, why string) {
	i := slices.IndexFunc(r.left, func(l leftAlone) bool { return l.why == why })
	if i < 0 {
		i = len(r.left)
		r.left = append(r.left, leftAlone{why: why})
	}
	r.left[i].tasks = append(r.left[i].tasks, t)
}

// leaveIf notes the tasks that a reason applies to, and returns the others.
func (r *selectionReport) leaveIf(tasks []task.Task, why string, applies func(task.Task) bool) (others []task.Task) {
	for _, t := range tasks {
		if applies(t) {
			r.leave(t, why)
		} else {
			others = append(others, t)
		}
	}
	return others
}

func (r *selectionReport) String() string {
	text := r.nothing
	if len(r.done) > 0 {
		text = r.verb + " " + counted(len(r.done), "task", "tasks") + ": " + namesOf(r.done) + "."
	}
	var reasons []string
	left := 0
	for _, l := range r.left {
		left += len(l.tasks)
		reasons = append(reasons, namesOf(l.tasks)+" ("+l.why+")")
	}
	if len(reasons) > namedInToast {
		reasons = append(reasons[:namedInToast], "and others")
	}
	if left > 0 {
		text += " Left " + comma(left) + " alone: " + strings.Join(reasons, "; ") + "."
	}
	return text
}

func namesOf(tasks []task.Task) string {
	var names []string
	for _, t := range firstOf(tasks, namedInToast) {
		names = append(names, quoted(titleOf(t, 40)))
	}
	return strings.Join(names, ", ") + when(len(tasks) > namedInToast, " and "+comma(len(tasks)-namedInToast)+" more")
}
