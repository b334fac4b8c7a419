package discord

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/bwmarrin/discordgo"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
)

const (
	// In each conversation, the newest historyPages of historyPage messages are read.
	historyPage, historyPages = 100, 5
	// catchUpTime bounds how long new messages wait behind the search for missed ones.
	catchUpTime = time.Minute

	// An id holds the milliseconds since idEpoch, above its lowest idShift bits.
	idEpoch, idShift = 1420070400000, 22
)

// numericID returns an id as a number, which grows with time. It is 0 for what is no id.
func numericID(id string) uint64 {
	n, _ := strconv.ParseUint(id, 10, 64)
	return n
}

// catchUp hands on what was written since the last message that the handler took.
// A new session is sent none of that, so it is read from the history of each
// conversation that the handler knows. What also came on the socket comes twice.
func (l *listener) catchUp(ctx context.Context, memory chat.Memory, me user) error {
	past, err := memory.Past(ctx)
	if err != nil {
		return err
	}
	after := max(numericID(past.LastID), uint64(past.Earliest().UnixMilli()-idEpoch)<<idShift)
	reading, cancel := context.WithTimeout(ctx, catchUpTime)
	defer cancel()
	var missed []chat.Incoming
	var firstFailure error
	for _, c := range past.Conversations {
		found, err := l.messagesAfter(reading, c, after, me)
		missed = append(missed, found...)
		if !channel.IsPermanent(err) { // A chat that is gone has nothing to miss.
			firstFailure = cmp.Or(firstFailure, err)
		}
	}
	if firstFailure != nil && ctx.Err() == nil {
		l.log.Warn("cannot read all that was written on Discord while errand was away; some of it gets no answer",
			"cause", firstFailure)
	}
	// Oldest first, so that a catch-up after a crash can start from the last message that was handled.
	slices.SortFunc(missed, func(a, b chat.Incoming) int { return cmp.Compare(numericID(a.ID), numericID(b.ID)) })
	for _, m := range slices.CompactFunc(missed, func(a, b chat.Incoming) bool { return a.ID == b.ID }) {
		l.retryUntilDone(ctx, func() error { return l.handler.Message(ctx, m) })
	}
	return nil
}

// messagesAfter returns people's messages after an id, newest first.
func (l *listener) messagesAfter(
	ctx context.Context, c chat.Conversation, after uint64, me user,
) (found []chat.Incoming, err error) {
	id, err := l.resolve(ctx, c.Address)
	if err != nil {
		return nil, err
	}
	newest := discordgo.EndpointChannelMessages(id) + "?limit=" + strconv.Itoa(historyPage)
	for n, url := 0, newest; n < historyPages; n++ {
		var page []received
		err := chat.RetryRead(ctx, func() error {
			_, err := l.call(ctx, request{method: http.MethodGet, url: url, bucket: "read " + id, list: &page})
			return err
		})
		if err != nil {
			return found, err
		}
		for _, m := range page {
			if numericID(m.ID) <= after {
				return found, nil
			}
			in, ok := l.incoming(m, me)
			if ok {
				in.Group = c.Group // Only an event says which server a message is in.
				found = append(found, in)
			}
			url = newest + "&before=" + m.ID
		}
		if len(page) < historyPage {
			return found, nil
		}
	}
	return found, errors.New("a conversation has had more than " + strconv.Itoa(historyPages*historyPage) + " messages")
}
