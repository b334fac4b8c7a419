package shim

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/pace"
)

const (
	// maxUnread is how far the work may get ahead of its reader, however large the log's limit.
	// In a fleet, that much may have to pass through the database when the attempt ends.
	maxUnread = 64 << 20
	// finalOutputLimit is how much is taken in without waiting for the reader, once a command has
	// exited or been told to stop. Its other processes have only seconds left, and a slow reader
	// must not use those up. The log may outgrow its limit by that much.
	finalOutputLimit = 4 << 20

	// The pauses between two looks at a reader that is behind.
	firstReaderPause = 100 * time.Microsecond
	lastReaderPause  = 20 * time.Millisecond
)

// backpressure holds the work's output back for the task's reader, as a full pipe would. It needs
// no gateway: the reader's record is in the task's directory.
type backpressure struct {
	dir       rundir.Dir
	publisher *statusPublisher
	// stopping ends when the work is cancelled or times out.
	stopping context.Context
	// separateStreams is set if the reader keeps standard output and error apart.
	separateStreams bool

	noReader    atomic.Bool  // none was there, or it has left for good
	read        atomic.Int64 // how far the reader had read at the last look
	written     atomic.Int64
	unheldUntil atomic.Int64 // output up to this offset does not wait
}

func newBackpressure(stopping context.Context, dir rundir.Dir, publisher *statusPublisher) *backpressure {
	p := &backpressure{dir: dir, publisher: publisher, stopping: stopping}
	reader, _, _ := dir.Task().Reader() // A reader with no usable record learns of any gap.
	p.noReader.Store(reader == nil)
	p.separateStreams = reader != nil && reader.SeparateStreams
	return p
}

// admit returns once n more bytes may be written.
func (p *backpressure) admit(n int) {
	p.awaitRead(p.written.Add(int64(n)) - maxUnread)
}

// stopHoldingBack lets the last words of a command in without waiting.
func (p *backpressure) stopHoldingBack() { p.unheldUntil.Store(p.written.Load() + finalOutputLimit) }

// awaitRead waits until the reader has the output up to an offset, or is no longer waited
// for, and then returns true. For a command's last words it returns false instead of waiting.
func (p *backpressure) awaitRead(offset int64) bool {
	backoff := pace.Backoff{First: firstReaderPause, Max: lastReaderPause}
	for p.isBehind(offset) {
		if p.stopping.Err() != nil {
			p.unheldUntil.CompareAndSwap(0, p.written.Load()+finalOutputLimit)
		}
		if p.written.Load() <= p.unheldUntil.Load() {
			return false
		}
		if p.stopping.Err() != nil {
			return true
		}
		if backoff.Tries() == 0 {
			p.publisher.notifyOutput() // The reader has not heard of the part of this write that is stored.
		}
		time.Sleep(backoff.Next())
	}
	return true
}

// isBehind reports whether a reader is present, and has yet to get to an offset.
func (p *backpressure) isBehind(offset int64) bool {
	if p.noReader.Load() || offset <= p.read.Load() {
		return false
	}
	reader, present, _ := p.dir.Task().Reader()
	if !present {
		// One whose lease has run out may come back.
		p.noReader.Store(reader != nil && (reader.Gone || reader.Local))
		return false
	}
	p.read.Store(reader.ReadIn(p.dir.Number()))
	return p.read.Load() < offset
}
