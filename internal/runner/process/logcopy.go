package process

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/caplog"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/task"
)

// The streams of an attempt.
const (
	streamOutput     = "output"
	streamTranscript = "transcript"
)

const (
	// copyPause is the least time between two copies of a live log. To that comes the time
	// that the last would take at copyRate, in bytes a second, so that a flood spares the database.
	copyPause = 50 * time.Millisecond
	copyRate  = 2 << 20
	// piecesAtOnce bounds a read of a copy.
	piecesAtOnce = 64
)

// log is one stream of one attempt. Its methods are those of caplog.
type log interface {
	Read(offset int64) (data []byte, next int64, err error)
	Tail(lines int) (offset int64, found int, err error)
	Size() (written, kept int64, err error)
}

// logOf returns a log from this node's disk if the attempt ran here, and else the fleet's copy.
func (s *Store) logOf(ctx context.Context, key fleet.LogKey) log {
	if s.inFleet() && !s.startedHere(key.TaskID, key.Attempt) {
		return copiedLog{ctx, s.Ledger, key}
	}
	return s.ownLog(key)
}

func (s *Store) startedHere(id task.ID, attempt int) bool {
	started, _ := s.taskDir(id).Attempt(attempt).Started()
	return started != nil
}

func (s *Store) ownLog(key fleet.LogKey) ownLog {
	dir := s.taskDir(key.TaskID).Attempt(key.Attempt)
	if key.Stream == streamTranscript {
		return ownLog(dir.Transcript())
	}
	return ownLog(dir.Output())
}

type ownLog string

func (l ownLog) Read(offset int64) ([]byte, int64, error) { return caplog.Read(string(l), offset) }
func (l ownLog) Tail(lines int) (int64, int, error)       { return caplog.Tail(string(l), lines) }
func (l ownLog) Size() (int64, int64, error)              { return caplog.Size(string(l)) }

type copiedLog struct {
	ctx    context.Context
	ledger *ledger.Ledger
	key    fleet.LogKey
}

func (l copiedLog) Read(offset int64) (data []byte, next int64, err error) {
	pieces, err := fleet.LogPieces(l.ctx, l.ledger.Reader, l.key, offset, piecesAtOnce)
	if len(pieces) > 0 && pieces[0].Start() > offset {
		return caplog.Dropped(pieces[0].Start() - offset), pieces[0].Start(), nil
	}
	for _, p := range pieces {
		if p.Start() > offset || len(data) >= caplog.ChunkSize {
			break
		}
		data, offset = append(data, p.Data[offset-p.Start():]...), p.End
	}
	return data, offset, err
}

func (l copiedLog) Tail(lines int) (offset int64, found int, err error) {
	end, err := fleet.LogEnd(l.ctx, l.ledger.Reader, l.key)
	if lines == 0 || end == 0 {
		return end, 0, err
	}
	pieces, err := fleet.LogPieces(l.ctx, l.ledger.Reader, l.key, 0, 0)
	// The last byte is left out: a newline there starts no further line.
	for i, before := len(pieces)-1, end-1; i >= 0; i-- {
		p := pieces[i]
		data := p.Data[:max(min(before, p.End)-p.Start(), 0)]
		for at := bytes.LastIndexByte(data, '\n'); at >= 0; at = bytes.LastIndexByte(data[:at], '\n') {
			found++
			if found == lines {
				return p.Start() + int64(at) + 1, found, nil
			}
		}
		before = min(before, p.Start())
	}
	return 0, found + 1, err
}

func (l copiedLog) Size() (written, kept int64, err error) {
	return fleet.LogSize(l.ctx, l.ledger.Reader, l.key)
}

// copyLive keeps the fleet's copy of an attempt's logs, and the relay to its reader, up to date until its shim ends.
func (r *Runner) copyLive(ctx context.Context, t task.Task) {
	go r.Store.relayLive(ctx, t)
	printed := r.dir(t).Follow(ctx, rundir.TopicOutput)
	for range printed {
		copied, err := r.copyLogs(ctx, t, false)
		for err != nil && ctx.Err() == nil { // The supervisor reports a ledger that fails.
			pace.Sleep(ctx, time.Second)
			copied, err = r.copyLogs(ctx, t, false)
		}
		pace.Sleep(ctx, copyPause+time.Duration(copied)*time.Second/copyRate)
	}
}

// CopyLogs completes the fleet's copy of the logs of an attempt that has ended.
func (r *Runner) CopyLogs(ctx context.Context, t task.Task) error {
	_, err := r.copyLogs(ctx, t, true)
	return errors.Join(err, r.Store.relay(ctx, t))
}

func (r *Runner) copyLogs(ctx context.Context, t task.Task, ended bool) (copied int64, err error) {
	for _, stream := range []string{streamOutput, streamTranscript} {
		key := fleet.LogKey{TaskID: t.ID, Attempt: t.Attempt, Stream: stream}
		// A log that cannot be read must not keep the outcome from being recorded.
		end, _, _ := r.Store.ownLog(key).Tail(0)
		if end == 0 {
			continue
		}
		secrets, secretsErr := r.Store.Secrets(t)
		if secretsErr != nil {
			r.Log.Warn("a log is not copied to the fleet", "task", t.ID, "error", secretsErr)
			break
		}
		source := scannedLog{
			log: r.Store.ownLog(key), scanner: append(secrets, r.Secrets()...).Scanner(),
			transcript: stream == streamTranscript, finished: ended,
		}
		n, copyErr := r.copyLog(ctx, key, source, end)
		copied, err = copied+n, errors.Join(err, copyErr)
	}
	if copied == 0 || err != nil {
		return copied, err
	}
	return copied, r.Store.Ledger.Announce(ctx, ledger.TopicLog(t.ID))
}

// copyLog keeps the first quarter of the limit for a log's start, and the rest for its end.
func (r *Runner) copyLog(
	ctx context.Context, key fleet.LogKey, source scannedLog, end int64,
) (copied int64, err error) {
	limit, l := r.Config().Tasks.LogCopyLimit.Bytes, r.Store.Ledger
	head, tail := limit/4, end-(limit-limit/4)
	at, err := fleet.LogEnd(ctx, l.Reader, key)
	for err == nil && at < end {
		until := end
		if at >= head {
			at = max(at, tail)
		} else {
			until = min(head, end) // A piece that went past the head would be trimmed with the middle.
		}
		piece := blanked(source, at, until)
		if piece.End <= at {
			break
		}
		at = piece.End
		if len(piece.Data) > 0 {
			copied, err = copied+int64(len(piece.Data)), fleet.CopyLog(ctx, l, key, piece)
		}
	}
	if err == nil && copied > 0 && tail > head {
		err = fleet.TrimLog(ctx, l, key, head, tail)
	}
	return copied, err
}

// blanked returns the next piece of a log with its secrets blanked out. The piece is empty
// where the log has a gap or cannot be read.
func blanked(source scannedLog, from, until int64) fleet.LogPiece {
	piece, err := source.read(from, until)
	if err != nil || piece.gap {
		return fleet.LogPiece{End: piece.next}
	}
	end := min(piece.next, until)
	excerpt := piece.Slice(0, int(end-from))
	return fleet.LogPiece{End: end, Data: excerpt.Blanked(), Blanked: len(excerpt.Spans) > 0}
}
