package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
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
	// A graph with more levels than this runs down the page.
	mostAcross = 5
)

func (u *UI) flowsPage(r *http.Request) (page, error) {
	q := api.FlowQuery{
		Status: task.FlowStatus(r.URL.Query().Get("status")),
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

func flowsURL(status task.FlowStatus, cursor string) string {
	return withQuery("/ui/flows", url.Values{"status": {string(status)}, "after": {cursor}})
}

func (u *UI) flowPage(r *http.Request) (page, error) {
	f, err := u.Service.Flow(r.Context(), r.PathValue("id"))
	draw := func(ctx context.Context) (parts, error) {
		f, err := u.Service.Flow(ctx, string(f.ID))
		return parts{"head": flowHead(f), "graph": flowGraph(graphOf(f)), "steps": flowTasks(f)}, err
	}
	return page{
		title: plain.Fit(f.Goal, 60), section: "Flows",
		layout: func(p parts) templ.Component { return flowLayout(f.ID, p) },
		feeds:  []feed{{draw: draw, topics: on(ledger.TopicEvents), every: flowEvery}},
	}, err
}

func whyFlow(f api.Flow) string {
	progress := comma(f.TaskSummary.ByStatus[task.Succeeded]) + " of " +
		plain.Count(f.TaskSummary.Total, "task", "tasks") + " succeeded"
	if f.CancelRequestedAt != 0 && !f.Finished() {
		progress = "being cancelled"
	}
	return plain.Fit(describe.Join(progress, cmp.Or(f.BlockedSummary, when(!f.Finished(), f.CurrentStep))), 160)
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

// graph is a flow's steps. Each is in the level after the last of those that it needs.
type graph struct {
	levels [][]node
	edges  []edge
}

type node struct {
	id, name string
	// state is a task's status, or one of a step's own words.
	state string
	needs []string
	task  *task.Task
}

// edge joins the ids of two nodes.
type edge struct{ from, to string }

func (n node) mark() string {
	marks := map[string]string{
		"reused":  "succeeded",
		"skipped": "cancelled",
		"pruned":  "cancelled",
		"pending": "queued",
	}
	return cmp.Or(marks[n.state], markOf(n.state))
}

func graphOf(f api.Flow) (g graph) {
	steps, names := f.Steps, map[string]string{}
	if steps == nil {
		// Nothing says what these tasks need, so each follows those that ended before it began.
		var before, together []string
		var until task.Time
		for _, t := range slices.Backward(f.Tasks[:min(len(f.Tasks), shownChildren)]) {
			if t.CreatedAt >= until {
				before, together = together, nil
			}
			steps = append(steps, task.Step{ID: string(t.ID), Needs: before, Task: &t})
			names[string(t.ID)], together = describe.Title(t, 60), append(together, string(t.ID))
			until = max(until, cmp.Or(t.EndedAt, task.TimeOf(time.Now())))
		}
	}
	level, ids := map[string]int{}, map[string]string{}
	for i, s := range steps {
		n := node{
			id:    "step-" + strconv.Itoa(i),
			name:  cmp.Or(names[s.ID], s.ID),
			state: describe.StepState(s),
			task:  s.Task,
		}
		for _, need := range s.Needs {
			level[s.ID] = max(level[s.ID], level[need]+1)
			n.needs, g.edges = append(n.needs, cmp.Or(names[need], need)), append(g.edges, edge{ids[need], n.id})
		}
		for len(g.levels) <= level[s.ID] {
			g.levels = append(g.levels, nil)
		}
		ids[s.ID], g.levels[level[s.ID]] = n.id, append(g.levels[level[s.ID]], n)
	}
	return g
}

// inOrder returns a flow's tasks as its steps have them, or else oldest first.
func inOrder(f api.Flow) (tasks []task.Task) {
	for _, s := range f.Steps {
		if s.Task != nil {
			tasks = append(tasks, *s.Task)
		}
	}
	if f.Steps == nil {
		tasks = slices.Clone(f.Tasks[:min(len(f.Tasks), shownChildren)])
		slices.Reverse(tasks)
	}
	return tasks
}

func (u *UI) addFlowActions() {
	u.addAction("/ui/flows/{id}/cancel", func(ctx context.Context, id string, _ url.Values) (outcome, error) {
		_, err := u.Service.CancelFlow(ctx, id)
		return outcome{Message: "Cancelling the flow"}, err
	})
	u.addAction("/ui/flows/{id}/resume", func(ctx context.Context, id string, _ url.Values) (outcome, error) {
		f, err := u.Service.FollowUpFlow(ctx, id, api.RunFlow{Common: api.Common{TaskID: actionID(ctx)}})
		return outcome{Open: flowURL(f.ID)}, err
	})
}
