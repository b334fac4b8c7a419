package fakechat

import (
	"slices"
	"sync"
	"time"

	"github.com/errand-run/errand/internal/external/channel/chat"
)

// Board is the part of a Fake that does not depend on the protocol: what was posted, what was removed, and the
// faults to inject. The zero value is ready to embed.
type Board struct {
	mu       sync.Mutex
	messages []Message
	answers  []string
	removed  []chat.Address
	decide   func(Try) Fault
}

// Messages is as in Fake.
func (b *Board) Messages() []Message {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.messages)
}

// PressAnswers is as in Fake.
func (b *Board) PressAnswers() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.answers)
}

// Remove is as in Fake.
func (b *Board) Remove(a chat.Address) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.removed = append(b.removed, a)
}

// Restore is as in Fake.
func (b *Board) Restore(a chat.Address) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.removed = slices.DeleteFunc(b.removed, func(r chat.Address) bool { return r == a })
}

// Removed reports whether Remove is in force for a.
func (b *Board) Removed(a chat.Address) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Contains(b.removed, a)
}

// Trouble is as in Fake.
func (b *Board) Trouble(decide func(Try) Fault) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.decide = decide
}

// Decide returns the fault, if any, that a try meets. Call it with no lock held: a test's function may block, or
// use the fake.
func (b *Board) Decide(t Try) Fault {
	b.mu.Lock()
	decide := b.decide
	b.mu.Unlock()
	if decide == nil {
		return Fault{}
	}
	return decide(t)
}

// Add records a new message.
func (b *Board) Add(m Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	m.At = time.Now()
	b.messages = append(b.messages, m)
}

// Find returns the message with this id, if it is in the conversation to.
func (b *Board) Find(to, id string) (Message, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, m := range b.messages {
		if m.ID == id && m.In.To == to {
			return m, true
		}
	}
	return Message{}, false
}

// Edit changes a message, and counts that.
func (b *Board) Edit(id string, change func(*Message)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range b.messages {
		m := &b.messages[i]
		if m.ID == id {
			change(m)
			m.Edits++
		}
	}
}

// Delete takes a message away.
func (b *Board) Delete(id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.messages = slices.DeleteFunc(b.messages, func(m Message) bool { return m.ID == id })
}

// Answer records what was said to someone who pressed a button.
func (b *Board) Answer(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.answers = append(b.answers, text)
}
