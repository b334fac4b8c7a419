package proc

import (
	"time"

	"golang.org/x/sys/unix"
)

// Uptime returns the time since the machine started, sleep included. It is the same for all processes,
// and setting the clock does not change it.
func Uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(uptimeClock, &now) // It fails only for a clock that does not exist.
	return time.Duration(now.Nano())
}
