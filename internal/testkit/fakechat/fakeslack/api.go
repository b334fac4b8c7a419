package fakeslack

import (
	"cmp"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/testkit/fakechat"
)

// reply is an answer of the Web API, which says no with HTTP 200 too.
type reply struct {
	body       object
	status     int
	retryAfter time.Duration
}

func ok(body object) reply {
	body["ok"] = true
	return reply{body: body}
}

func no(code string) reply { return reply{body: object{"ok": false, "error": code}} }

func limited(d time.Duration) reply {
	return reply{body: no("ratelimited").body, status: http.StatusTooManyRequests, retryAfter: d}
}

func (f *Fake) serveAPI(w http.ResponseWriter, r *http.Request) {
	answer := f.call(r)
	w.Header().Set("Content-Type", "application/json")
	if answer.status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(answer.retryAfter.Seconds()))))
	}
	w.WriteHeader(cmp.Or(answer.status, http.StatusOK))
	_ = json.NewEncoder(w).Encode(answer.body)
}

func (f *Fake) call(r *http.Request) reply {
	method, want := r.PathValue("method"), botToken
	if method == "apps.connections.open" {
		want = appToken
	}
	switch cmp.Or(r.PostFormValue("token"),
		strings.TrimSpace(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer"))) {
	case want:
	case "":
		return no("not_authed")
	case botToken, appToken:
		return no("not_allowed_token_type")
	default:
		return no("invalid_auth")
	}
	switch method {
	case "auth.test":
		return ok(object{"user": "errand", "user_id": BotID, "bot_id": "B0ERRANDBOT", "team": "Fake"})
	case "apps.connections.open":
		return ok(object{"url": "ws://" + r.Host + "/link?ticket=" + f.newID("t")})
	case "users.info":
		return ok(object{"user": object{"id": r.FormValue("user"), "name": nameOf(r.FormValue("user"))}})
	case "conversations.open":
		id := f.privateChat(r.FormValue("users"))
		if id != "" {
			return ok(object{"channel": object{"id": id}})
		}
		return no("user_not_found")
	case "files.getUploadURLExternal":
		return f.startUpload(r)
	}

	to := cmp.Or(r.FormValue("channel"), r.FormValue("channel_id"))
	if method == "chat.postMessage" {
		to = cmp.Or(f.privateChat(to), to)
	}
	f.mu.Lock()
	limiter := f.channels[to]
	f.mu.Unlock()
	removed := f.Removed(chat.Address{To: to})
	switch {
	case limiter == nil, removed && strings.HasPrefix(to, "D"):
		return no("channel_not_found")
	case removed:
		return no("is_archived")
	}
	in := chat.Address{To: to, Thread: r.FormValue("thread_ts")}
	switch method {
	case "conversations.history", "conversations.replies":
		return f.history(r)
	case "chat.getPermalink":
		if !f.exists(chat.Address{To: to, Thread: r.FormValue("message_ts")}) {
			return no("message_not_found")
		}
		return ok(object{"channel": to, "permalink": f.server.URL + "/archives/" + to})
	case "chat.postMessage":
		if !limiter.Allow() {
			return limited(time.Second)
		}
		return f.try(fakechat.Try{In: in, Raw: r.FormValue("text")}, func() reply { return f.post(in, r) })
	case "chat.update":
		m, found := f.Find(to, r.FormValue("ts"))
		if !found {
			return no("message_not_found")
		}
		return f.try(fakechat.Try{In: m.In, Raw: r.FormValue("text"), Edit: true}, func() reply {
			return f.update(m.ID, r)
		})
	case "chat.delete":
		f.Delete(r.FormValue("ts"))
		return ok(object{"channel": to, "ts": r.FormValue("ts")})
	case "chat.postEphemeral":
		f.Answer(unescape(r.FormValue("text")))
		return ok(object{"message_ts": f.newTS()})
	case "files.completeUploadExternal":
		return f.try(fakechat.Try{In: in, Upload: true}, func() reply { return f.completeUpload(in, r) })
	}
	return no("unknown_method")
}

func (f *Fake) try(t fakechat.Try, do func() reply) reply {
	fault := f.Decide(t)
	switch fault.Kind {
	case fakechat.RateLimit:
		return limited(fault.RetryAfter)
	case fakechat.ServerError:
		return reply{status: http.StatusInternalServerError}
	case fakechat.Refuse:
		return no("restricted_action")
	case fakechat.DropAfter:
		do()
		fallthrough
	case fakechat.DropBefore:
		panic(http.ErrAbortHandler)
	}
	return do()
}

func (f *Fake) privateChat(user string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.private[user]
}

// exists reports whether the message that starts a thread does.
func (f *Fake) exists(thread chat.Address) bool {
	_, posted := f.Find(thread.To, thread.Thread)
	f.mu.Lock()
	defer f.mu.Unlock()
	return (posted || f.said[thread]) && !f.Removed(thread)
}

// landing is where a message really goes: given a thread that is gone, Slack posts to
// the whole channel and reports success.
func (f *Fake) landing(in chat.Address) chat.Address {
	if !f.exists(in) {
		in.Thread = ""
	}
	return in
}

func (f *Fake) post(in chat.Address, r *http.Request) reply {
	m, refusal := read(r)
	if refusal != "" {
		return no(refusal)
	}
	m.ID, m.In = f.newTS(), f.landing(in)
	f.mu.Lock()
	f.blocks[m.ID] = r.FormValue("blocks")
	f.mu.Unlock()
	f.Add(m)
	message := object{
		"type":    "message",
		"user":    BotID,
		"bot_id":  "B0ERRANDBOT",
		"channel": in.To,
		"ts":      m.ID,
		"text":    m.Raw,
	}
	if m.In.Thread != "" {
		message["thread_ts"] = m.In.Thread
	}
	if f.Listening() {
		f.event(message) // A bot hears itself.
	}
	return ok(object{"channel": in.To, "ts": m.ID, "message": message})
}

func (f *Fake) update(ts string, r *http.Request) reply {
	next, refusal := read(r)
	if utf8.RuneCountInString(next.Raw) > 4000 {
		refusal = "msg_too_long"
	}
	if refusal != "" {
		return no(refusal)
	}
	f.Edit(ts, func(m *fakechat.Message) {
		m.Text, m.Raw, m.Pings, m.Buttons = next.Text, next.Raw, m.Pings || next.Pings, next.Buttons
	})
	return ok(object{"channel": r.FormValue("channel"), "ts": ts})
}

type file struct {
	name string
	data []byte
}

func (f *Fake) startUpload(r *http.Request) reply {
	n, _ := strconv.Atoi(r.FormValue("length"))
	if n <= 0 || r.FormValue("filename") == "" {
		return no("invalid_arguments")
	}
	id := f.newID("F")
	f.mu.Lock()
	defer f.mu.Unlock()
	f.files[id] = &file{name: r.FormValue("filename")}
	return ok(object{"file_id": id, "upload_url": "http://" + r.Host + "/upload/" + id})
}

func (f *Fake) serveUpload(w http.ResponseWriter, r *http.Request) {
	var data []byte
	part, _, err := r.FormFile("file")
	if err == nil {
		data, err = io.ReadAll(part)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	file := f.files[r.PathValue("id")]
	if file != nil && err == nil {
		file.data = data
		return
	}
	w.WriteHeader(http.StatusBadRequest)
}

func (f *Fake) completeUpload(in chat.Address, r *http.Request) reply {
	var files []struct{ ID string }
	if json.Unmarshal([]byte(r.FormValue("files")), &files) != nil || len(files) != 1 {
		return no("invalid_arguments")
	}
	f.mu.Lock()
	file := f.files[files[0].ID]
	delete(f.files, files[0].ID)
	f.mu.Unlock()
	if file == nil || file.data == nil {
		return no("file_not_found")
	}
	f.Add(fakechat.Message{ID: f.newTS(), In: f.landing(in), FileName: file.name, File: file.data})
	return ok(object{"files": []object{{"id": files[0].ID}}})
}
