package slack

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/slack-go/slack"
	"github.com/slack-go/slack/socketmode"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/util/pace"
)

// commandPrefix starts the id of a slash command, in place of a channel.
const commandPrefix = "command:"

// listener is one call of Listen.
type listener struct {
	*service
	handler chat.Handler
	me      bot
	backoff pace.Backoff // between tries to connect
	answers sync.WaitGroup
}

func (s *service) Listen(ctx context.Context, h chat.Handler) error {
	if !s.listens {
		return &channel.Failure{Cause: withoutAppToken, Permanent: true}
	}
	l := &listener{service: s, handler: h, backoff: chat.Backoff}
	defer l.answers.Wait()
	for {
		err := l.connect(ctx)
		if ctx.Err() != nil {
			return nil
		}
		f := s.failure(err)
		if f.Permanent {
			return f
		}
		pause := l.backoff.Next()
		if pause < l.backoff.Max { // An outage is not worth a line every few seconds.
			s.log.Warn("cannot connect to Slack; trying again", "cause", f.Cause)
		}
		if !pace.Sleep(ctx, max(pause, f.RetryAfter)) {
			return nil
		}
	}
}

// connect listens until a connection cannot be made. The library replaces a lost
// socket at once, but after a failure its pauses would grow to five minutes.
func (l *listener) connect(ctx context.Context) (err error) {
	if l.me.id == "" {
		if l.me, err = l.whoAmI(ctx); err != nil {
			return err
		}
	}
	client := socketmode.New(l.api)
	running, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	var last error
	go func() {
		defer close(ended)
		last = client.RunContext(running)
	}()
	defer func() { cancel(); <-ended }()

	var overdue <-chan time.Time
	for {
		select {
		case <-ended:
			return aboutAppToken(l.failure(last))
		case <-overdue:
			return context.DeadlineExceeded
		case event := <-client.Events:
			switch event.Type {
			case socketmode.EventTypeConnecting:
				overdue = time.After(callTimeout)
			case socketmode.EventTypeConnected:
				overdue = nil
				l.backoff.Reset()
				if memory, ok := l.handler.(chat.Memory); ok {
					l.catchUp(ctx, memory)
				}
			case socketmode.EventTypeConnectionError:
				return aboutAppToken(l.failure(event.Data.(*slack.ConnectionErrorEvent).ErrorObj))
			default:
				l.handleEvent(ctx, client, event)
			}
		}
	}
}

// handleEvent offers an event until the handler has it, and only then acknowledges it.
// Waiting for Slack to repeat it would let later messages overtake.
func (l *listener) handleEvent(ctx context.Context, client *socketmode.Client, event socketmode.Event) {
	request := envelope(event)
	if request.EnvelopeID == "" {
		return
	}
	if l.retryUntilDone(ctx, func() error { return l.deliver(ctx, request, event.Data) }) {
		// An acknowledgement that is lost leads to a repeat with the same ID.
		soon, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = client.AckCtx(soon, request.EnvelopeID, nil)
	}
}

// retryUntilDone does a job until it succeeds, and reports false if ctx ended first.
func (l *listener) retryUntilDone(ctx context.Context, job func() error) bool {
	return chat.RetryUntilDone(ctx, job, func(err error) {
		l.log.Warn("cannot take a message from Slack; trying again", "cause", l.secrets.Hide(err.Error()))
	})
}

func (l *listener) deliver(ctx context.Context, request socketmode.Request, data any) error {
	switch data := data.(type) {
	case slack.SlashCommand:
		return l.command(ctx, data)
	case slack.InteractionCallback:
		return l.press(ctx, &data)
	}
	return l.handleMessage(ctx, messageIn(request))
}

func (l *listener) handleMessage(ctx context.Context, e message) error {
	m, ok := l.incoming(e)
	if !ok {
		return nil
	}
	m.SenderName = l.name(ctx, m.SenderID)
	return l.handler.Message(ctx, m)
}

// name is the person's name, or their id if Slack is slow to tell: an
// acknowledgement is due within three seconds.
func (l *listener) name(ctx context.Context, id string) string {
	known, ok := l.names.Load(id)
	if ok {
		return known.(string)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	name := id
	user, err := l.api.GetUserInfoContext(ctx, id)
	if err == nil && user.Name != "" {
		name = user.Name
	} else if code(err) == "" {
		return id
	}
	l.names.Store(id, name)
	return name
}

func (l *listener) command(ctx context.Context, c slack.SlashCommand) error {
	m := chat.Incoming{
		ID: commandPrefix + c.TriggerID, From: chat.Address{To: c.ChannelID}, Group: !isPrivate(c.ChannelID),
		Addressed: true,
		SenderID:  c.UserID, SenderName: c.UserName, Text: commandText(c.Text),
	}
	if !m.Group {
		// The command may have been typed in a chat with someone else, where the bot
		// cannot answer.
		own, err := l.resolve(ctx, c.UserID)
		if f, ok := errors.AsType[*channel.Failure](err); ok && !f.Permanent {
			return err
		}
		if err == nil {
			m.From.To = own
		}
	}
	return l.handler.Message(ctx, m)
}

func (l *listener) press(ctx context.Context, c *slack.InteractionCallback) error {
	if c.Type != slack.InteractionTypeBlockActions || len(c.ActionCallback.BlockActions) == 0 {
		return nil
	}
	from := chat.Address{To: c.Channel.ID}
	if c.Message.ThreadTimestamp != c.Message.Timestamp { // A thread's first message is not in it.
		from.Thread = c.Message.ThreadTimestamp
	}
	pressed, err := l.handler.Press(ctx, chat.Press{
		From:       from,
		SenderID:   c.User.ID,
		SenderName: c.User.Name,
		Data:       c.ActionCallback.BlockActions[0].Value,
	})
	if err != nil {
		return err
	}
	l.answers.Go(func() {
		var told, cleared error
		if pressed.Text != "" {
			told = l.send(ctx, func(ctx context.Context) error {
				_, err := l.api.PostEphemeralContext(ctx, from.To, c.User.ID,
					unmarked(chat.Post{Part: chat.Part{Plain: pressed.Text}}), inThread(from.Thread))
				return err
			})
		}
		if pressed.Settled {
			rest := slices.DeleteFunc(c.Message.Blocks.BlockSet, func(b slack.Block) bool {
				return b.BlockType() == slack.MBTAction
			})
			cleared = l.send(ctx, func(ctx context.Context) error {
				return l.update(ctx, from.To, c.Message.Timestamp, slack.MsgOptionText(c.Message.Text, false),
					slack.MsgOptionBlocks(rest...))
			})
		}
		if err := errors.Join(told, cleared); err != nil && ctx.Err() == nil {
			l.log.Warn("a press in Slack was taken, but not answered", "cause", err)
		}
	})
	return nil
}
