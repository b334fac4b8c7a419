package web

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/task"
)

// board is the lists of the Tasks page, with the query that chose them.
type board struct {
	service.Board
	query service.BoardQuery
}

func (u *UI) tasksPage(r *http.Request) (page, error) {
	form := r.URL.Query()
	q := service.BoardQuery{
		Status: task.Status(form.Get("status")), Runtime: task.Runtime(form.Get("runtime")),
		Agent: form.Get("agent"), Search: form.Get("q"), Batch: form.Get("batch"), Cursor: form.Get("after"),
	}
	agents, err := u.Service.AgentNames(r.Context())
	if q.Agent != "" && !slices.Contains(agents, q.Agent) {
		agents = append(agents, q.Agent)
	}
	lists := func(ctx context.Context) (parts, error) {
		found, err := u.Service.Board(ctx, q)
		return board{found, q}.parts(), err
	}
	// The page stays live, so that the search can be mended where it was typed.
	_, refused := service.CheckSearch(strings.TrimSpace(q.Search))
	if refused != nil {
		lists = func(context.Context) (parts, error) {
			none := templ.NopComponent
			return parts{"needs": none, "failed": none, "running": none, "finished": searchRefused(refused)}, nil
		}
	}
	feeds := []feed{{draw: lists, topics: on(ledger.TopicEvents)}}
	if q.Batch == "" {
		feeds = append(feeds, feed{draw: u.drawChart, topics: on(ledger.TopicEvents), gap: 250 * time.Millisecond})
	}
	return page{
		title: "Tasks", section: "Tasks",
		layout: func(p parts) templ.Component { return tasksLayout(q, agents, p) },
		feeds:  feeds,
	}, err
}

func (b board) parts() parts {
	drawn := parts{
		"needs": needsList(b), "failed": failedList(b), "running": activeLists(b), "finished": finishedList(b),
	}
	if b.query.Batch != "" {
		drawn["batch"] = batchHead(b.Batch)
	}
	return drawn
}

// link returns the page's address with another status and cursor.
func (b board) link(status task.Status, cursor string) string {
	q := b.query
	return withQuery(tasksPath, url.Values{
		"status":  {string(status)},
		"runtime": {string(q.Runtime)},
		"agent":   {q.Agent},
		"q":       {q.Search},
		"batch":   {q.Batch},
		"after":   {cursor},
	})
}

func (b board) empty() bool {
	return len(b.Asking.Tasks)+len(b.Undelivered.Tasks)+len(b.Running.Tasks)+len(b.Queued.Tasks)+
		len(b.Failed.Tasks)+len(b.Finished.Tasks)+b.Running.Batched+b.Queued.Batched == 0
}

func (b board) filtered() bool { return b.query != service.BoardQuery{} }

// nextCursor is that of the one list that the query pages.
func (b board) nextCursor() string {
	for status, list := range map[task.Status]service.List{
		service.FilterAsking: b.Asking, service.FilterUndelivered: b.Undelivered, task.Running: b.Running,
		task.Queued: b.Queued,
	} {
		if b.query.Status == status {
			return list.NextCursor
		}
	}
	return b.Finished.NextCursor
}

// isOpenFailure reports whether errand status still counts the task, or a batch's tasks, as an issue.
func isOpenFailure(t task.Task) bool {
	return t.Status.Failure() && !t.WasDealtWith()
}
