// Package chat says what a chat service must do for errand, and keeps the list of those that do. Each service is
// a package beside this one; package hub sends and listens through them.
package chat

import (
	"context"
	"log/slog"
	"strings"
	"time"
)

// Account is what it takes to be one bot on one service.
type Account struct {
	Token string
	// AppToken is Slack's second token, for Socket Mode. Without it the account can
	// only send.
	AppToken string
	// BaseURL may be empty, for the real service.
	BaseURL string
	Log     *slog.Logger
}

// Service is one account's connection. It is safe for concurrent use, keeps within
// the service's rate limits by waiting, and makes one try at each call. Its errors
// are *channel.Failure, with the service's own words and no token.
type Service interface {
	// Check tests the tokens, and returns the bot's name.
	Check(ctx context.Context) (string, error)
	// Render turns Markdown into the service's markup, in as many parts as its limit
	// calls for. The same text always gives the same parts.
	Render(markdown string) []Part
	// Post sends one message, and returns what Edit needs to find it.
	Post(ctx context.Context, to Address, p Post) (messageID string, err error)
	// Edit replaces the text of a message.
	Edit(ctx context.Context, to Address, messageID string, p Part) error
	// Upload sends a file, as the kind of attachment that suits it.
	Upload(ctx context.Context, to Address, f File) error
	// Listen gives what arrives to h, in order, and reconnects by itself. It returns
	// when ctx ends, or with a failure that trying again would not mend.
	Listen(ctx context.Context, h Handler) error
}

// Address is a conversation within an account.
type Address struct {
	To string
	// Thread is a thread or topic there, or empty.
	Thread string
}

// Part is as much text as one message holds.
type Part struct {
	Markup string
	// Plain is the same without markup, for when the service refuses that.
	Plain string
}

// Post is one message.
type Post struct {
	Part
	// Key is the same on every try at this message, and differs for any other.
	Key     string
	Buttons []Button
}

// Button is a button under a message.
type Button struct {
	Label string
	// Data comes back in a Press. It is at most 64 bytes of ASCII.
	Data string
}

// File is an attachment.
type File struct {
	Name string
	Data []byte
	// Key is as in Post.
	Key string
}

// Handler takes what arrives. Nothing is acknowledged to the service until its
// method has returned nil, and after an error it is offered again.
type Handler interface {
	Message(ctx context.Context, m Incoming) error
	// Press returns a few words for whoever pressed.
	Press(ctx context.Context, p Press) (Pressed, error)
}

// Memory is a Handler that knows what it has taken. A service that keeps no updates for
// a bot that is away uses it to find what was missed.
type Memory interface {
	Past(ctx context.Context) (Past, error)
}

// MaxMissedAge is the age past which a missed message is left unanswered, as it is on Telegram.
const MaxMissedAge = 24 * time.Hour

// Past is what an account has received so far.
type Past struct {
	// LastID is that of the last message that was taken, or empty if none is remembered.
	LastID string
	// LastAt is when that was taken.
	LastAt time.Time
	// RestoredAt is when the record of what was taken last went back to a backup, if it has.
	// What was written before then may have been answered, and must not be read again.
	RestoredAt time.Time
	// Conversations are where people are likely to have written since.
	Conversations []Conversation
}

// Earliest returns the time before which no message counts as missed.
func (p Past) Earliest() time.Time {
	oldest := time.Now().Add(-MaxMissedAge)
	if p.RestoredAt.After(oldest) {
		return p.RestoredAt
	}
	return oldest
}

// Conversation is an Address, with the Group that an Incoming from it has.
type Conversation struct {
	Address
	Group bool
}

// Incoming is a message from a person. Those of bots never get this far.
type Incoming struct {
	// ID is the same when the service delivers the message again, by whatever event,
	// and is unique within the account.
	ID string
	// From is where an answer goes.
	From Address
	// Group is set unless the conversation is between the sender and the bot alone.
	Group bool
	// Addressed is set if the message mentions the bot or replies to it, or is a
	// command that names no other bot.
	Addressed bool

	SenderID, SenderName string
	// Text is as the person typed it, less the mention of the bot. "/tasks@bot" is
	// "/tasks". A link's target follows its words. What is neither words nor a file,
	// such as a location, shows as a note in brackets.
	Text  string
	Files []Attachment
	// Quotes are the messages that it forwards, and the previews and cards under it.
	Quotes []Quote
	// Reply is nil unless it replies to a message.
	Reply *Reply
}

// IsEmpty reports whether a message shows nothing. A bare mention of the bot in a reply shows what it replies to.
func (m Incoming) IsEmpty() bool {
	return strings.TrimSpace(m.Text) == "" && len(m.Files) == 0 && len(m.Quotes) == 0 && m.Reply == nil
}

// Press is a press of a Button.
type Press struct {
	From                 Address
	SenderID, SenderName string
	Data                 string
}

// Pressed is what came of a Press.
type Pressed struct {
	Text string
	// Settled means that the buttons have no more use, and can be removed.
	Settled bool
}
