package metrics

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// buckets are those of every histogram, in seconds: from a start that had no wait to a day's work.
var buckets = []float64{0.01, 0.05, 0.25, 1, 5, 15, 60, 300, 900, 3600, 14400, 86400}

// totals are the counters and histograms. They live in memory, so pruning takes nothing from them.
//
// Only known runtimes, statuses and channels are counted, so that an imported record cannot add a series.
type totals struct {
	registry                                      *prometheus.Registry
	channels                                      []string
	ended, attempts, tokens                       *prometheus.CounterVec
	queueWait, runTime, deliveryLag, cronLateness *prometheus.HistogramVec

	mu          sync.Mutex
	lastEventID int64
}

// results names how an attempt at a delivery went.
var results = map[task.EventKind]string{
	task.EventDelivered:         "delivered",
	task.EventDeliveryDelayed:   "delayed",
	task.EventDeliveryUncertain: "uncertain",
	task.EventDeliveryFailed:    "failed",
}

func newTotals(after int64) *totals {
	registry := prometheus.NewRegistry()
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		opts := prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}
		return promauto.With(registry).NewHistogramVec(opts, labels)
	}
	s := &totals{
		registry:    registry,
		channels:    append(config.ChannelNames(), task.ChannelWebhook, task.ChannelCommand),
		lastEventID: after,

		ended: counter("errand_tasks_ended_total", "Tasks that have ended.", "runtime", "status"),
		attempts: counter("errand_delivery_attempts_total", "Attempts at delivering a task's notice.",
			"channel", "result"),
		tokens: counter("errand_task_tokens_total", "Tokens of the tasks that have ended.", "direction", "runtime"),

		queueWait: histogram("errand_queue_wait_seconds", "Time from a task's creation to its first start.", "runtime"),
		runTime:   histogram("errand_run_seconds", "Time from a task's first start to its end.", "runtime"),
		deliveryLag: histogram("errand_delivery_lag_seconds", "Time from a task's end to the delivery of its result.",
			"channel"),
		cronLateness: histogram("errand_cron_lateness_seconds", "Time from a cron run's due time to its start."),
	}
	s.startAtZero()
	return s
}

// startAtZero creates every series, or Prometheus would miss the first increase of each.
func (s *totals) startAtZero() {
	s.cronLateness.WithLabelValues()
	for _, runtime := range task.Runtimes() {
		s.queueWait.WithLabelValues(string(runtime))
		s.runTime.WithLabelValues(string(runtime))
		s.tokens.WithLabelValues("input", string(runtime))
		s.tokens.WithLabelValues("output", string(runtime))
		for _, status := range task.Statuses() {
			if status.Terminal() {
				s.ended.WithLabelValues(string(runtime), string(status))
			}
		}
	}
	for _, channel := range s.channels {
		s.deliveryLag.WithLabelValues(channel)
		for _, result := range results {
			s.attempts.WithLabelValues(channel, result)
		}
	}
}

// catchUp counts the events that are new. If it is cut short, the next call goes on from there.
func (s *totals) catchUp(ctx context.Context, l *ledger.Ledger) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		events, err := l.Events(ctx, "", s.lastEventID, api.MaxPage)
		for _, e := range events {
			count := s.counterFor(e)
			if count != nil {
				t, err := l.Task(ctx, e.TaskID)
				switch {
				case err == nil && slices.Contains(task.Runtimes(), t.Runtime):
					count(e, t)
				case err != nil && !errors.Is(err, ledger.ErrNotFound):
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
	if t.Runner.Local() && !t.RunsNothing() { // The others need no slot.
		s.queueWait.WithLabelValues(string(t.Runtime)).Observe(seconds(t.CreatedAt, t.StartedAt))
	}
	due := t.RunDetail().DueAt
	if t.IsJobRun() && due != 0 {
		s.cronLateness.WithLabelValues().Observe(seconds(due, t.StartedAt))
	}
}

func (s *totals) countEnd(_ task.Event, t task.Task) {
	runtime := string(t.Runtime)
	if t.Status.Terminal() {
		s.ended.WithLabelValues(runtime, string(t.Status)).Inc()
	}
	s.tokens.WithLabelValues("input", runtime).Add(float64(max(0, t.Usage.InputTokens)))
	s.tokens.WithLabelValues("output", runtime).Add(float64(max(0, t.Usage.OutputTokens)))
	if t.StartedAt != 0 && !t.RunsNothing() && !t.IsImported() {
		s.runTime.WithLabelValues(runtime).Observe(seconds(t.StartedAt, t.EndedAt))
	}
}

func (s *totals) countDelivery(e task.Event, t task.Task) {
	if t.Origin == nil || !slices.Contains(s.channels, t.Origin.Channel) {
		return
	}
	s.attempts.WithLabelValues(t.Origin.Channel, results[e.Kind]).Inc()
	// The event names its notice, and only the one with the result is timed.
	if e.Kind == task.EventDelivered && e.Status.Terminal() &&
		strings.TrimPrefix(e.Message, "task.") == string(e.Status) {
		s.deliveryLag.WithLabelValues(t.Origin.Channel).Observe(seconds(t.EndedAt, e.At))
	}
}
