package faketelegram

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/go-telegram/bot/models"
)

type poller struct {
	wake chan struct{}
	// superseded is set when a later poll has taken this one's place.
	superseded bool
}

func (f *Fake) offer(u models.Update) {
	u.ID = f.next()
	f.updates = append(f.updates, u)
	f.wakePoller()
}

func (f *Fake) wakePoller() {
	if f.poller != nil {
		close(f.poller.wake)
		f.poller = nil
	}
}

// Unconfirmed returns how many updates the next poll could still be given.
func (f *Fake) Unconfirmed() int {
	defer f.lock()()
	return len(f.updates)
}

func (f *Fake) getUpdates(r *http.Request) answer {
	offset, _ := strconv.ParseInt(r.FormValue("offset"), 10, 64)
	seconds, _ := strconv.Atoi(r.FormValue("timeout"))
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	if limit < 1 || limit > 100 {
		limit = 100
	}
	defer f.lock()()
	if f.poller != nil {
		f.poller.superseded = true
		f.wakePoller()
	}
	f.updates = slices.DeleteFunc(f.updates, func(u models.Update) bool { return u.ID < offset })
	if len(f.updates) == 0 && seconds > 0 {
		p := &poller{wake: make(chan struct{})}
		f.poller = p
		f.mu.Unlock()
		select {
		case <-p.wake:
		case <-time.After(time.Duration(seconds) * time.Second):
		case <-r.Context().Done():
		case <-f.closed:
		}
		f.mu.Lock()
		if p.superseded {
			return refuse(http.StatusConflict,
				"terminated by other getUpdates request; make sure that only one bot instance is running")
		}
		if f.poller == p {
			f.poller = nil
		}
	}
	return ok(append([]models.Update{}, f.updates[:min(limit, len(f.updates))]...))
}

func (f *Fake) answerCallbackQuery(r *http.Request) answer {
	defer f.lock()()
	id, text := r.FormValue("callback_query_id"), r.FormValue("text")
	switch {
	case !f.queries[id]:
		return bad("query is too old and response timeout expired or query ID is invalid")
	case units(text) > 200:
		return bad("MESSAGE_TOO_LONG")
	}
	delete(f.queries, id)
	f.answers = append(f.answers, text)
	return ok(true)
}
