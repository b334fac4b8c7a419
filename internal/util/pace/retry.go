package pace

import (
	"strconv"
	"time"
)

// Header is an http.Header. A shim imports this package, and must not have to initialise net/http.
type Header interface{ Get(name string) string }

// RetryAfter returns the pause that a response asks for, or zero or less if it names no time in the future.
func RetryAfter(h Header) time.Duration {
	const year = 365 * 24 * time.Hour // More could overflow.
	if ms, err := strconv.ParseFloat(h.Get("Retry-After-Ms"), 64); err == nil && ms > 0 {
		return time.Duration(min(ms*float64(time.Millisecond), float64(year)))
	}
	if s, err := strconv.ParseFloat(h.Get("Retry-After"), 64); err == nil && s > 0 {
		return time.Duration(min(s*float64(time.Second), float64(year)))
	}
	for _, layout := range []string{time.RFC1123, time.RFC850, time.ANSIC} { // HTTP's three forms of a date.
		if at, err := time.Parse(layout, h.Get("Retry-After")); err == nil {
			return time.Until(at)
		}
	}
	return 0
}
