package rundir

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/errand-run/errand/internal/util/proc"
)

// Lease is a node's permission to run work that has a place in a queue. Its gateway extends it
// for as long as the fleet hears from the node, and shims stop such work when it is over.
//
// Its end is the modification time of a file, since that is set at once, and on a full disk too.
// The time counts from the machine's boot, so setting the clock does not move it.
type Lease struct {
	File string `json:"file"`
	// KillAfterMs is how long work has to stop by itself once the lease is over.
	KillAfterMs int64 `json:"killAfterMs"`
}

// Extend has the lease end at a time of proc.Uptime.
func (l Lease) Extend(until time.Duration) error {
	end := time.Unix(0, 0).Add(until)
	err := os.Chtimes(l.File, end, end)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.WriteFile(l.File+".new", nil, 0o600); err != nil {
		return err
	}
	return errors.Join(os.Chtimes(l.File+".new", end, end), os.Rename(l.File+".new", l.File))
}

// End returns the time of proc.Uptime at which the lease is over.
func (l Lease) End() (time.Duration, error) {
	info, err := os.Stat(l.File)
	if err != nil {
		return 0, err
	}
	return time.Duration(info.ModTime().UnixNano()), nil
}

// IsValid reports whether work may start.
func (l Lease) IsValid() bool {
	end, err := l.End()
	return err == nil && proc.Uptime() < end
}
