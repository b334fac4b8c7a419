package plain

import (
	"fmt"
	"time"
)

// Duration returns d in its two largest units, such as "1h30m" or "2.5s".
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	pair := func(big, small time.Duration, bigName, smallName string) string {
		text := fmt.Sprintf("%d%s", d/big, bigName)
		rest := d % big / small
		if rest > 0 {
			text += fmt.Sprintf("%d%s", rest, smallName)
		}
		return text
	}
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", max(0, d.Milliseconds()))
	case d < 10*time.Second:
		return d.Truncate(100 * time.Millisecond).String()
	case d < time.Minute:
		return d.Truncate(time.Second).String()
	case d < time.Hour:
		return pair(time.Minute, time.Second, "m", "s")
	case d < day:
		return pair(time.Hour, time.Minute, "h", "m")
	}
	return pair(day, time.Hour, "d", "h")
}

// Count returns words such as "1 task" or "2 tasks".
func Count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
