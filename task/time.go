package task

import (
	"cmp"
	"time"
)

// Time is an instant in milliseconds since the Unix epoch. Zero means not set.
type Time int64

// TimeOf converts t.
func TimeOf(t time.Time) Time { return Time(t.UnixMilli()) }

// Time converts t to the standard library's type.
func (t Time) Time() time.Time { return time.UnixMilli(int64(t)) }

// Add returns the instant d after t.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Milliseconds()) }

// Sub returns the time from earlier to t.
func (t Time) Sub(earlier Time) time.Duration { return time.Duration(t-earlier) * time.Millisecond }

// Retention says how long ended records are kept.
type Retention struct {
	Ended time.Duration
	Lost  time.Duration
}

// CleanupTime returns when a terminal task may be deleted. A stored stamp
// wins, except that a lost task is not kept past the period for lost tasks
// unless errand failed to tell of it.
func (r Retention) CleanupTime(t Task) Time {
	end := cmp.Or(t.EndedAt, t.LastEventAt, t.CreatedAt)
	undelivered := t.Delivery == DeliveryFailed && !t.IsImported()
	if t.Status != Lost || undelivered {
		return cmp.Or(t.CleanupAfter, end.Add(r.Ended))
	}
	due := end.Add(r.Lost)
	return min(due, cmp.Or(t.CleanupAfter, due))
}
