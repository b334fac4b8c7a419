package fakediscord

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/errand-run/errand/internal/external/channel/chat"
)

// idAt returns a new id that holds a time, as a message's does.
func (f *Fake) idAt(at time.Time) string {
	const epoch = 1420070400000
	return strconv.FormatInt((at.UnixMilli()-epoch)<<22+f.serial.Add(1), 10)
}

// SaidAt puts a person's message in a channel's history, and tells no session of it.
// The times must not go back.
func (f *Fake) SaidAt(at time.Time, person string, in chat.Address, text string) {
	f.remember(in.To, object{"id": f.idAt(at), "type": 0, "author": user(person), "content": text})
}

// CardAt is SaidAt for another bot's message, in a layout with parts of known and unknown types.
func (f *Fake) CardAt(at time.Time, in chat.Address) {
	parts := []object{{"type": 10, "content": "Build failed"}, {"type": 999}}
	f.remember(in.To, object{
		"id": f.idAt(at), "type": 0, "author": object{"id": f.newID(), "bot": true}, "flags": 1 << 15,
		"components": []object{{"type": 17, "components": parts}},
	})
}

// remember stores a message as the REST API gives it, which is without its server.
func (f *Fake) remember(channel string, m object) {
	stored := object{"channel_id": channel}
	maps.Copy(stored, m)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.history[channel] = append(f.history[channel], stored)
}

// readHistory answers with the newest messages before an id, newest first.
func (f *Fake) readHistory(in chat.Address, r *http.Request) reply {
	limit, err := strconv.Atoi(r.FormValue("limit"))
	if err != nil || limit < 1 || limit > 100 {
		return *invalid("limit", "Value is not from 1 to 100.")
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	page, before := []object{}, r.FormValue("before")
	for _, m := range slices.Backward(f.history[in.To]) {
		id, _ := m["id"].(string)
		if len(page) < limit && (before == "" || id < before) {
			page = append(page, m)
		}
	}
	return reply{http.StatusOK, page, http.Header{}}
}
