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
	"time"

	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/task"
)

// Handler serves the metrics. It belongs behind the guard, which finds the token.
type Handler struct {
	service *service.Service
	log     *slog.Logger
	started task.Time

	mu     sync.Mutex
	totals *totals
}

// New returns a handler whose counters start now.
func New(ctx context.Context, s *service.Service, log *slog.Logger) *Handler {
	after, err := s.Ledger.LastEventID(ctx)
	if err != nil {
		log.Warn("the metrics will count from the ledger's oldest event", "error", err)
	}
	return &Handler{service: s, log: log, started: s.Ledger.Now(), totals: newTotals(after)}
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if err := service.Authorize(req.Context(), service.ReadGateway); err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	var p page
	if err := h.scrape(req.Context(), &p); err != nil {
		if req.Context().Err() == nil {
			h.log.Warn("cannot read the metrics", "error", err)
		}
		http.Error(w, "the ledger cannot be read; run errand doctor", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", contentType)
	_, _ = p.WriteTo(w) // The scraper may have left.
}

func (h *Handler) scrape(ctx context.Context, p *page) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.totals.catchUp(ctx, h.service.Ledger); err != nil {
		return err
	}
	h.totals.write(p)
	p.gauge("errand_build_info", "The gateway's version.", values{label("version", h.service.Gateway.Version): 1})
	p.gauge("errand_start_time_seconds", "When the gateway started, in Unix time.", values{
		unlabelled: float64(h.started.Time().Unix()),
	})
	for _, write := range []func(context.Context, *service.Service, *page) error{
		writeCensus, writeFindings, writeJobs, writeAgents,
	} {
		if err := write(ctx, h.service, p); err != nil {
			return err
		}
	}
	return nil
}

// seconds returns the time between two moments, or 0 if one is unset or the clock went back.
func seconds(from, to task.Time) float64 {
	if from == 0 {
		return 0
	}
	return (time.Duration(max(0, to-from)) * time.Millisecond).Seconds()
}
