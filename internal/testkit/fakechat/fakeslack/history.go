package fakeslack

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// GiveUp drops the events that have not been acknowledged, as Slack does after a few minutes.
func (f *Fake) GiveUp() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unacked = nil
}

// history answers conversations.history, newest first and without the replies in threads, or
// conversations.replies, oldest first. It has only what people said.
func (f *Fake) history(r *http.Request) reply {
	to, thread := r.FormValue("channel"), r.FormValue("ts")
	if thread != "" && !strings.HasPrefix(to, "D") {
		return no("not_allowed_token_type") // Slack's documentation asks for a user's token here.
	}
	messages := []object{}
	f.mu.Lock()
	for _, event := range f.written {
		inThread, _ := event["thread_ts"].(string)
		if event["channel"] == to && inThread == thread && event["ts"].(string) > r.FormValue("oldest") {
			messages = append(messages, object{
				"type": "message", "user": event["user"], "text": event["text"], "ts": event["ts"],
				"thread_ts": event["thread_ts"],
			})
		}
	}
	f.mu.Unlock()
	if thread == "" {
		slices.Reverse(messages)
	}
	const page = 2 // Slack may give fewer than the limit asks for.
	from, _ := strconv.Atoi(r.FormValue("cursor"))
	until, next := len(messages), ""
	if from+page < until {
		until, next = from+page, strconv.Itoa(from+page)
	}
	return ok(object{
		"messages":          messages[from:until],
		"has_more":          next != "",
		"response_metadata": object{"next_cursor": next},
	})
}
