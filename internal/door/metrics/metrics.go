// Package metrics answers Prometheus's scrapes.
//
// All of its work is done during a scrape: gauges are read from the ledger, and counters
// catch up on the events since the last one. A gateway that nobody scrapes pays nothing.
package metrics

import (
	"context"
	"log/slog"
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/task"
)

// Handler serves the metrics. Its requests must have been authenticated.
type Handler struct {
	service *service.Service
	log     *slog.Logger
	started task.Time
	totals  func() *totals
}

// New returns a handler whose counters start now.
func New(ctx context.Context, s *service.Service, log *slog.Logger) *Handler {
	after, err := s.Ledger.LastEventID(ctx)
	if err != nil {
		log.Warn("the metrics will count from the ledger's oldest event", "error", err)
	}
	return &Handler{
		service: s,
		log:     log,
		started: s.Ledger.Now(),
		totals:  sync.OnceValue(func() *totals { return newTotals(after) }),
	}
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if err := service.Authorize(req.Context(), service.ReadGateway); err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	all, err := h.scrape(req.Context())
	if err != nil {
		if req.Context().Err() == nil {
			h.log.Warn("cannot read the metrics", "error", err)
		}
		http.Error(w, "the ledger cannot be read; run errand doctor", http.StatusServiceUnavailable)
		return
	}
	promhttp.HandlerFor(all, promhttp.HandlerOpts{}).ServeHTTP(w, req)
}

func (h *Handler) scrape(ctx context.Context) (prometheus.Gatherer, error) {
	if err := h.totals().catchUp(ctx, h.service.Ledger); err != nil {
		return nil, err
	}
	g := gauges{prometheus.NewRegistry(), h.service}
	g.vector("errand_build_info", "The gateway's version.", "version").WithLabelValues(h.service.Gateway.Version).Set(1)
	g.set("errand_start_time_seconds", "When the gateway started, in Unix time.", float64(h.started.Time().Unix()))
	for _, read := range []func(context.Context) error{g.readTasks, g.readFindings, g.readJobs, g.readAgents} {
		if err := read(ctx); err != nil {
			return nil, err
		}
	}
	return prometheus.Gatherers{h.totals().registry, g.registry}, nil
}

// seconds returns the time between two moments, or 0 if one is unset or the clock went back.
func seconds(from, to task.Time) float64 {
	if from == 0 {
		return 0
	}
	return max(0, to.Sub(from)).Seconds()
}
