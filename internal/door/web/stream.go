package web

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/pace"
)

const (
	usualGap = 25 * time.Millisecond
	// restFactor keeps a feed from working more than a quarter of the time.
	restFactor = 3
	// A page is also drawn this often for what no commit tells of: time, and pruning.
	redrawEvery = 30 * time.Second
	// pingEvery lets a browser tell a quiet stream from a dead one.
	pingEvery = 10 * time.Second
	// writeTime is how long a browser may take nothing in before it is dropped.
	writeTime = 30 * time.Second

	// topicActed is woken by each action of a visitor.
	topicActed ledger.Topic = "ui"
)

// stream is the server-sent events of one open page.
type stream struct {
	mu sync.Mutex
	w  http.ResponseWriter
}

func (s *stream) send(event string, value any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	control := http.NewResponseController(s.w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTime))
	fmt.Fprintf(s.w, "event: %s\ndata: ", event)
	encoder := json.NewEncoder(s.w)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	fmt.Fprint(s.w, "\n")
	return control.Flush()
}

type streamingKey struct{}

// follow sends a page's parts as they change, until the browser or the gateway goes.
func (u *UI) follow(w http.ResponseWriter, r *http.Request, p page) {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	ctx, cancel := context.WithDeadline(context.WithValue(r.Context(), streamingKey{}, true),
		visitorIn(r.Context()).until)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	s := &stream{w: w}
	caughtUp := make(chan struct{}, len(p.feeds))
	for _, f := range p.feeds {
		group.Go(func() error { return u.run(ctx, s, f, sync.OnceFunc(func() { caughtUp <- struct{}{} })) })
	}
	if p.extra != nil {
		group.Go(func() error { return p.extra(ctx, s) })
	}
	group.Go(func() error {
		for range p.feeds {
			select {
			case <-caughtUp:
			case <-ctx.Done():
			}
		}
		for ctx.Err() == nil {
			if err := s.send("current", struct {
				Version string `json:"version"`
				Now     int64  `json:"now"`
			}{version(), time.Now().UnixMilli()}); err != nil {
				return err
			}
			pace.Sleep(ctx, pingEvery)
		}
		return nil
	})
	if err := group.Wait(); err != nil && r.Context().Err() == nil {
		_ = s.send("problem", struct {
			Status  int    `json:"status"`
			Message string `json:"message"`
		}{statusOf(err), err.Error()})
	}
}

// run sends a feed's parts. It calls caughtUp once it has sent them all.
func (u *UI) run(ctx context.Context, s *stream, f feed, caughtUp func()) error {
	bell := make(chan struct{}, 1)
	ring := func() {
		select {
		case bell <- struct{}{}:
		default:
		}
	}
	for _, topic := range append(on(topicActed), f.topics...) {
		u.Service.Watch(ctx, topic, ring)
	}
	if f.watch != nil {
		go f.watch(ctx, ring)
	}
	sent := map[string]string{}
	for ctx.Err() == nil {
		began := time.Now()
		news, err := f.news(ctx, sent)
		took := time.Since(began)
		if err == nil && len(news) > 0 {
			err = s.send("parts", news)
		}
		if err != nil {
			return err
		}
		caughtUp()
		pace.Sleep(ctx, max(cmp.Or(f.gap, usualGap), restFactor*took))
		select {
		case <-bell:
		case <-time.After(cmp.Or(f.every, redrawEvery)):
		case <-ctx.Done():
		}
	}
	return nil
}

// news draws the feed, and returns the parts that differ from those that were sent.
func (f feed) news(ctx context.Context, sent map[string]string) (map[string]string, error) {
	drawn, err := f.draw(ctx)
	if err != nil {
		return nil, err
	}
	news := map[string]string{}
	for id, part := range drawn {
		var html strings.Builder
		if err := part.Render(ctx, &html); err != nil {
			return nil, err
		}
		if before, known := sent[id]; !known || before != html.String() {
			sent[id], news[id] = html.String(), html.String()
		}
	}
	return news, nil
}
