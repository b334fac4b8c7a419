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
	// farewellTime is how long a gateway gets to hear that the reader leaves.
	farewellTime = 2 * time.Second
)

// readerFor returns the reader to submit a task with, or nil if its output will not be printed.
func (a *App) readerFor(f startFlags) *api.Reader {
	if !f.wait || a.json {
		return nil
	}
	return &api.Reader{SeparateStreams: !samePlace(a.Stdout, a.Stderr)}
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

// position tells a task's shims how far its reader has got. A shim on this machine sees that in
// the task's directory, with no gateway in between. Any other hears it through the gateway.
type position struct {
	local *rundir.LocalReader // nil if the directory is not here

	cursor        atomic.Pointer[process.LogCursor]
	moved         chan struct{}
	stopReporting func() // nil if nothing is reported
}

// takePosition makes this process the reader that a task was submitted with, until leave.
func takePosition(ctx context.Context, c *client.Client, id task.ID) *position {
	p := &position{moved: make(chan struct{}, 1)}
	p.cursor.Store(&process.LogCursor{Attempt: 1})
	dir, inFleet := localTask(id)
	if dir != "" {
		p.local, _ = dir.LockReader() // Without the lock, the gateway speaks for this reader.
	}
	if p.local == nil || inFleet {
		p.stopReporting = inBackground(ctx, func(ctx context.Context) { p.report(ctx, c, id) })
	}
	return p
}

func (p *position) moveTo(cursor process.LogCursor) error {
	p.cursor.Store(&cursor)
	ring(p.moved)
	if p.local == nil {
		return nil
	}
	return p.local.MoveTo(cursor.Attempt, cursor.Offset)
}

// report ignores errors. If none gets through, the lease runs out, and any gap shows in the log.
func (p *position) report(ctx context.Context, c *client.Client, id task.ID) {
	for pace.Sleep(ctx, reportPause) {
		_ = c.MoveReader(ctx, string(id), api.ReaderPosition{Cursor: p.cursor.Load().String()})
		select {
		case <-p.moved:
		case <-time.After(reportEvery):
		case <-ctx.Done():
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTime)
	defer cancel()
	_ = c.MoveReader(ctx, string(id), api.ReaderPosition{Gone: true})
}

// leave lets the work go on without this reader.
func (p *position) leave() {
	if p.local != nil {
		_ = p.local.Close()
	}
	if p.stopReporting != nil {
		p.stopReporting()
	}
}
