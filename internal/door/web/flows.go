package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

const (
	shownFlows = 30
	// flowEvery is how often a flow is redrawn, since a controller's own changes to it make no event.
	flowEvery = 2 * time.Second
	// shownRequests and shownOutputs are for one flow and one step.
	shownRequests, shownOutputs = 10, 10
)

func (u *UI) flowsPage(r *http.Request) (page, error) {
	q := api.FlowQuery{
		Status: task.FlowStatus(r.URL.Query().Get("status")),
		// Each task of an agent has a mirrored flow, and those would crowd out the rest.
		Mode:   cmp.Or(task.SyncMode(r.URL.Query().Get("mode")), task.Managed),
		Cursor: r.URL.Query().Get("after"),
		Limit:  shownFlows,
	}
	draw := func(ctx context.Context) (parts, error) {
		found, err := u.Service.Flows(ctx, q)
		return parts{"flows": flowList(q, found)}, err
	}
	return page{
		title: "Flows", section: "Flows",
		layout: func(p parts) templ.Component { return flowsLayout(q, p) },
		feeds:  []feed{{draw: draw, topics: on(ledger.TopicEvents), every: flowEvery}},
	}, nil
}

func flowsURL(q api.FlowQuery, cursor string) string {
	mode := when(q.Mode != task.Managed, string(q.Mode))
	return withQuery("/ui/flows", url.Values{"status": {string(q.Status)}, "mode": {mode}, "after": {cursor}})
}

func (u *UI) flowPage(r *http.Request) (page, error) {
	f, err := u.Service.Flow(r.Context(), r.PathValue("id"))
	draw := func(ctx context.Context) (parts, error) {
		requests, requestsErr := u.Service.FlowRequests(ctx, f.ID)
		f, err := u.Service.Flow(ctx, string(f.ID))
		drawn := parts{"head": flowHead(f), "requests": flowRequests(requests), "steps": flowTasks(f)}
		if f.Steps != nil {
			drawn["graph"], drawn["steps"] = flowGraph(graphOf(f.Steps)), flowSteps(f)
		}
		return drawn, cmp.Or(err, requestsErr)
	}
	return page{
		title: plain.Fit(f.Goal, 60), section: "Flows",
		layout: func(p parts) templ.Component { return flowLayout(f, p) },
		feeds:  []feed{{draw: draw, topics: on(ledger.TopicEvents), every: flowEvery}},
	}, err
}

func flowTitle(f api.Flow, columns int) string {
	return cmp.Or(plain.Fit(f.Goal, columns), f.ID.Short())
}

func whyFlow(f api.Flow) string {
	progress := comma(f.TaskSummary.ByStatus[task.Succeeded]) + " of " +
		plain.Count(f.TaskSummary.Total, "task", "tasks") + " succeeded"
	if f.CancelRequestedAt != 0 && !f.Finished() {
		progress = "being cancelled"
	}
	if f.BlockedSummary == "" && f.CurrentStep != "" && !f.Finished() {
		progress += ", now at " + f.CurrentStep
	}
	return plain.Fit(describe.Join(progress, f.BlockedSummary), 160)
}

func kindOfFlow(f api.Flow) string {
	switch {
	case f.Mode == task.Mirrored:
		return "one task"
	case f.ControllerID == task.FileController:
		return "flow file"
	}
	return plain.Fit(f.ControllerID, 40)
}

// latestTasks returns the last of a flow's tasks, oldest first.
func latestTasks(f api.Flow) []task.Task {
	tasks := slices.Clone(firstOf(f.Tasks, shownChildren))
	slices.Reverse(tasks)
	return tasks
}

// markOfStep names the mark of a step's state.
func markOfStep(s task.Step) string {
	state := describe.StepState(s)
	marks := map[string]string{
		"reused":  "succeeded",
		"skipped": "cancelled",
		"pruned":  "cancelled",
		"pending": "queued",
	}
	return cmp.Or(marks[state], markOf(state))
}

// needsOfStep says in words what the graph's edges say.
func needsOfStep(s task.Step) string {
	if len(s.Needs) == 0 {
		return "Needs no other step"
	}
	conditions := map[task.When]string{
		task.WhenFailure: ", and runs after a failure",
		task.WhenAlways:  ", and runs after any outcome",
		task.WhenFinally: ", and runs even after a cancel",
	}
	return "Needs " + strings.Join(s.Needs, ", ") + conditions[s.When]
}

// whyStep leaves out what the page says elsewhere: which steps one waits for, and its open request.
func whyStep(s task.Step) string {
	if s.Task == nil || s.Task.ApprovalID != "" || describe.StepState(s) == "pending" && len(s.Needs) > 0 {
		return ""
	}
	return describe.StepWhy(s, 200)
}

func whoAsks(t task.Task) string {
	if t.IsStep() {
		return "Step " + titleOf(t, 70)
	}
	return quoted(titleOf(t, 70))
}

func (u *UI) addFlowActions() {
	u.addAction("/ui/flows/{id}/cancel", func(ctx context.Context, id string, _ url.Values) (outcome, error) {
		f, err := u.Service.Flow(ctx, id)
		// A second cancel would stop the clean-up too, which nobody who sees this button has asked for.
		if err == nil && f.CancelRequestedAt == 0 {
			f, err = u.Service.CancelFlow(ctx, id)
		} else if err == nil {
			err = refusal(http.StatusConflict, "flow "+f.ID.Short()+" was cancelled already")
		}
		return outcome{Message: "Cancelling the flow “" + flowTitle(f, 60) + "”"}, err
	})
	u.addAction("/ui/flows/{id}/resume", func(ctx context.Context, id string, _ url.Values) (outcome, error) {
		f, err := u.Service.FollowUpFlow(ctx, id, api.RunFlow{Common: api.Common{TaskID: actionID(ctx)}})
		return outcome{Message: "Resumed “" + flowTitle(f, 60) + "” as " + f.ID.Short(), Open: flowURL(f.ID)}, err
	})
}
