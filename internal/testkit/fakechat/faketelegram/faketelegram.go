// Package faketelegram is Telegram's Bot API on loopback, with its limits and its
// words for refusing.
package faketelegram

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/go-telegram/bot/models"
	"golang.org/x/time/rate"

	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/testkit/fakechat"
)

// The bot.
const (
	BotID   = 7000000001
	BotName = "errand_test_bot"
	token   = "7000000001:AAFake-telegram_secret-0123456789ab"
)

// Fake is a fakechat.Fake. Its groups are forums whose topics the bot opened, and
// the bot hears all that is said in them.
type Fake struct {
	fakechat.Shelf
	server *httptest.Server
	closed chan struct{}
	close  sync.Once

	mu       sync.Mutex
	serial   int64
	rooms    map[string]*room
	messages []*message
	overall  *rate.Limiter
	decide   func(fakechat.Try) fakechat.Fault
	calls    []string

	updates []models.Update
	// poller is the getUpdates call that is waiting, if any.
	poller  *poller
	queries map[string]bool
	answers []string
}

var _ fakechat.Fake = (*Fake)(nil)

type room struct {
	chat        models.Chat
	lastMessage int
	// topics is false for one that was deleted.
	topics  map[string]bool
	removed bool
	movedTo int64
	limiter *rate.Limiter
}

type message struct {
	fakechat.Message
	wire models.Message
	// data outlives the buttons, as they do on a screen that is behind.
	data map[string]string
}

// New starts a fake.
func New() *Fake {
	f := &Fake{
		closed:  make(chan struct{}),
		serial:  1000,
		rooms:   map[string]*room{},
		queries: map[string]bool{},
		overall: rate.NewLimiter(35, 60),
	}
	f.server = httptest.NewServer(http.HandlerFunc(f.serve))
	return f
}

// Channel is "telegram".
func (f *Fake) Channel() string { return "telegram" }

// Account has the fake's address and token.
func (f *Fake) Account() chat.Account { return chat.Account{Token: token, BaseURL: f.server.URL} }

// Close ends any poll, and stops the fake.
func (f *Fake) Close() {
	f.close.Do(func() { close(f.closed) })
	f.server.Close()
}

func (f *Fake) lock() (unlock func()) {
	f.mu.Lock()
	return f.mu.Unlock
}

func (f *Fake) next() int64 {
	f.serial++
	return f.serial
}

func (f *Fake) addRoom(c models.Chat) chat.Address {
	id := strconv.FormatInt(c.ID, 10)
	f.rooms[id] = &room{chat: c, lastMessage: 1, topics: map[string]bool{}, limiter: rate.NewLimiter(1.1, 20)}
	return chat.Address{To: id}
}

func (f *Fake) room(a chat.Address) *room {
	if f.rooms[a.To] == nil {
		panic("faketelegram: there is no chat " + a.To)
	}
	return f.rooms[a.To]
}

// User makes a person, whose id is that of their private chat too.
func (f *Fake) User() (string, chat.Address) {
	defer f.lock()()
	a := f.addRoom(models.Chat{ID: f.next(), Type: models.ChatTypePrivate})
	return a.To, a
}

// Group makes a forum.
func (f *Fake) Group() chat.Address {
	defer f.lock()()
	return f.addRoom(models.Chat{ID: -1001000000000 - f.next(), Type: models.ChatTypeSupergroup, IsForum: true})
}

// Thread makes a topic.
func (f *Fake) Thread(group chat.Address) chat.Address {
	defer f.lock()()
	r := f.room(group)
	r.lastMessage++
	topic := strconv.Itoa(r.lastMessage)
	r.topics[topic] = true
	return chat.Address{To: group.To, Thread: topic}
}

// Missing is a chat that does not exist.
func (f *Fake) Missing() chat.Address { return chat.Address{To: "999999999"} }

// Migrate turns a group into a supergroup, and returns that.
func (f *Fake) Migrate(group chat.Address) chat.Address {
	to := f.Group()
	defer f.lock()()
	f.room(group).movedTo = f.room(to).chat.ID
	return to
}

// Remove deletes a topic, has a person block the bot, or has a group throw it out.
func (f *Fake) Remove(a chat.Address) { f.setRemoved(a, true) }

// Restore undoes Remove.
func (f *Fake) Restore(a chat.Address) { f.setRemoved(a, false) }

func (f *Fake) setRemoved(a chat.Address, removed bool) {
	defer f.lock()()
	if a.Thread == "" {
		f.room(a).removed = removed
	} else {
		f.room(a).topics[a.Thread] = !removed
	}
}

// Trouble has decide choose the fate of each post, edit and upload. decide may call
// the fake.
func (f *Fake) Trouble(decide func(fakechat.Try) fakechat.Fault) {
	defer f.lock()()
	f.decide = decide
}

// Messages returns what the bot has posted. Their ids are unique only within a chat.
func (f *Fake) Messages() []fakechat.Message {
	defer f.lock()()
	all := make([]fakechat.Message, len(f.messages))
	for i, m := range f.messages {
		all[i] = m.Message
	}
	return all
}

// PressAnswers returns what was said to those who pressed a button.
func (f *Fake) PressAnswers() []string {
	defer f.lock()()
	return slices.Clone(f.answers)
}

// Calls returns the method of each post, edit and upload that was tried.
func (f *Fake) Calls() []string {
	defer f.lock()()
	return slices.Clone(f.calls)
}

// Listening reports whether a poll is waiting.
func (f *Fake) Listening() bool {
	defer f.lock()()
	return f.poller != nil
}

func botUser() *models.User {
	return &models.User{ID: BotID, IsBot: true, FirstName: "errand", Username: BotName}
}

func (f *Fake) person(id string) models.User {
	return models.User{ID: f.room(chat.Address{To: id}).chat.ID, FirstName: "User", LastName: id}
}

// newMessage gives a message its place in a chat.
func (f *Fake) newMessage(in chat.Address, from *models.User) models.Message {
	r := f.room(in)
	r.lastMessage++
	m := models.Message{ID: r.lastMessage, Date: int(time.Now().Unix()), Chat: r.chat, From: from}
	if topic, err := strconv.Atoi(in.Thread); err == nil {
		m.IsTopicMessage, m.MessageThreadID = true, topic
		m.ReplyToMessage = &models.Message{
			ID:                topic,
			Date:              m.Date,
			Chat:              r.chat,
			From:              botUser(),
			ForumTopicCreated: &models.ForumTopicCreated{Name: "Topic"},
		}
	}
	return m
}

// Say has a person write. A command mentions the bot as in "/tasks@bot".
func (f *Fake) Say(user string, in chat.Address, text string, mention bool) (redeliver func()) {
	return f.Send(user, in, fakechat.Draft{Text: text, Mention: mention})
}

// Send is as in fakechat.Fake. Several files make an album.
func (f *Fake) Send(user string, in chat.Address, d fakechat.Draft) (redeliver func()) {
	text, mention := d.Text, d.Mention
	if mention {
		command := regexp.MustCompile(`^/\w+\b`).FindString(text)
		if command != "" {
			text = command + "@" + BotName + text[len(command):]
		} else {
			text = "@" + BotName + " " + text
		}
	}
	defer f.lock()()
	m := f.newMessage(in, new(f.person(user)))
	m.Text = text
	for _, at := range regexp.MustCompile(`\B(/\w+(@\w+)?|@\w+)`).FindAllStringIndex(text, -1) {
		e := models.MessageEntity{
			Type:   models.MessageEntityTypeMention,
			Offset: units(text[:at[0]]),
			Length: at[1] - at[0],
		}
		if text[at[0]] == '/' {
			e.Type = models.MessageEntityTypeBotCommand
		}
		m.Entities = append(m.Entities, e)
	}
	if d.ReplyTo != nil {
		m.ReplyToMessage = new(f.find(in.To, d.ReplyTo.ID).wire)
	}
	if d.Forward != "" {
		m.Text, m.Entities, m.ForwardOrigin = d.Forward, nil, &models.MessageOrigin{
			Type:                    models.MessageOriginTypeHiddenUser,
			MessageOriginHiddenUser: &models.MessageOriginHiddenUser{SenderUserName: "A stranger"},
		}
	}
	parts := []*models.Message{&m}
	for i, file := range d.Files {
		if i > 0 {
			parts = append(parts, new(f.newMessage(in, m.From)))
			m.MediaGroupID = in.To + strconv.Itoa(m.ID)
			parts[i].MediaGroupID = m.MediaGroupID
		}
		f.attach(parts[i], file)
	}
	offer := func(parts []*models.Message) {
		for _, part := range parts {
			f.offer(models.Update{Message: part})
		}
	}
	offer(parts[:1])
	// The rest of an album comes too late for a poll that is waiting.
	f.mu.Unlock()
	time.Sleep(time.Duration(len(parts)-1) * 20 * time.Millisecond)
	f.mu.Lock()
	offer(parts[1:])
	return func() {
		defer f.lock()()
		offer(parts)
	}
}

// Press has a person press a button, even one that has since been removed.
func (f *Fake) Press(user string, on fakechat.Message, label string) {
	defer f.lock()()
	m := f.find(on.In.To, on.ID)
	if m == nil || m.data[label] == "" {
		panic("faketelegram: message " + on.ID + " has no button " + label)
	}
	id := strconv.FormatInt(f.next(), 10)
	f.queries[id] = true
	f.offer(models.Update{CallbackQuery: &models.CallbackQuery{
		ID: id, From: f.person(user), Data: m.data[label],
		Message: models.MaybeInaccessibleMessage{
			Type:    models.MaybeInaccessibleMessageTypeMessage,
			Message: new(m.wire),
		},
	}})
}

func (f *Fake) find(chatID, id string) *message {
	for _, m := range slices.Backward(f.messages) {
		if m.In.To == chatID && m.ID == id {
			return m
		}
	}
	return nil
}
