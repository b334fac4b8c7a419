// Package fakediscord is Discord's REST API and gateway on loopback.
package fakediscord

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/testkit/fakechat"
)

// BotID is the bot's user id, and that of its application.
const BotID = "900000000000000001"

const (
	guildID = "900000000000000002"
	token   = "fake.discord-bot.token"
	// signature is in the address of each file.
	signature = "5ec2e7"
)

// object is JSON as Discord writes it. The client library's types are kept out of the
// fake, so that they are tested too.
type object = map[string]any

// Fake is a fakechat.Fake. A thread is a channel, so its address has no Thread.
type Fake struct {
	fakechat.Board
	fakechat.Shelf
	server *httptest.Server
	serial atomic.Int64

	mu           sync.Mutex
	channels     map[string]string   // the person in a private chat, or ""
	history      map[string][]object // people's messages, by channel
	buttons      map[string][]button
	nonces       map[string]string
	windows      map[string]*window
	interactions map[string]*interaction // by token
	sessions     map[string]*session
	sockets      map[*socket]bool
	denyContent  bool
	interrupt    bool
}

type interaction struct {
	message  string
	at       time.Time
	answered bool
}

var _ fakechat.Fake = (*Fake)(nil)

// New starts a fake.
func New() *Fake {
	f := &Fake{
		channels:     map[string]string{},
		history:      map[string][]object{},
		buttons:      map[string][]button{},
		nonces:       map[string]string{},
		windows:      map[string]*window{},
		interactions: map[string]*interaction{},
		sessions:     map[string]*session{},
		sockets:      map[*socket]bool{},
	}
	f.server = httptest.NewServer(f.routes())
	return f
}

func (f *Fake) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /socket/", f.serveSocket)
	mux.HandleFunc("GET "+resumePath+"/", f.serveSocket)
	mux.HandleFunc("GET /attachments/{id}", f.serveFile)
	mux.Handle("GET /api/{v}/gateway", route(func(r *http.Request) reply {
		return ok(object{"url": "ws://" + r.Host + "/socket"})
	}))
	mux.Handle("GET /api/{v}/users/@me", f.asBot(func(*http.Request) reply { return ok(user(BotID)) }))
	mux.Handle("POST /api/{v}/users/@me/channels", f.asBot(f.openPrivate))
	mux.Handle("POST /api/{v}/channels/{channel}/messages", f.asBot(f.inChannel(f.post)))
	mux.Handle("GET /api/{v}/channels/{channel}/messages", f.asBot(f.inChannel(f.readHistory)))
	mux.Handle("PATCH /api/{v}/channels/{channel}/messages/{message}", f.asBot(f.inChannel(f.edit)))
	mux.Handle("POST /api/{v}/interactions/{id}/{token}/callback", route(f.callback))
	mux.Handle("POST /api/{v}/webhooks/"+BotID+"/{token}", route(f.followUp))
	mux.Handle("PATCH /api/{v}/webhooks/"+BotID+"/{token}/messages/@original", route(f.followUp))
	return mux
}

// Channel is as in fakechat.Fake.
func (f *Fake) Channel() string { return "discord" }

// Account is as in fakechat.Fake.
func (f *Fake) Account() chat.Account { return chat.Account{Token: token, BaseURL: f.server.URL} }

// Close is as in fakechat.Fake.
func (f *Fake) Close() {
	f.server.Close()
	f.Disconnect()
}

func (f *Fake) newID() string { return strconv.FormatInt(1e18+f.serial.Add(1), 10) }

func (f *Fake) newChannel(person string) chat.Address {
	id := f.newID()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.channels[id] = person
	return chat.Address{To: id}
}

func (f *Fake) isPrivate(channel string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.channels[channel] != ""
}

// User is as in fakechat.Fake.
func (f *Fake) User() (string, chat.Address) {
	id := f.newID()
	return id, f.newChannel(id)
}

// Group is as in fakechat.Fake.
func (f *Fake) Group() chat.Address { return f.newChannel("") }

// Thread is as in fakechat.Fake.
func (f *Fake) Thread(chat.Address) chat.Address { return f.newChannel("") }

// Missing is as in fakechat.Fake.
func (f *Fake) Missing() chat.Address { return chat.Address{To: f.newID()} }

// Say is as in fakechat.Fake. Only a session that is resumed is sent what was said while
// the bot was away; any other must read the history.
func (f *Fake) Say(person string, in chat.Address, text string, mention bool) (redeliver func()) {
	return f.Send(person, in, fakechat.Draft{Text: text, Mention: mention})
}

// Send is as in fakechat.Fake.
func (f *Fake) Send(person string, in chat.Address, d fakechat.Draft) (redeliver func()) {
	text, mention := d.Text, d.Mention
	mentions := []object{}
	if mention {
		text, mentions = "<@"+BotID+"> "+text, append(mentions, user(BotID))
	}
	m := object{"id": f.idAt(time.Now()), "type": 0, "author": user(person), "content": text, "mentions": mentions}
	attachments := []object{}
	for _, file := range d.Files {
		address := f.server.URL + "/attachments/" + f.Keep(file) + "?hm=" + signature
		attachments = append(attachments, object{"filename": file.Name, "size": len(file.Data), "url": address})
		if file.Voice {
			m["flags"] = 1 << 13
		}
	}
	m["attachments"] = attachments
	if d.ReplyTo != nil {
		m["type"], m["message_reference"] = 19, object{"type": 0, "message_id": d.ReplyTo.ID}
		m["referenced_message"] = object{"id": d.ReplyTo.ID, "author": user(BotID), "content": d.ReplyTo.Raw}
	}
	if d.Forward != "" {
		m["message_reference"] = object{"type": 1, "message_id": f.newID()}
		m["message_snapshots"] = []object{{"message": object{"type": 0, "content": d.Forward}}}
	}
	f.remember(in.To, m)
	f.announce(in.To, m)
	return func() { f.announce(in.To, m) }
}

// serveFile wants a signed address, and must not be shown the bot's token.
func (f *Fake) serveFile(w http.ResponseWriter, r *http.Request) {
	data, found := f.Fetch(r.PathValue("id"))
	if !found || r.FormValue("hm") != signature || r.Header.Get("Authorization") != "" {
		http.Error(w, "This content is no longer available.", http.StatusNotFound)
		return
	}
	_, _ = w.Write(data) // The caller may have gone.
}

// Event delivers a MESSAGE_CREATE, given as JSON.
func (f *Fake) Event(message string) { f.dispatch("MESSAGE_CREATE", 0, json.RawMessage(message)) }

func (f *Fake) announce(channel string, m object) {
	event, intents := object{"channel_id": channel}, directMessages
	if !f.isPrivate(channel) {
		event["guild_id"], intents = guildID, guildMessages
		mentions, _ := m["mentions"].([]object)
		if len(mentions) == 0 {
			intents |= messageContent
		}
	}
	maps.Copy(event, m)
	f.dispatch("MESSAGE_CREATE", intents, event)
}

// Press is as in fakechat.Fake. It can press a button that has since been removed,
// as a person whose screen lags can.
func (f *Fake) Press(person string, m fakechat.Message, label string) {
	id := f.newID()
	event := object{
		"id": id, "application_id": BotID, "type": 3, "token": "interaction-" + id,
		"channel_id": m.In.To, "message": object{"id": m.ID, "channel_id": m.In.To, "content": m.Raw},
	}
	if f.isPrivate(m.In.To) {
		event["user"] = user(person)
	} else {
		event["guild_id"], event["member"] = guildID, object{"user": user(person)}
	}
	f.mu.Lock()
	f.interactions["interaction-"+id] = &interaction{message: m.ID, at: time.Now()}
	buttons := f.buttons[m.ID]
	f.mu.Unlock()
	for _, b := range buttons {
		if b.Label == label {
			event["data"] = object{"component_type": 2, "custom_id": b.CustomID}
			f.dispatch("INTERACTION_CREATE", 0, event)
			return
		}
	}
	panic(fmt.Sprintf("fakediscord: message %s has no button %q", m.ID, label))
}

func user(id string) object {
	if id == BotID {
		return object{"id": id, "username": "errand", "bot": true}
	}
	return object{"id": id, "username": "person-" + id}
}

// Unacked counts the presses that the bot has yet to acknowledge.
func (f *Fake) Unacked() (n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, i := range f.interactions {
		if !i.answered {
			n++
		}
	}
	return n
}
