package pace

import (
	"math/rand/v2"
	"time"
)

// Backoff gives the pauses between tries: First, then twice the one before, up to Max.
//
// A loop keeps its own copy and calls Next. Code that stores the number of tries calls Delay.
type Backoff struct {
	First, Max time.Duration

	tries int
}

// Delay returns the pause after the nth try, counting from 1.
func (b *Backoff) Delay(n int) time.Duration {
	delay := b.First
	for ; n > 1 && delay < b.Max; n-- {
		delay *= 2
	}
	return min(delay, b.Max)
}

// Next counts a try, and returns the pause after it.
func (b *Backoff) Next() time.Duration {
	b.tries++
	return b.Delay(b.tries)
}

// Tries returns how often Next was called since the last Reset.
func (b *Backoff) Tries() int { return b.tries }

// Reset starts again from First.
func (b *Backoff) Reset() { b.tries = 0 }

// Jitter lengthens a pause at random by up to a fraction of it, so that calls which failed
// together do not all come back together.
func Jitter(pause time.Duration, fraction float64) time.Duration {
	return pause + time.Duration(rand.Float64()*fraction*float64(pause))
}
