package metrics

import (
	"context"
	"errors"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// totals are the counters and histograms. They live in memory, so pruning takes nothing
// from them. Every series starts at zero, or Prometheus would miss its first increase.
type totals struct {
	lastEventID                                   int64
	ended, attempts, tokens                       values
	queueWait, runTime, deliveryLag, cronLateness histograms
}

// results names how an attempt at a delivery went.
var results = map[task.EventKind]string{
	task.EventDelivered:         "delivered",
	task.EventDeliveryDelayed:   "delayed",
	task.EventDeliveryUncertain: "uncertain",
	task.EventDeliveryFailed:    "failed",
}

func newTotals(after int64) *totals {
	s := &totals{
		lastEventID: after, ended: values{}, attempts: values{}, tokens: values{},
		queueWait: histograms{}, runTime: histograms{}, deliveryLag: histograms{},
		cronLateness: histograms{unlabelled: {}},
	}
	for _, runtime := range task.Runtimes() {
		l := label("runtime", runtime)
		s.queueWait[l], s.runTime[l] = &histogram{}, &histogram{}
		s.tokens[label("direction", "input").and(l)], s.tokens[label("direction", "output").and(l)] = 0, 0
		for _, status := range task.Statuses() {
			if status.Terminal() {
				s.ended[class(runtime, status)] = 0
			}
		}
	}
	for _, channel := range append(config.ChannelNames(), task.ChannelWebhook, task.ChannelCommand) {
		l := label("channel", channel)
		s.deliveryLag[l] = &histogram{}
		for _, result := range results {
			s.attempts[l.and(label("result", result))] = 0
		}
	}
	return s
}

// catchUp counts the events that are new. If it is cut short, the next call goes on from there.
func (s *totals) catchUp(ctx context.Context, l *ledger.Ledger) error {
	for {
		events, err := l.Events(ctx, "", s.lastEventID, api.MaxPage)
		for _, e := range events {
			count := s.counterFor(e)
			if count != nil {
				t, err := l.Task(ctx, e.TaskID)
				switch {
				case err == nil:
					count(e, t)
				case !errors.Is(err, ledger.ErrNotFound):
					return err
				}
			}
			s.lastEventID = e.ID
		}
		if len(events) < api.MaxPage {
			return err
		}
	}
}

func (s *totals) counterFor(e task.Event) func(task.Event, task.Task) {
	switch {
	case e.Kind == task.EventStarted && e.Attempt <= 1:
		return s.countStart
	case e.Kind == task.EventEnded:
		return s.countEnd
	case results[e.Kind] != "":
		return s.countDelivery
	}
	return nil
}

func (s *totals) countStart(_ task.Event, t task.Task) {
	if t.Runner.Local() && t.Runner != task.RunnerLedger { // The others need no slot.
		s.queueWait.observe(label("runtime", t.Runtime), seconds(t.CreatedAt, t.StartedAt))
	}
	due := t.RunDetail().DueAt
	if t.IsJobRun() && due != 0 {
		s.cronLateness.observe(unlabelled, seconds(due, t.StartedAt))
	}
}

func (s *totals) countEnd(_ task.Event, t task.Task) {
	l := label("runtime", t.Runtime)
	s.ended.addIfKnown(class(t.Runtime, t.Status), 1)
	s.tokens.addIfKnown(label("direction", "input").and(l), float64(max(0, t.Usage.InputTokens)))
	s.tokens.addIfKnown(label("direction", "output").and(l), float64(max(0, t.Usage.OutputTokens)))
	if t.StartedAt != 0 && t.Runner != task.RunnerLedger && t.Runner != task.RunnerImported {
		s.runTime.observe(l, seconds(t.StartedAt, t.EndedAt))
	}
}

func (s *totals) countDelivery(e task.Event, t task.Task) {
	if t.Origin == nil {
		return
	}
	l := label("channel", t.Origin.Channel)
	s.attempts.addIfKnown(l.and(label("result", results[e.Kind])), 1)
	// The event names its notice, and only the one with the result is timed.
	if e.Kind == task.EventDelivered && e.Status.Terminal() &&
		strings.TrimPrefix(e.Message, "task.") == string(e.Status) {
		s.deliveryLag.observe(l, seconds(t.EndedAt, e.At))
	}
}

func (s *totals) write(p *page) {
	p.counter("errand_tasks_ended_total", "Tasks that have ended.", s.ended)
	p.counter("errand_delivery_attempts_total", "Attempts at delivering a task's notice.", s.attempts)
	p.counter("errand_task_tokens_total", "Tokens of the tasks that have ended.", s.tokens)
	p.histogram("errand_queue_wait_seconds", "Time from a task's creation to its first start.", s.queueWait)
	p.histogram("errand_run_seconds", "Time from a task's first start to its end.", s.runTime)
	p.histogram("errand_delivery_lag_seconds", "Time from a task's end to the delivery of its result.", s.deliveryLag)
	p.histogram("errand_cron_lateness_seconds", "Time from a cron run's due time to its start.", s.cronLateness)
}
