// Package pace decides how long to wait between calls: back-off after failures, a service's
// rate limits, and the pauses that a service asks for.
package pace

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// minSweep is how many keys are kept before any is looked at to be forgotten.
const minSweep = 256

// Pacer is safe for concurrent use. It forgets keys that have their whole burst
// back, so its memory follows the number of busy keys.
type Pacer struct {
	every time.Duration
	burst int

	mu      sync.Mutex
	keys    map[string]*rate.Limiter
	sweepAt int
}

// New returns a pacer that allows each key burst calls at once, and then one in
// every interval.
func New(every time.Duration, burst int) *Pacer {
	return &Pacer{every: every, burst: max(burst, 1), keys: map[string]*rate.Limiter{}, sweepAt: minSweep}
}

// Wait returns when it is key's turn. Its only error is that of ctx.
func (p *Pacer) Wait(ctx context.Context, key string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	turn := p.reserve(key)
	if !Sleep(ctx, turn.Delay()) {
		turn.Cancel()
		return ctx.Err()
	}
	return nil
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// reserve takes the turn under the lock, so that no sweep drops a limiter in use.
func (p *Pacer) reserve(key string) *rate.Reservation {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.keys) >= p.sweepAt {
		maps.DeleteFunc(p.keys, func(_ string, l *rate.Limiter) bool { return l.Tokens() >= float64(p.burst) })
		p.sweepAt = max(2*len(p.keys), minSweep)
	}
	if p.keys[key] == nil {
		p.keys[key] = rate.NewLimiter(rate.Every(p.every), p.burst)
	}
	return p.keys[key].Reserve()
}
