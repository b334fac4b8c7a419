package cli

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/task"
)

const (
	// reportEvery keeps a reader's lease alive while its position stands still.
	reportEvery = rundir.ReaderLease / 6
	// reportPause is the least time between two reports.
	reportPause = 10 * time.Millisecond
	// releaseTimeout bounds the call that tells the gateway that this reader has gone.
	releaseTimeout = 2 * time.Second
)

// readerFor returns the reader to submit a task with, or nil if its output will not be printed.
func (a *App) readerFor(f startFlags) *api.Reader {
	if !f.wait || a.json {
		return nil
	}
	return &api.Reader{SeparateStreams: !sameDestination(a.Stdout, a.Stderr)}
}

// localTask returns a task's directory on this machine, or "" if the gateway is elsewhere.
// inFleet is set if the task may run on another machine all the same.
func localTask(id task.ID) (dir rundir.Task, inFleet bool) {
	root, err := home.Find()
	if err != nil || remoteURL() != "" {
		return "", false
	}
	return rundir.Of(root.Runs(), id), root.IsNode()
}

// readerPosition tells a task's shims how far its reader has got. A shim on this machine sees that in the task's
// directory, with no gateway in between. Any other is told through the gateway.
type readerPosition struct {
	local *rundir.LocalReader // nil if the directory is not here

	cursor        atomic.Pointer[process.LogCursor]
	moved         chan struct{}
	stopReporting func() // nil if nothing is reported
}

// startReader makes this process the reader that a task was submitted with, until release is called.
func startReader(ctx context.Context, c *client.Client, id task.ID) *readerPosition {
	p := &readerPosition{moved: make(chan struct{}, 1)}
	p.cursor.Store(&process.LogCursor{Attempt: 1})
	dir, inFleet := localTask(id)
	if dir != "" {
		p.local, _ = dir.LockReader() // Without the lock, the position is reported through the gateway.
	}
	if p.local == nil || inFleet {
		p.stopReporting = inBackground(ctx, func(ctx context.Context) { p.report(ctx, c, id) })
	}
	return p
}

func (p *readerPosition) moveTo(cursor process.LogCursor) error {
	p.cursor.Store(&cursor)
	notifyOnce(p.moved)
	if p.local == nil {
		return nil
	}
	return p.local.MoveTo(cursor.Attempt, cursor.Offset)
}

// report ignores errors. If none gets through, the lease runs out, and any gap shows in the log.
func (p *readerPosition) report(ctx context.Context, c *client.Client, id task.ID) {
	for pace.Sleep(ctx, reportPause) {
		_ = c.MoveReader(ctx, string(id), api.ReaderPosition{Cursor: p.cursor.Load().String()})
		select {
		case <-p.moved:
		case <-time.After(reportEvery):
		case <-ctx.Done():
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	_ = c.MoveReader(ctx, string(id), api.ReaderPosition{Gone: true})
}

// release lets the work go on without this reader.
func (p *readerPosition) release() {
	if p.local != nil {
		_ = p.local.Close()
	}
	if p.stopReporting != nil {
		p.stopReporting()
	}
}
