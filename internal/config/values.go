package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/pelletier/go-toml/v2/unstable"
)

// MaxDuration is the longest period that errand accepts: 100 years.
const MaxDuration = 100 * 365 * 24 * time.Hour

// Duration is a positive period, written as ParseDuration reads it. It is a
// struct so that the TOML decoder cannot take a bare number for nanoseconds.
type Duration struct{ time.Duration }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	d.Duration, err = ParseDuration(string(text))
	return located(text, err)
}

// located wraps an error so that the decoder reports its line. For a value with no quotes it would not do so by
// itself.
func located(value []byte, err error) error {
	if err == nil {
		return nil
	}
	return unstable.NewParserError(value, "%v", err)
}

var durationPart = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\d+(?:\.\d+)?|\.\d+)\s*([a-z]*)\s*`)
})

// ParseDuration reads a positive period such as "90s", "1h30m", "7d" or
// "5 minutes", in either letter case.
func ParseDuration(text string) (time.Duration, error) {
	invalid := fmt.Errorf("%q is not a duration; write a number and a unit, such as 90s, 15m, 1h30m or 7d", text)
	var total float64
	for rest := strings.ToLower(strings.TrimSpace(text)); ; {
		part := durationPart().FindStringSubmatch(rest)
		if part == nil {
			return 0, invalid
		}
		number, err := strconv.ParseFloat(part[1], 64)
		if part[2] == "" && part[0] == rest {
			if number == 0 {
				break // No unit would help.
			}
			return 0, fmt.Errorf("the duration %q lacks a unit; write %[2]ss for seconds, or %[2]sm for minutes", text,
				strings.TrimSpace(text))
		}
		unit := unitNamed(part[2])
		if err != nil || unit == 0 {
			return 0, invalid
		}
		total += number * float64(unit)
		rest = rest[len(part[0]):]
		if rest == "" {
			break
		}
	}
	if total < float64(time.Millisecond) || total > float64(MaxDuration) {
		return 0, fmt.Errorf("the duration %q is out of range; use 1ms to 100 years", text)
	}
	return time.Duration(total).Round(time.Millisecond), nil
}

func unitNamed(name string) time.Duration {
	switch name {
	case "ms":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	case "w", "week", "weeks":
		return 7 * 24 * time.Hour
	}
	return 0
}

// Size is a number of bytes, written like "64MiB" or "1 GB".
type Size struct{ Bytes int64 }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	const least, most = 4 << 10, 1 << 40
	n, err := humanize.ParseBytes(strings.TrimSpace(string(text)))
	// The parser drops commas, which would read "1,5 GB" as 15 GB.
	if err != nil || n < least || n > most || strings.Contains(string(text), ",") {
		return located(text, fmt.Errorf("%q is not a size from 4KiB to 1TiB; write one such as \"64MiB\"", text))
	}
	s.Bytes = int64(n)
	return nil
}
