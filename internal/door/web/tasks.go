package web

import (
	"context"
	"net/http"
	"net/url"
	"slices"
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
		Agent: form.Get("agent"), Search: form.Get("q"), Cursor: form.Get("after"),
	}
	agents, err := u.Service.AgentNames(r.Context())
	if q.Agent != "" && !slices.Contains(agents, q.Agent) {
		agents = append(agents, q.Agent)
	}
	lists := func(ctx context.Context) (parts, error) {
		found, err := u.Service.Board(ctx, q)
		b := board{found, q}
		return parts{"needs": needsList(b), "running": runningList(b), "finished": finishedList(b)}, err
	}
	return page{
		title: "Tasks", section: "Tasks",
		layout: func(p parts) templ.Component { return tasksLayout(q, agents, p) },
		feeds: []feed{
			{draw: lists, topics: on(ledger.TopicEvents)},
			{draw: u.drawChart, topics: on(ledger.TopicEvents), gap: 250 * time.Millisecond},
		},
	}, err
}

// link returns the page's address with another status and cursor.
func (b board) link(status task.Status, cursor string) string {
	q := b.query
	return withQuery(tasksPath, url.Values{
		"status":  {string(status)},
		"runtime": {string(q.Runtime)},
		"agent":   {q.Agent},
		"q":       {q.Search},
		"after":   {cursor},
	})
}

func (b board) empty() bool {
	return len(b.Asking.Tasks)+len(b.Undelivered.Tasks)+len(b.Running.Tasks)+len(b.Queued.Tasks)+
		len(b.Finished.Tasks) == 0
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
