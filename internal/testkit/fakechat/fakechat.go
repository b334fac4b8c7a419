// Package fakechat says what the fakes of chat services have in common, so that one
// test can run against each. Every fake is a package below this one, and speaks its
// service's HTTP and WebSocket protocols on loopback.
package fakechat

import (
	"time"

	"github.com/errand-run/errand/internal/external/channel/chat"
)

// Fake is one service with one bot. It is safe for concurrent use.
type Fake interface {
	// Channel is the service's name in the config, such as "telegram".
	Channel() string
	// Account has the address and the tokens that the fake accepts.
	Account() chat.Account
	Close()

	// User makes a person, and returns their id and their private chat with the bot.
	User() (id string, private chat.Address)
	// Group makes a group that the bot is in, and Thread makes a thread in one.
	Group() chat.Address
	Thread(group chat.Address) chat.Address
	// Missing returns an address of the right form that does not exist.
	Missing() chat.Address

	// Say has a person write, mentioning the bot or not. A message that comes while
	// the bot is away is kept as far as the real service keeps it. redeliver offers
	// the same message again, as the service does when an acknowledgement is lost.
	Say(user string, in chat.Address, text string, mention bool) (redeliver func())
	// Send is Say for a message with more than text.
	Send(user string, in chat.Address, d Draft) (redeliver func())
	// Downloads counts the times that the bot has fetched a person's file.
	Downloads() int
	// Press has a person press the button with this label.
	Press(user string, m Message, label string)
	// Listening reports whether the bot is connected or polling.
	Listening() bool

	// Messages returns all that the bot has posted, in order, as it stands after edits.
	Messages() []Message
	// PressAnswers returns what was said to those who pressed a button.
	PressAnswers() []string

	// Remove deletes a thread or, given a private chat, has its person block the bot.
	// Restore undoes that.
	Remove(chat.Address)
	Restore(chat.Address)
	// Trouble injects faults: from now on, decide is called for each post, edit and upload. nil stops that.
	Trouble(decide func(Try) Fault)
}

// Message is something that the bot posted.
type Message struct {
	ID string
	In chat.Address
	At time.Time
	// Text is what a reader sees, and Raw is what was sent.
	Text, Raw string
	// Pings is set if the message would notify everyone, a role or a person.
	Pings   bool
	Buttons []string
	Edits   int
	// FileName and File are set for an attachment.
	FileName string
	File     []byte
}

// Try is a request to post, edit or upload.
type Try struct {
	In           chat.Address
	Raw          string
	Edit, Upload bool
}

// Fault is what goes wrong with a Try. The zero value is nothing.
type Fault struct {
	Kind FaultKind
	// RetryAfter is for RateLimit.
	RetryAfter time.Duration
}

// FaultKind is a way to fail.
type FaultKind int

// The faults.
const (
	None        FaultKind = iota
	RateLimit             // a 429; nothing is posted
	ServerError           // a 500; nothing is posted
	DropBefore            // the connection closes; nothing is posted
	DropAfter             // it is posted, and the connection closes with no answer
	Refuse                // an error that is permanent
)
