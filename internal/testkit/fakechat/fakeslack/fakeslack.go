// Package fakeslack is Slack's Web API and Socket Mode on loopback.
package fakeslack

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/testkit/fakechat"
)

// BotID is the bot's user id.
const BotID = "U0ERRANDBOT"

const (
	botToken = "xoxb-fake-bot-token"
	appToken = "xapp-fake-app-token"
)

// object is JSON as Slack writes it. The client library's types are kept out of the
// fake, so that they are tested too.
type object = map[string]any

// Fake is a fakechat.Fake. Slack has no blocking, so a removed private chat is that
// of a deactivated person. A removed group is archived.
type Fake struct {
	fakechat.Board
	fakechat.Shelf
	server *httptest.Server
	serial atomic.Int64
	lastTS atomic.Int64 // in microseconds

	filesDenied atomic.Bool

	mu       sync.Mutex
	channels map[string]*rate.Limiter
	private  map[string]string     // by user id
	said     map[chat.Address]bool // people's messages, as the threads that they could start
	blocks   map[string]string     // by ts
	files    map[string]*file
	written  []object // the events of people's messages, oldest first
	sockets  []*socket
	unacked  []*envelope
}

var _ fakechat.Fake = (*Fake)(nil)

// New starts a fake.
func New() *Fake {
	f := &Fake{
		channels: map[string]*rate.Limiter{},
		private:  map[string]string{},
		said:     map[chat.Address]bool{},
		blocks:   map[string]string{},
		files:    map[string]*file{},
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/api/{method}", f.serveAPI)
	mux.HandleFunc("POST /upload/{id}", f.serveUpload)
	mux.HandleFunc("GET /files-pri/{id}", f.serveFile)
	mux.HandleFunc("GET /link", f.serveSocket)
	f.server = httptest.NewServer(mux)
	return f
}

// Channel is as in fakechat.Fake.
func (f *Fake) Channel() string { return "slack" }

// Account is as in fakechat.Fake.
func (f *Fake) Account() chat.Account {
	return chat.Account{Token: botToken, AppToken: appToken, BaseURL: f.server.URL}
}

// Close is as in fakechat.Fake.
func (f *Fake) Close() {
	f.server.Close()
	f.Disconnect()
}

func (f *Fake) newID(prefix string) string { return fmt.Sprintf("%s%010d", prefix, f.serial.Add(1)) }

// newTS returns the present time, or just after the last that it gave.
func (f *Fake) newTS() string {
	for {
		last := f.lastTS.Load()
		micros := max(time.Now().UnixMicro(), last+1)
		if f.lastTS.CompareAndSwap(last, micros) {
			return fmt.Sprintf("%d.%06d", micros/1e6, micros%1e6)
		}
	}
}

func (f *Fake) newChannel(prefix string) chat.Address {
	id := f.newID(prefix)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.channels[id] = rate.NewLimiter(1, 20)
	return chat.Address{To: id}
}

// User is as in fakechat.Fake.
func (f *Fake) User() (string, chat.Address) {
	id, private := f.newID("U"), f.newChannel("D")
	f.mu.Lock()
	defer f.mu.Unlock()
	f.private[id] = private.To
	return id, private
}

// Group is as in fakechat.Fake.
func (f *Fake) Group() chat.Address { return f.newChannel("C") }

// Thread is as in fakechat.Fake.
func (f *Fake) Thread(group chat.Address) chat.Address {
	thread := chat.Address{To: group.To, Thread: f.newTS()}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.said[thread] = true
	return thread
}

// Missing is as in fakechat.Fake.
func (f *Fake) Missing() chat.Address { return chat.Address{To: f.newID("C")} }

// Say is as in fakechat.Fake. A mention outside a private chat makes two events.
func (f *Fake) Say(user string, in chat.Address, text string, mention bool) (redeliver func()) {
	return f.Send(user, in, fakechat.Draft{Text: text, Mention: mention})
}

// Send is as in fakechat.Fake.
func (f *Fake) Send(user string, in chat.Address, d fakechat.Draft) (redeliver func()) {
	text, mention := d.Text, d.Mention
	if d.ReplyTo != nil {
		in.Thread = cmp.Or(d.ReplyTo.In.Thread, d.ReplyTo.ID)
	}
	var files []object
	for _, file := range d.Files {
		address := f.server.URL + "/files-pri/" + f.Keep(file)
		files = append(files, object{"name": file.Name, "size": len(file.Data), "url_private": address})
		if file.Voice {
			files[len(files)-1]["subtype"] = "slack_audio"
		}
	}
	text = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text)
	if mention {
		text = "<@" + BotID + "> " + text
	} else if strings.HasPrefix(text, "/") {
		text = " " + text // Slack's client sends it no other way.
	}
	ts := f.Thread(in).Thread
	event := func(kind string) object {
		e := object{"type": kind, "user": user, "text": text, "channel": in.To, "ts": ts, "event_ts": ts}
		if in.Thread != "" {
			e["thread_ts"] = in.Thread
		}
		if files != nil {
			e["subtype"], e["files"] = "file_share", files
		}
		if d.Forward != "" {
			e["attachments"] = []object{{"is_share": true, "author_name": "A stranger", "text": d.Forward}}
		}
		_, bots := f.Find(in.To, in.Thread)
		if bots {
			e["parent_user_id"] = BotID
		}
		return e
	}
	message := event("message")
	f.mu.Lock()
	f.written = append(f.written, event("message"))
	f.mu.Unlock()
	if strings.HasPrefix(in.To, "D") {
		message["channel_type"] = "im"
		return f.event(message)
	}
	message["channel_type"] = "channel"
	redeliver = f.event(message)
	if mention {
		f.event(event("app_mention"))
	}
	return redeliver
}

// DenyFiles takes the scope files:read from the bot.
func (f *Fake) DenyFiles() { f.filesDenied.Store(true) }

// serveFile sends whoever may not read a file to the page for signing in.
func (f *Fake) serveFile(w http.ResponseWriter, r *http.Request) {
	data, found := f.Fetch(r.PathValue("id"))
	if !found || r.Header.Get("Authorization") != "Bearer "+botToken || f.filesDenied.Load() {
		http.Redirect(w, r, "/?redir="+r.URL.Path, http.StatusFound)
		return
	}
	_, _ = w.Write(data) // The caller may have gone.
}

// Event delivers an event of the Events API, given as JSON.
func (f *Fake) Event(event string) { f.event(json.RawMessage(event)) }

func (f *Fake) event(event any) (redeliver func()) {
	payload := object{"type": "event_callback", "event_id": f.newID("Ev"), "event": event}
	f.offer("events_api", payload)
	return func() { f.offer("events_api", payload) }
}

// Command has a person use the slash command /errand.
func (f *Fake) Command(user string, in chat.Address, text string) {
	f.offer("slash_commands", object{
		"command": "/errand", "text": text, "user_id": user, "user_name": nameOf(user),
		"channel_id": in.To, "trigger_id": f.newID(""), "is_enterprise_install": "false",
	})
}

// Press is as in fakechat.Fake. It can press a button that has since been removed,
// as a person whose screen lags can.
func (f *Fake) Press(user string, m fakechat.Message, label string) {
	f.mu.Lock()
	raw := f.blocks[m.ID]
	f.mu.Unlock()
	message := object{"type": "message", "user": BotID, "ts": m.ID, "text": m.Raw, "blocks": json.RawMessage(raw)}
	if m.In.Thread != "" {
		message["thread_ts"] = m.In.Thread
	}
	blocks, _ := parseBlocks(raw)
	for _, b := range blocks {
		for _, e := range b.Elements {
			if e.Text.Text != label {
				continue
			}
			f.offer("interactive", object{
				"type": "block_actions", "message": message,
				"user":      object{"id": user, "username": nameOf(user), "name": nameOf(user)},
				"channel":   object{"id": m.In.To},
				"container": object{"type": "message", "message_ts": m.ID, "channel_id": m.In.To},
				"actions":   []object{{"type": "button", "block_id": "b", "action_id": e.ActionID, "value": e.Value}},
			})
			return
		}
	}
	panic(fmt.Sprintf("fakeslack: message %s has no button %q", m.ID, label))
}

func nameOf(user string) string { return "person-" + strings.ToLower(user) }
