package fakechat

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/testkit/rig"
)

// Bot is a chat.Service joined to a Fake for one test, and the Handler of what it receives.
type Bot struct {
	chat.Service
	// Refuse, if set before Start, can turn a message away.
	Refuse func(chat.Incoming) error

	t       *testing.T
	fake    Fake
	seen    sync.Map
	heard   chan chat.Incoming
	presses chan chat.Press
}

// NewBot connects to a fake, and closes it when the test ends.
func NewBot(t *testing.T, f Fake, connect func(chat.Account) chat.Service) *Bot {
	t.Cleanup(f.Close)
	return &Bot{
		Service: connect(f.Account()),
		t:       t,
		fake:    f,
		heard:   make(chan chat.Incoming, 100),
		presses: make(chan chat.Press, 100),
	}
}

// Start listens until stop is called, or the test ends.
func (b *Bot) Start() (stop func()) {
	b.t.Helper()
	ctx, cancel := context.WithCancel(b.t.Context())
	var listening sync.WaitGroup
	listening.Go(func() {
		err := b.Listen(ctx, b)
		if ctx.Err() == nil {
			b.t.Errorf("Listen returned %v", err)
		}
	})
	stop = func() { cancel(); listening.Wait() }
	b.t.Cleanup(stop)
	rig.Eventually(b.t, "the bot to listen", b.fake.Listening)
	return stop
}

// Message keeps a message for Next, unless one with its ID came before.
func (b *Bot) Message(_ context.Context, m chat.Incoming) error {
	if b.Refuse != nil {
		if err := b.Refuse(m); err != nil {
			return err
		}
	}
	_, repeat := b.seen.LoadOrStore(m.ID, true)
	if !repeat {
		b.heard <- m
	}
	return nil
}

// Press keeps a press for NextPress, and settles it.
func (b *Bot) Press(_ context.Context, p chat.Press) (chat.Pressed, error) {
	b.presses <- p
	return chat.Pressed{Text: "Took " + p.Data + ".", Settled: true}, nil
}

// Next waits for a new message.
func (b *Bot) Next() chat.Incoming {
	b.t.Helper()
	return next(b.t, b.heard)
}

// NextPress waits for a press.
func (b *Bot) NextPress() chat.Press {
	b.t.Helper()
	return next(b.t, b.presses)
}

func next[T any](t *testing.T, from <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-from:
	case <-time.After(time.Minute):
		t.Fatalf("no %T came", v)
	}
	return v
}

// Text makes a post of a short text, with a key of its own.
func (b *Bot) Text(markdown string) chat.Post {
	return chat.Post{Part: b.Render(markdown)[0], Key: rand.Text()}
}

// Send posts, and returns the message as the fake has it.
func (b *Bot) Send(to chat.Address, p chat.Post) Message {
	b.t.Helper()
	id, err := b.Post(b.t.Context(), to, p)
	if err != nil || id != b.Last().ID {
		b.t.Fatalf("Post = %q, %v; the last message is %+v", id, err, b.Last())
	}
	return b.Last()
}

// Last returns the newest message, if there is one.
func (b *Bot) Last() (m Message) {
	all := b.fake.Messages()
	if len(all) > 0 {
		m = all[len(all)-1]
	}
	return m
}

// Failure returns err, which must be a failure with a cause and no token.
func (b *Bot) Failure(err error) *channel.Failure {
	b.t.Helper()
	f, ok := errors.AsType[*channel.Failure](err)
	if !ok || f.Cause == "" {
		b.t.Fatalf("got %#v, want a failure", err)
	}
	for _, token := range []string{b.fake.Account().Token, b.fake.Account().AppToken} {
		if token != "" && strings.Contains(f.Cause, token) {
			b.t.Errorf("%q holds a token", f.Cause)
		}
	}
	return f
}
