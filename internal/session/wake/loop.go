// Package wake starts chat turns: answers to people, wakes for ended tasks and system events, and
// heartbeats.
package wake

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// Loop starts the turns that are due. All of its fields must be set.
type Loop struct {
	Ledger  *ledger.Ledger
	Root    home.Root
	Config  func() *config.Config
	Secrets func() secret.Set
	// Turn runs a session's open turn, unless that is running.
	Turn func(key string)
	// DefaultRoute is where a heartbeat answers if its session has no route, or nil.
	DefaultRoute func() *task.Route
	// Has reports whether a duty is this gateway's, as all are outside a fleet.
	Has func(duty string) bool
	Log *slog.Logger
}

// Run starts turns until ctx ends.
func (l *Loop) Run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { l.repeat(ctx, session.TopicInboxes, l.startTurns) })
	wg.Go(func() {
		l.repeat(ctx, ledger.TopicSettings, (&heartbeats{Loop: l, lastDue: map[string]task.Time{}}).sendDue)
	})
	wg.Wait()
}

// repeat calls step whenever the topic is woken, and at the time that step last gave,
// unless that is zero.
func (l *Loop) repeat(ctx context.Context, topic ledger.Topic, step func(context.Context) (task.Time, error)) {
	changed, stop := l.Ledger.Watch(topic)
	defer stop()
	for {
		var next task.Time
		var err error
		if l.Has(fleet.DutySessions) {
			next, err = step(ctx)
		}
		if err != nil && ctx.Err() == nil {
			l.Log.Warn("cannot give the sessions their turns; trying again", "error", err)
			next = l.Ledger.Now().Add(2 * time.Second)
		}
		var due <-chan time.Time
		if next != 0 {
			due = time.After(min(next.Sub(l.Ledger.Now()), time.Minute)) // Timers do not count a suspend.
		}
		select {
		case <-changed:
		case <-due:
		case <-ctx.Done():
			return
		}
	}
}

func (l *Loop) startTurns(ctx context.Context) (next task.Time, err error) {
	wakes, err := session.Wakes(ctx, l.Ledger.Reader)
	if err != nil {
		return 0, err
	}
	for _, w := range wakes {
		if w.Due > l.Ledger.Now() {
			next = earlier(next, w.Due)
		} else if err := session.BeginChatTurn(ctx, l.Ledger, w.Key); err != nil {
			return 0, err
		}
	}
	open, err := session.InChatTurn(ctx, l.Ledger.Reader)
	for _, key := range open {
		l.Turn(key)
	}
	return next, err
}

// earlier takes zero for never.
func earlier(a, b task.Time) task.Time {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
