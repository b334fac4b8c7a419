package config

import (
	"fmt"
	"strings"
	"time"
	"unicode"
)

// Period is a Duration that may also be zero or "off", for never.
type Period struct{ time.Duration }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Period) UnmarshalText(text []byte) (err error) {
	word := fold(string(text))
	if word == "off" || strings.TrimRight(word, "smhd ") == "0" {
		p.Duration = 0
		return nil
	}
	p.Duration, err = ParseDuration(string(text))
	return located(text, err)
}

// Hours is a part of each day, written "08:00-22:00". The start is within it and the
// end is not. It may span midnight.
type Hours struct{ from, to time.Duration }

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Hours) UnmarshalText(text []byte) error {
	ends := strings.FieldsFunc(string(text), func(r rune) bool { return unicode.Is(unicode.Pd, r) })
	if len(ends) == 2 {
		from, fromOK := timeOfDay(ends[0])
		to, toOK := timeOfDay(ends[1])
		*h = (Hours{from, to})
		if fromOK && toOK {
			return nil
		}
	}
	return located(text, fmt.Errorf(`%q is not a span of hours; write one such as "08:00-22:00"`, text))
}

func timeOfDay(text string) (time.Duration, bool) {
	text = strings.TrimSpace(text)
	if text == "24:00" {
		return 24 * time.Hour, true
	}
	t, err := time.Parse("15:04", text)
	return sinceMidnight(t), err == nil
}

func sinceMidnight(t time.Time) time.Duration {
	return time.Duration(t.Hour())*time.Hour + time.Duration(t.Minute())*time.Minute
}

// Contain reports whether a time, in its own zone, is within the hours.
func (h Hours) Contain(t time.Time) bool {
	at := sinceMidnight(t)
	if h.from <= h.to {
		return h.from <= at && at < h.to
	}
	return at >= h.from || at < h.to
}

// Zone is a time zone, written like "Europe/Berlin".
type Zone struct{ *time.Location }

// UnmarshalText implements encoding.TextUnmarshaler.
func (z *Zone) UnmarshalText(text []byte) (err error) {
	if z.Location, err = time.LoadLocation(strings.TrimSpace(string(text))); err != nil {
		return located(text,
			fmt.Errorf(`%q is not a time zone; write one such as "Europe/Berlin" or "UTC", in that letter case`, text))
	}
	return nil
}

// Name returns the zone's name, or "" if it is the gateway's own.
func (z Zone) Name() string {
	if z.Location == nil || z.Location == time.Local {
		return ""
	}
	return z.String()
}
