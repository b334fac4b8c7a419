package slack

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
)

const (
	// In each conversation, up to historyPages of historyPage messages are read.
	historyPage, historyPages = 100, 5
	// maxThreads is how many of the latest threads are read. Slack allows about 50 a minute.
	maxThreads = 20
	// catchUpTime bounds how long new messages wait behind the search for missed ones.
	catchUpTime = 15 * time.Second
)

// timestamp writes a time as Slack does. Such texts sort as their times do.
func timestamp(t time.Time) string { return fmt.Sprintf("%d.%06d", t.Unix(), t.Nanosecond()/1000) }

// catchUp hands on what was written since the last message that the handler took. Slack gives
// up on an event within minutes, so that is read from the history of each conversation that the
// handler knows. What also comes on the socket comes twice.
func (l *listener) catchUp(ctx context.Context, memory chat.Memory) {
	var past chat.Past
	l.retryUntilDone(ctx, func() (err error) {
		past, err = memory.Past(ctx)
		return err
	})
	after := max(lastTaken(past), timestamp(past.Earliest()))
	reading, cancel := context.WithTimeout(ctx, catchUpTime)
	defer cancel()
	var missed []message
	var firstFailure error
	for _, in := range placesToRead(past) {
		found, err := l.messagesAfter(reading, in, after)
		missed = append(missed, found...)
		// A conversation that is gone, or that the bot may not read, has nothing for it.
		if !channel.IsPermanent(err) {
			firstFailure = cmp.Or(firstFailure, err)
		}
	}
	if firstFailure != nil && ctx.Err() == nil {
		l.log.Warn("cannot read all that was written on Slack while errand was away; some of it gets no answer",
			"cause", firstFailure)
	}
	// Oldest first, so that a catch-up after a crash can start from the last message that was handled.
	slices.SortFunc(missed, func(a, b message) int {
		return cmp.Or(cmp.Compare(a.TS, b.TS), cmp.Compare(a.Channel, b.Channel))
	})
	for _, m := range slices.CompactFunc(missed,
		func(a, b message) bool { return a.TS == b.TS && a.Channel == b.Channel }) {
		l.retryUntilDone(ctx, func() error { return l.handleMessage(ctx, m) })
	}
}

// lastTaken returns the timestamp of the last message that the handler took, or "".
func lastTaken(past chat.Past) string {
	if strings.HasPrefix(past.LastID, commandPrefix) { // A slash command has none.
		return timestamp(past.LastAt)
	}
	_, ts, _ := strings.Cut(past.LastID, ":")
	return ts
}

// placesToRead returns each known channel and private chat, and then the latest threads. A
// channel's history leaves out the replies in its threads.
func placesToRead(past chat.Past) []chat.Address {
	var channels, threads []chat.Address
	for _, c := range past.Conversations {
		whole := chat.Address{To: c.To}
		if !slices.Contains(channels, whole) {
			channels = append(channels, whole)
		}
		if c.Thread != "" && len(threads) < maxThreads {
			threads = append(threads, c.Address)
		}
	}
	return append(channels, threads...)
}

// messagesAfter returns the messages in a channel or a thread after a timestamp.
func (l *listener) messagesAfter(ctx context.Context, in chat.Address, after string) (found []message, err error) {
	if in.To, err = l.resolve(ctx, in.To); err != nil {
		return nil, err
	}
	var cursor string
	for range historyPages {
		var page []slack.Message
		if page, cursor, err = l.history(ctx, in, after, cursor); err != nil {
			return found, err
		}
		for _, m := range page {
			if m.Timestamp > after { // A thread's first message comes whatever its age.
				found = append(found, asEvent(in.To, m))
			}
		}
		if cursor == "" {
			return found, nil
		}
	}
	return found, fmt.Errorf("a conversation has had more than %d messages", historyPages*historyPage)
}

// history returns a page of a channel or a thread, and the cursor of the next.
func (l *listener) history(
	ctx context.Context, in chat.Address, after, cursor string,
) (page []slack.Message, next string, err error) {
	read := func(ctx context.Context) (err error) {
		if in.Thread != "" {
			page, _, next, err = l.api.GetConversationRepliesContext(ctx, &slack.GetConversationRepliesParameters{
				ChannelID: in.To, Timestamp: in.Thread, Oldest: after, Cursor: cursor, Limit: historyPage,
			})
			return err
		}
		answer, err := l.api.GetConversationHistoryContext(ctx, &slack.GetConversationHistoryParameters{
			ChannelID: in.To, Oldest: after, Cursor: cursor, Limit: historyPage,
		})
		if err == nil {
			page, next = answer.Messages, answer.ResponseMetaData.NextCursor
		}
		return err
	}
	err = chat.RetryRead(ctx, func() error { return l.query(ctx, read) })
	return page, next, err
}

// asEvent returns a message of the history as it was when its event was sent.
func asEvent(channelID string, m slack.Message) message {
	var e message
	raw, _ := json.Marshal(m) // It was read from JSON, and has an event's fields.
	_ = json.Unmarshal(raw, &e)
	e.Channel = channelID
	if e.Thread == e.TS { // A thread's first message is not in it.
		e.Thread = ""
	}
	return e
}
