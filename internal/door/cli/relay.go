package cli

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/caplog"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// readFilesAfter is the amount of output after which it is read from the run directory, if
// that is on this machine. That is many times faster than through the gateway.
const readFilesAfter = 1 << 20

var errReadFiles = errors.New("the rest of the attempt is to be read from its files")

// outputRelay passes a task's output on to this process's standard output and error.
type outputRelay struct {
	app      *App
	separate bool            // standard output and error go to different places
	position *readerPosition // nil if the task does not wait for this process

	at      process.LogCursor
	task    task.Task // as it ended
	printed bool
	dropped int64
	// lineOpen is set if the last bytes that went where standard error goes did not end their line.
	lineOpen bool
	// stdoutBytes counts what has gone to standard output.
	stdoutBytes int64
}

func (a *App) newOutputRelay() *outputRelay {
	return &outputRelay{app: a, separate: !sameDestination(a.Stdout, a.Stderr), at: process.LogCursor{Attempt: 1}}
}

// sameDestination reports whether two streams lead to one terminal, pipe or file.
func sameDestination(a, b io.Writer) bool {
	fileA, isFileA := a.(*os.File)
	fileB, isFileB := b.(*os.File)
	if !isFileA || !isFileB {
		return a == b
	}
	infoA, errA := fileA.Stat()
	infoB, errB := fileB.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// run passes the output on until the task has ended.
func (p *outputRelay) run(ctx context.Context, c *client.Client, id task.ID) error {
	dir, _ := localTask(id)
	query := api.LogQuery{Follow: true, Raw: true, AsReader: p.position != nil}
	lastFromFiles := 0 // the last attempt that was read from its files
	for {
		err := c.Logs(ctx, string(id), query, func(chunk api.LogChunk) error {
			if err := p.relay(chunk); err != nil {
				return err
			}
			isLong := p.at.Offset >= readFilesAfter && p.at.Attempt > lastFromFiles && chunk.Task == nil
			if isLong && dir != "" && hasStarted(dir.Attempt(p.at.Attempt)) {
				return errReadFiles
			}
			return nil
		})
		if !errors.Is(err, errReadFiles) {
			return err
		}
		lastFromFiles = p.at.Attempt
		// The open call restarts a gateway that dies, and frees the slot of a task that waits here.
		stopWaiting := inBackground(ctx, func(ctx context.Context) { _, _ = c.Wait(ctx, string(id)) })
		err = p.readFiles(ctx, dir.Attempt(p.at.Attempt))
		stopWaiting()
		if err != nil {
			return err
		}
		query.After = p.at.String()
	}
}

func isPipe(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeNamedPipe != 0
}

func hasStarted(dir rundir.Dir) bool {
	started, _ := dir.Started()
	return started != nil
}

// readFiles follows an attempt's log until its shim has ended.
func (p *outputRelay) readFiles(ctx context.Context, dir rundir.Dir) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	log := caplog.Follower{Path: dir.Output(), Offset: p.at.Offset}
	if stdout, ok := p.app.Stdout.(*os.File); ok && isPipe(stdout) {
		proc.GrowPipe(stdout, caplog.ChunkSize)
		log.Bypass = func(file *os.File, start int64, size int) int {
			sent := proc.SendToPipe(stdout, file, start, size)
			p.stdoutBytes += int64(sent)
			return sent
		}
	}
	printed := dir.Follow(ctx, rundir.TopicOutput)
	for running := true; running; {
		_, running = <-printed
		err := log.Drain(func(piece caplog.Piece) error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return p.relay(process.ChunkOf(dir.Number(), piece))
		})
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (p *outputRelay) relay(chunk api.LogChunk) error {
	at, err := process.ParseLogCursor(chunk.Cursor)
	if err != nil {
		return err
	}
	isRetry := at.Attempt > p.at.Attempt
	if err := p.write(chunk); err != nil {
		return err
	}
	if isRetry && p.separate && p.stdoutBytes > 0 {
		p.discardFailedOutput()
	}
	p.at, p.dropped = at, p.dropped+chunk.Dropped
	if chunk.Task != nil {
		p.task = *chunk.Task
	}
	if p.position == nil {
		return nil
	}
	return p.position.moveTo(at)
}

func (p *outputRelay) write(chunk api.LogChunk) error {
	if len(chunk.Data) == 0 {
		return nil
	}
	p.printed = true
	to := p.app.Stdout
	if p.separate && chunk.Stderr {
		to = p.app.Stderr
	} else {
		p.stdoutBytes += int64(len(chunk.Data))
	}
	if !p.separate || chunk.Stderr {
		p.lineOpen = !bytes.HasSuffix(chunk.Data, []byte("\n"))
	}
	_, err := to.Write(chunk.Data)
	return err
}

// discardFailedOutput removes a failed attempt's output before the next attempt's is written, where standard
// output is a file that allows it.
func (p *outputRelay) discardFailedOutput() {
	if emptyIfOnlyOurs(p.app.Stdout, p.stdoutBytes) {
		p.app.note("standard output starts again with this attempt; errand tasks logs has that of the earlier ones")
		p.stdoutBytes = 0
		return
	}
	p.app.note("standard output already has %d bytes from the attempts that failed", p.stdoutBytes)
}

// emptyIfOnlyOurs empties a regular file that holds just the bytes that this process wrote. One
// that was opened for appending is meant to keep everything.
func emptyIfOnlyOurs(w io.Writer, written int64) (emptied bool) {
	f, isFile := w.(*os.File)
	if !isFile {
		return false
	}
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() != written {
		return false
	}
	flags, err := unix.FcntlInt(f.Fd(), unix.F_GETFL, 0)
	if err != nil || flags&unix.O_APPEND != 0 || f.Truncate(0) != nil {
		return false
	}
	_, err = f.Seek(0, io.SeekStart)
	return err == nil
}
