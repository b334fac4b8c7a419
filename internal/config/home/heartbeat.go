package home

import (
	"os"
	"path/filepath"
)

// HeartbeatSwitch is a file that keeps every agent's heartbeat off while it exists.
func (r Root) HeartbeatSwitch() string { return filepath.Join(string(r), "heartbeats.off") }

// HeartbeatsOff reports whether the HeartbeatSwitch exists.
func (r Root) HeartbeatsOff() bool {
	_, err := os.Stat(r.HeartbeatSwitch())
	return err == nil
}
