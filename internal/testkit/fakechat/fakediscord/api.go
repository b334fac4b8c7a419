package fakediscord

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/testkit/fakechat"
)

type reply struct {
	status int
	body   any
	header http.Header
}

func ok(body object) reply { return reply{http.StatusOK, body, http.Header{}} }

func no(status, code int, message string) reply {
	return reply{status, object{"code": code, "message": message}, http.Header{}}
}

func limited(d time.Duration, global bool) reply {
	return reply{
		http.StatusTooManyRequests,
		object{"message": "You are being rate limited.", "retry_after": d.Seconds(), "global": global},
		http.Header{"Retry-After": {strconv.Itoa(int(math.Ceil(d.Seconds())))}},
	}
}

type route func(*http.Request) reply

func (do route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := do(r)
	for name, values := range answer.header {
		w.Header()[name] = values
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(answer.status)
	if answer.body != nil {
		_ = json.NewEncoder(w).Encode(answer.body)
	}
}

type window struct {
	ends time.Time
	used int
}

// spend counts a request against a bucket. left is negative if it was one too many.
func (f *Fake) spend(bucket string, limit int, per time.Duration) (left int, reset time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now, w := time.Now(), f.windows[bucket]
	if w == nil || !now.Before(w.ends) {
		w = &window{ends: now.Add(per)}
		f.windows[bucket] = w
	}
	w.used++
	return limit - w.used, w.ends.Sub(now).Truncate(time.Millisecond) + 2*time.Millisecond
}

func (f *Fake) asBot(next route) route {
	return func(r *http.Request) reply {
		if r.Header.Get("Authorization") != "Bot "+token {
			return no(http.StatusUnauthorized, 0, "401: Unauthorized")
		}
		left, reset := f.spend("global", 50, time.Second)
		if left < 0 {
			return limited(reset, true)
		}
		return next(r)
	}
}

// inChannel allows five posts, five edits and five reads in five seconds.
func (f *Fake) inChannel(next func(chat.Address, *http.Request) reply) route {
	return func(r *http.Request) reply {
		in := chat.Address{To: r.PathValue("channel")}
		f.mu.Lock()
		person, known := f.channels[in.To]
		f.mu.Unlock()
		removed := f.Removed(in)
		switch {
		case removed && person != "":
			return no(http.StatusForbidden, 50007, "Cannot send messages to this user")
		case removed || !known:
			return no(http.StatusNotFound, 10003, "Unknown Channel")
		}
		left, reset := f.spend(r.Method+in.To, 5, 5*time.Second)
		answer := limited(reset, false)
		if left >= 0 {
			answer = next(in, r)
		}
		answer.header.Set("X-RateLimit-Limit", "5")
		answer.header.Set("X-RateLimit-Remaining", strconv.Itoa(max(left, 0)))
		answer.header.Set("X-RateLimit-Reset-After", fmt.Sprintf("%.3f", reset.Seconds()))
		return answer
	}
}

func (f *Fake) try(t fakechat.Try, do func() reply) reply {
	fault := f.Decide(t)
	switch fault.Kind {
	case fakechat.RateLimit:
		return limited(fault.RetryAfter, false)
	case fakechat.ServerError:
		return no(http.StatusInternalServerError, 0, "500: Internal Server Error")
	case fakechat.Refuse:
		return no(http.StatusForbidden, 50013, "Missing Permissions")
	case fakechat.DropAfter:
		do()
		fallthrough
	case fakechat.DropBefore:
		panic(http.ErrAbortHandler)
	}
	return do()
}

func (f *Fake) openPrivate(r *http.Request) reply {
	var body struct {
		Recipient string `json:"recipient_id"`
	}
	_ = json.NewDecoder(r.Body).Decode(&body)
	f.mu.Lock()
	defer f.mu.Unlock()
	for id, person := range f.channels {
		if person != "" && person == body.Recipient {
			return ok(object{"id": id, "type": 1})
		}
	}
	return no(http.StatusBadRequest, 50033, "Invalid Recipient(s)")
}

func (f *Fake) post(in chat.Address, r *http.Request) reply {
	d, refusal := read(r)
	switch {
	case refusal != nil:
		return *refusal
	case strings.TrimSpace(d.text()) == "" && d.fileName == "":
		return no(http.StatusBadRequest, 50006, "Cannot send an empty message")
	}
	return f.try(fakechat.Try{In: in, Raw: d.text(), Upload: d.fileName != ""}, func() reply {
		f.mu.Lock()
		id, repeat := f.nonces[d.Nonce]
		repeat = repeat && d.Nonce != "" && d.EnforceNonce
		if !repeat {
			id = f.newID()
			f.nonces[d.Nonce], f.buttons[id] = id, d.buttons()
			m := fakechat.Message{ID: id, In: in, FileName: d.fileName, File: d.file}
			d.apply(&m)
			f.Add(m)
		}
		f.mu.Unlock()
		message := object{"id": id, "channel_id": in.To, "type": 0, "author": user(BotID), "content": d.text()}
		if !repeat {
			f.announce(in.To, message) // A bot hears itself.
		}
		return ok(message)
	})
}

func (f *Fake) edit(in chat.Address, r *http.Request) reply {
	d, refusal := read(r)
	if refusal != nil {
		return *refusal
	}
	m, found := f.Find(in.To, r.PathValue("message"))
	if !found {
		return no(http.StatusNotFound, 10008, "Unknown Message")
	}
	return f.try(fakechat.Try{In: in, Raw: d.text(), Edit: true}, func() reply {
		f.Edit(m.ID, d.apply)
		return ok(object{"id": m.ID, "channel_id": in.To})
	})
}

// callback takes the one answer that an interaction must have within three seconds.
// Of its kinds, only the deferred update is known here.
func (f *Fake) callback(r *http.Request) reply {
	var body struct{ Type int }
	_ = json.NewDecoder(r.Body).Decode(&body)
	f.mu.Lock()
	defer f.mu.Unlock()
	i := f.interactions[r.PathValue("token")]
	switch {
	case i == nil || time.Since(i.at) > 3*time.Second:
		return no(http.StatusNotFound, 10062, "Unknown interaction")
	case i.answered:
		return no(http.StatusBadRequest, 40060, "Interaction has already been acknowledged.")
	case body.Type != 6:
		return *invalid("type", "Value is not a deferred update.")
	default:
		i.answered = true
		return reply{status: http.StatusNoContent}
	}
}

// followUp answers the person who pressed, or edits the message with the button.
func (f *Fake) followUp(r *http.Request) reply {
	d, refusal := read(r)
	f.mu.Lock()
	defer f.mu.Unlock()
	i := f.interactions[r.PathValue("token")]
	switch {
	case i == nil || !i.answered:
		return no(http.StatusNotFound, 10015, "Unknown Webhook")
	case refusal != nil:
		return *refusal
	case r.Method == http.MethodPatch:
		f.Edit(i.message, d.apply)
	default:
		f.Answer(shown(d.text()))
	}
	return ok(object{"id": f.newID()})
}
