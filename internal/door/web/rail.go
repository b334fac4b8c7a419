package web

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

const (
	railFinished = 20
	// maxOpenRows is as many rows as the rail can have.
	maxOpenRows = 60
	// outputGap is the least time between two readings of the open rows' output.
	outputGap = 200 * time.Millisecond
)

// rail is an agent's background tasks.
type rail struct {
	agentID          string
	active, finished []task.Task
	activeTotal      int
	// outputs has the latest output of each row that is open.
	outputs map[task.ID]string
	// isOwn has the tasks that stem from the conversation beside the rail. The agent's others are marked.
	isOwn map[task.ID]bool
}

// railFeed draws the rail beside the conversation that has this key. Logs are read only for the rows that are open,
// whose ids the page lists in open.
func (u *UI) railFeed(agentID, key, open string) feed {
	openIDs := strings.Fields(open)
	openIDs = firstOf(openIDs, maxOpenRows)
	f := feed{topics: on(ledger.TopicEvents)}
	f.draw = func(ctx context.Context) (parts, error) {
		b, err := u.Service.Board(ctx, service.BoardQuery{Agent: agentID})
		r := rail{
			agentID:     agentID,
			active:      slices.Concat(b.Running.Tasks, b.Queued.Tasks),
			activeTotal: b.Running.Total + b.Queued.Total,
			finished:    firstOf(b.Finished.Tasks, railFinished),
			outputs:     map[task.ID]string{},
			isOwn:       map[task.ID]bool{},
		}
		for _, t := range slices.Concat(r.active, r.finished) {
			r.isOwn[t.ID] = u.stemsFrom(ctx, t, key)
			if hasOutput(t) && slices.Contains(openIDs, string(t.ID)) {
				r.outputs[t.ID] = u.latestOutput(ctx, t)
			}
		}
		return parts{
			"rail-tasks":  railTasks(r),
			"rail-count":  count(r.activeTotal),
			"float-count": count(r.activeTotal),
		}, err
	}
	if len(openIDs) > 0 {
		f.gap = outputGap
		f.watch = func(ctx context.Context, changed func()) {
			for _, id := range openIDs {
				go u.watchOutput(ctx, id, changed)
			}
		}
	}
	return f
}

// stemsFrom reports whether a conversation asked for a task, or for one above it.
func (u *UI) stemsFrom(ctx context.Context, t task.Task, key string) bool {
	// Imported tasks can be each other's parents.
	seen := map[task.ID]bool{}
	for t.RequesterSessionKey != key && t.ParentTaskID != "" && !seen[t.ID] {
		seen[t.ID] = true
		parent, err := u.Service.Task(ctx, string(t.ParentTaskID))
		if err != nil {
			return false // It has been pruned.
		}
		t = parent
	}
	return t.RequesterSessionKey == key
}

// hasOutput reports whether a task has a log that has, or may yet get, something in it.
func hasOutput(t task.Task) bool {
	neverAnswered := t.IsBuiltinAgent() && t.Status.Terminal() && t.Usage.Steps == 0
	return t.HasLog() && t.StartedAt != 0 && !neverAnswered
}

// latestOutput returns the end of a task's output, or why there is none to show.
func (u *UI) latestOutput(ctx context.Context, t task.Task) string {
	output, err := u.Service.LatestOutput(ctx, t)
	switch {
	case err != nil:
		return "The output cannot be read: " + plain.Fit(err.Error(), 300)
	case output != "":
		return output
	case t.Status.Active():
		return "No output yet."
	}
	return "No output."
}

// watchOutput calls changed whenever a task has written more, until ctx ends.
func (u *UI) watchOutput(ctx context.Context, id string, changed func()) {
	t, err := u.Service.Task(ctx, id)
	switch {
	case err != nil || !t.Status.Active() || !t.HasLog():
	case t.IsBuiltinAgent():
		u.Service.Watch(ctx, session.Topic(t.ChildSessionKey), changed)
		changed() // For what it wrote before the watch began.
	default:
		// What goes wrong here goes wrong in latestOutput too, which reports it.
		_ = u.Service.Logs(ctx, id, api.LogQuery{Follow: true, Tail: new(0)},
			func(api.LogChunk) error { changed(); return nil })
	}
}
