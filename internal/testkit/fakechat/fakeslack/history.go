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
// conversations.replies, oldest first. It has only what people said, unless one message is asked for.
func (f *Fake) history(r *http.Request) reply {
	to, thread := r.FormValue("channel"), r.FormValue("ts")
	if thread != "" && !strings.HasPrefix(to, "D") {
		return no("not_allowed_token_type") // Slack's documentation asks for a user's token here.
	}
	own, found := f.Find(to, r.FormValue("latest"))
	if found && r.FormValue("inclusive") == "1" && own.In.Thread == "" {
		message := object{"type": "message", "user": BotID, "bot_id": "B0ERRANDBOT", "text": own.Raw, "ts": own.ID}
		return ok(object{"messages": []object{message}})
	}
	messages := []object{}
	f.mu.Lock()
	for _, event := range f.written {
		inThread, _ := event["thread_ts"].(string)
		ts, latest := event["ts"].(string), r.FormValue("latest")
		inTime := ts > r.FormValue("oldest") &&
			(latest == "" || ts < latest || ts == latest && r.FormValue("inclusive") == "1")
		if event["channel"] == to && inThread == thread && inTime {
			messages = append(messages, object{
				"type": "message", "user": event["user"], "text": event["text"], "ts": event["ts"],
				"thread_ts": event["thread_ts"], "files": event["files"], "attachments": event["attachments"],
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
