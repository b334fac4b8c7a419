package web

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/task"
)

const queuesPath = "/ui/queues"

func (u *UI) queuesPage(r *http.Request) (page, error) {
	var only *string
	if r.URL.Query().Has("queue") {
		only = new(r.URL.Query().Get("queue"))
	}
	draw := func(ctx context.Context) (parts, error) {
		all, err := u.Service.Lineups(ctx, only)
		return parts{"head": queuesHead(all, only != nil), "queues": queueLists(all, only != nil)}, err
	}
	return page{
		title: "Queues", section: "Tasks", layout: queuesLayout,
		feeds: []feed{{
			draw: draw, topics: on(ledger.TopicEvents, ledger.TopicQueues, ledger.TopicSettings),
			gap: 100 * time.Millisecond,
		}},
	}, nil
}

func (u *UI) addQueueActions() {
	s := u.Service
	u.addAction(queuesPath+"/pause", func(ctx context.Context, _ string, _ url.Values) (outcome, error) {
		_, err := s.PauseAll(ctx)
		return outcome{Message: "Paused all work. What is running goes on."}, err
	})
	u.addAction(queuesPath+"/resume", func(ctx context.Context, _ string, _ url.Values) (outcome, error) {
		list, err := s.ResumeAll(ctx)
		for _, q := range list.Queues {
			if q.Paused {
				return outcome{Message: "Resumed all work, except the queues that were paused by name"}, err
			}
		}
		return outcome{Message: "Resumed all work"}, err
	})
	u.addAction(queuesPath+"/{id}/pause", func(ctx context.Context, name string, _ url.Values) (outcome, error) {
		q, err := s.PauseQueue(ctx, name)
		return outcome{Message: "Paused the queue “" + q.Name + "”. What is running goes on."}, err
	})
	u.addAction(queuesPath+"/{id}/resume", func(ctx context.Context, name string, _ url.Values) (outcome, error) {
		q, err := s.ResumeQueue(ctx, name)
		return outcome{Message: "Resumed the queue “" + q.Name + "”"}, err
	})
	u.addAction("/ui/tasks/{id}/front", func(ctx context.Context, id string, _ url.Values) (outcome, error) {
		t, err := s.MoveToFront(ctx, id)
		return taskOutcome("Moved to the front:", t), err
	})
}

func queueActionURL(q task.Queue, verb string) string {
	return queuesPath + "/" + url.PathEscape(q.Name) + "/" + verb
}

// queueTally says a queue's limit, and how many tasks run and wait in it.
func queueTally(l service.Lineup) string {
	limit := "at most " + comma(l.Queue.Max) + " at once"
	if l.Queue.Name == "" {
		limit += " across all queues, besides cron jobs"
	}
	return comma(l.Running.Total) + " running, " + comma(l.InLine.Total+l.Held.Total) + " waiting; " + limit
}

// whyLineWaits says what keeps the first task in line from starting.
func whyLineWaits(l service.Lineup, isAllPaused bool) string {
	switch {
	case l.Queue.Paused:
		return "the queue is paused"
	case isAllPaused:
		return "all work is paused"
	case l.Queue.Name == "" || l.Queue.Running < l.Queue.Max:
		return "waiting for a free slot"
	case l.Queue.Max == 1:
		return "the queue's one place is taken"
	}
	return "all of the queue's places are taken"
}
