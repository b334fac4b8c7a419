package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/sse"
)

const (
	defaultGap = 25 * time.Millisecond
	// restFactor keeps a feed from working more than a quarter of the time.
	restFactor = 3
	// redrawEvery also redraws a page for changes that no commit announces: the passing of time, and pruning.
	redrawEvery = 30 * time.Second
	// pingEvery lets a browser tell a quiet stream from a dead one.
	pingEvery = 10 * time.Second
	// checkConfigEvery is how often an open page has the config read. An edit, good or bad, wakes every feed.
	checkConfigEvery = time.Second

	// topicAction is woken by each action in the UI.
	topicAction ledger.Topic = "ui"
)

// current tells a page that it is up to date, and which version of the UI the gateway serves.
type current struct {
	Version string `json:"version"`
	Now     int64  `json:"now"`
}

// streamError tells a page why its stream ends.
type streamError struct {
	Status  int    `json:"status"`
	Message string `json:"message"`
}

type streamingKey struct{}

// streamPage sends a page's parts as they change, until the browser or the gateway goes.
func (u *UI) streamPage(w http.ResponseWriter, r *http.Request, p page) {
	ctx, cancel := context.WithDeadline(context.WithValue(r.Context(), streamingKey{}, true),
		service.SignInOf(r.Context()).ExpiresAt.Time())
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	s := sse.NewWriter(w)
	defer s.Close()
	caughtUp := make(chan struct{}, len(p.feeds))
	for _, f := range p.feeds {
		group.Go(func() error { return u.streamFeed(ctx, s, f, sync.OnceFunc(func() { caughtUp <- struct{}{} })) })
	}
	group.Go(func() error {
		for pace.Sleep(ctx, checkConfigEvery) {
			u.Refresh()
		}
		return nil
	})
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
			now := current{Version: version(), Now: time.Now().UnixMilli()}
			if err := s.Send(sse.Event{Name: "current", Data: now}); err != nil {
				return err
			}
			pace.Sleep(ctx, pingEvery)
		}
		return nil
	})
	err := group.Wait()
	signedOut := errors.Is(context.Cause(r.Context()), service.ErrRevoked)
	if signedOut {
		err = errSignedOut
	}
	if signedOut || err != nil && r.Context().Err() == nil {
		_ = s.Send(sse.Event{Name: "problem", Data: streamError{Status: statusOf(err), Message: err.Error()}})
	}
}

// streamFeed sends a feed's parts. It calls caughtUp once it has sent them all.
func (u *UI) streamFeed(ctx context.Context, s *sse.Writer, f feed, caughtUp func()) error {
	bell := make(chan struct{}, 1)
	ring := func() {
		select {
		case bell <- struct{}{}:
		default:
		}
	}
	for _, topic := range append(on(topicAction), f.topics...) {
		u.Service.Watch(ctx, topic, ring)
	}
	if f.watch != nil {
		go f.watch(ctx, ring)
	}
	sent := map[string]string{}
	for ctx.Err() == nil {
		began := time.Now()
		news, err := f.changedParts(ctx, sent)
		took := time.Since(began)
		if err == nil && len(news) > 0 {
			err = s.Send(sse.Event{Name: "parts", Data: news})
		}
		if err != nil {
			return err
		}
		caughtUp()
		pace.Sleep(ctx, max(cmp.Or(f.gap, defaultGap), restFactor*took))
		select {
		case <-bell:
		case <-time.After(cmp.Or(f.every, redrawEvery)):
		case <-ctx.Done():
		}
	}
	return nil
}

// changedParts draws the feed, and returns the parts that differ from those that were sent.
func (f feed) changedParts(ctx context.Context, sent map[string]string) (map[string]string, error) {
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
			sent[id], news[id] = html.String(), addGrants(ctx, html.String())
		}
	}
	return news, nil
}
