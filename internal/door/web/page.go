package web

import (
	"bytes"
	"context"
	"maps"
	"net/http"
	"time"

	"github.com/a-h/templ"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/sse"
)

// page is what one address shows.
type page struct {
	title string
	// section is the sidebar's entry that the page belongs under.
	section string
	layout  func(parts) templ.Component
	feeds   []feed
	// extra, if set, sends what is not HTML down the page's stream.
	extra func(context.Context, *sse.Writer) error
}

// parts are the pieces of a page that change, by the id of their place.
type parts map[string]templ.Component

// feed draws some parts, and knows when to draw them again.
type feed struct {
	draw func(context.Context) (parts, error)
	// A commit on one of topics is a reason to draw, and so is a call from watch.
	topics []ledger.Topic
	watch  func(ctx context.Context, changed func())
	// gap is the least time between two drawings. Zero means defaultGap.
	gap time.Duration
	// every is the longest time between two drawings. Zero means redrawEvery.
	every time.Duration
}

func on(topics ...ledger.Topic) []ledger.Topic { return topics }

// pageHandler is a type of its own, so that the routes of pages can be told from those of files.
type pageHandler func(http.ResponseWriter, *http.Request)

func (h pageHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) { h(w, r) }

// show serves a page, or its stream.
func (u *UI) show(build func(*http.Request) (page, error)) pageHandler {
	return func(w http.ResponseWriter, r *http.Request) {
		p, err := build(r)
		p.feeds = append(p.feeds, feed{draw: u.drawBadge, topics: on(ledger.TopicEvents), gap: 250 * time.Millisecond})
		if r.Header.Get("Accept") == "text/event-stream" {
			if err != nil {
				refuse(w, err)
			} else {
				u.streamPage(w, r, p)
			}
			return
		}
		drawn, status := parts{}, http.StatusOK
		for i := 0; err == nil && i < len(p.feeds); i++ {
			var more parts
			more, err = p.feeds[i].draw(r.Context())
			maps.Copy(drawn, more)
		}
		if err != nil {
			status = statusOf(err)
			p = page{
				title:   http.StatusText(status),
				section: p.section,
				layout:  func(parts) templ.Component { return problem(status, err.Error()) },
			}
		}
		var html bytes.Buffer
		if err := frame(p, drawn).Render(r.Context(), &html); err != nil {
			refuse(w, err)
			return
		}
		writeText(w, r, status, "text/html", html.Bytes())
	}
}

func (u *UI) drawBadge(ctx context.Context) (parts, error) {
	n, err := u.Service.Attention(ctx)
	return parts{"badge": badge(n)}, err
}
