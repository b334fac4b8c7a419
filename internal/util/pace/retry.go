package pace

import (
	"net/http"
	"strconv"
	"time"
)

// RetryAfter returns the pause that an answer asks for, or zero or less if it names no
// time to come.
func RetryAfter(h http.Header) time.Duration {
	const year = 365 * 24 * time.Hour // More could overflow.
	if ms, err := strconv.ParseFloat(h.Get("Retry-After-Ms"), 64); err == nil && ms > 0 {
		return time.Duration(min(ms*float64(time.Millisecond), float64(year)))
	}
	if s, err := strconv.ParseFloat(h.Get("Retry-After"), 64); err == nil && s > 0 {
		return time.Duration(min(s*float64(time.Second), float64(year)))
	}
	if at, err := http.ParseTime(h.Get("Retry-After")); err == nil {
		return time.Until(at)
	}
	return 0
}
