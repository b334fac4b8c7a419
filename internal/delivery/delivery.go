// Package delivery empties the outbox. Each notice is sent at least once, under
// one id, or the ledger says why not. A notice is repeated only when a send got
// no answer, or when the gateway died between a send and its record.
//
// Each destination has its own goroutine, so one that is dead delays no other.
package delivery

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

const (
	// giveUpAfter is how long temporary failures are retried. A notice that is older
	// than that when its turn comes still gets minAttempts.
	giveUpAfter = 24 * time.Hour
	minAttempts = 5
	maxDelay    = time.Minute
	// shutdownGrace lets a send finish when the gateway stops, sparing a repeat.
	shutdownGrace = time.Second
	// ledgerRetry is the pause after the ledger failed.
	ledgerRetry = time.Second
)

// Outbox sends the notices that the ledger has enqueued.
type Outbox struct {
	Ledger *ledger.Ledger
	// Senders are the channels, by the name that an origin has for them.
	Senders map[string]channel.Sender
	// Address returns where a task's notices go, with any secret that the ledger
	// has masked.
	Address func(context.Context, task.Task) (string, error)
	// Fetch returns where a file that is to be attached can be read here.
	Fetch func(ctx context.Context, path string) (string, error)
	// Has reports whether a duty is this gateway's, as all are outside a fleet.
	Has     func(duty string) bool
	Secrets func() secret.Set
	Log     *slog.Logger
}

// Run delivers until ctx ends.
func (o *Outbox) Run(ctx context.Context) {
	enqueued, stop := o.Ledger.Watch(ledger.TopicOutbox)
	defer stop()
	var wg sync.WaitGroup
	defer wg.Wait()
	var draining sync.Map // the destinations that have a goroutine
	for {
		var retry <-chan time.Time
		destinations, err := o.Ledger.Destinations(ctx)
		if err != nil {
			o.warn(ctx, err)
			retry = time.After(ledgerRetry)
		}
		for _, destination := range destinations {
			if !o.Has(fleet.DutyOf(destination)) {
				continue
			}
			_, taken := draining.LoadOrStore(destination, true)
			if taken {
				continue
			}
			wg.Go(func() {
				o.drain(ctx, destination)
				draining.Delete(destination)
				o.Ledger.Wake(ledger.TopicOutbox) // A notice may have come just as drain returned.
			})
		}
		select {
		case <-enqueued:
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}

// drain sends a destination's notices until none is left.
func (o *Outbox) drain(ctx context.Context, destination string) {
	changed, stop := o.Ledger.Watch(ledger.TopicDestination(destination))
	defer stop()
	for ctx.Err() == nil {
		n, found, err := o.Ledger.NextNotice(ctx, destination)
		wait := n.Due.Sub(o.Ledger.Now())
		switch {
		case err != nil:
			o.warn(ctx, err)
			wait = ledgerRetry
		case !found, !o.Has(fleet.DutyOf(destination)):
			return
		case wait <= 0:
			o.attempt(ctx, n)
			continue
		}
		select {
		case <-changed:
		case <-time.After(min(wait, maxDelay)): // Timers do not count a suspend.
		case <-ctx.Done():
		}
	}
}

// attempt sends a notice once, and records the result.
func (o *Outbox) attempt(ctx context.Context, n ledger.Notice) {
	sendCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(shutdownGrace, cancel) })()

	seam.At(seam.NoticeTaken)
	result := o.resultOf(n, o.send(sendCtx, n))
	seam.At(seam.NoticeSent)
	if result.Error != "" && result.RetryAt == 0 {
		o.Log.Warn("gave up on a notice", "task", n.TaskID, "type", n.Type, "error", result.Error)
	}
	// Keep trying to store the result. Going on without it would send the notice again.
	for {
		err := o.Ledger.RecordAttempt(context.WithoutCancel(ctx), n, result)
		if err == nil {
			seam.At(seam.Acknowledged)
			return
		}
		o.warn(ctx, err)
		if !pace.Sleep(ctx, ledgerRetry) {
			return
		}
	}
}

func (o *Outbox) send(ctx context.Context, n ledger.Notice) error {
	if n.Task == nil || n.Task.Origin == nil && n.Content == nil {
		return &channel.Failure{Cause: "the stored notice is damaged", Permanent: true}
	}
	m := channel.Message{
		ID: n.ID(), Type: n.Type, At: n.At.Time(), Task: *n.Task, Files: n.Files(),
		PartsSent: n.PartsSent, Record: sendRecord{context.WithoutCancel(ctx), o.Ledger, n},
	}
	c := n.Content
	switch {
	case c != nil && c.Plain:
		m.Origin, m.Text, m.Form = c.To, c.Text, channel.Plain
	case c != nil:
		m.Origin, m.Text, m.Form = c.To, c.Text, channel.Markdown
	case n.Type == ledger.NoticeApproval:
		m.Origin, m.Text = *m.Task.Origin, describe.Notice(m.Task)+" ("+describe.HowToAnswer(m.Task)+")"
	default:
		m.Origin, m.Text = *m.Task.Origin, describe.Notice(m.Task)
	}
	sender, ok := o.Senders[m.Origin.Channel]
	if !ok {
		return &channel.Failure{Cause: fmt.Sprintf("this errand has no channel %q", m.Origin.Channel), Permanent: true}
	}
	m.To = m.Origin.To
	if m.Origin.Channel == task.ChannelWebhook {
		var err error
		if m.To, err = o.Address(ctx, m.Task); err != nil {
			return err
		}
	}
	m.Files = slices.Clone(m.Files)
	for i, path := range m.Files {
		var err error
		if m.Files[i], err = o.Fetch(ctx, path); err != nil {
			return err
		}
	}
	return sender.Send(ctx, m)
}

// sendRecord is the channel.Record in which a sender notes how far one attempt has come.
type sendRecord struct {
	ctx    context.Context
	ledger *ledger.Ledger
	notice ledger.Notice
}

func (r sendRecord) Parts(sent int) error { return r.ledger.RecordParts(r.ctx, r.notice, sent) }

func (r sendRecord) Posted(messageID string) error {
	return r.ledger.RecordPost(r.ctx, r.notice.TaskID, *r.notice.Task.Origin, messageID)
}

func (r sendRecord) StatusMessage() (string, error) {
	return r.ledger.StatusMessage(r.ctx, r.notice.TaskID)
}

func (r sendRecord) SetStatusMessage(id string) error {
	return r.ledger.RecordStatusMessage(r.ctx, r.notice.TaskID, id)
}

// resultOf turns the error of a send into its result: delivered, to be retried, or given up.
func (o *Outbox) resultOf(n ledger.Notice, err error) ledger.Attempt {
	if err == nil {
		return ledger.Attempt{}
	}
	failure, ok := errors.AsType[*channel.Failure](err)
	if !ok {
		failure = &channel.Failure{Cause: err.Error()}
	}
	result := ledger.Attempt{
		Error:     plain.Cut(plain.Line(o.Secrets().Hide(failure.Cause)), 500),
		Uncertain: failure.Uncertain, Hold: failure.Hold,
	}
	now := o.Ledger.Now()
	switch {
	case failure.Permanent:
	case now.Sub(n.EnqueuedAt) >= giveUpAfter && n.Attempts+1 >= minAttempts:
		result.Error += "; gave up after " + plain.Duration(giveUpAfter)
	default:
		backoff := pace.Backoff{First: time.Second, Max: maxDelay}
		delay := pace.Jitter(backoff.Delay(n.Attempts+1), 0.1)
		// The extra millisecond makes up for the clock's rounding down.
		result.RetryAt = now.Add(max(delay, min(failure.RetryAfter, giveUpAfter))) + 1
	}
	return result
}

func (o *Outbox) warn(ctx context.Context, err error) {
	if ctx.Err() == nil && !errors.Is(err, ledger.ErrUnreachable) { // The fleet logs an outage once, for all.
		o.Log.Warn("the outbox cannot use the ledger; trying again", "error", err)
	}
}
