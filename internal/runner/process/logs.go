package process

import (
	"bytes"
	"context"
	"fmt"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/caplog"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// LogCursor is a place in a task's log, which is the logs of its attempts one
// after the other. The zero value is no place.
type LogCursor struct {
	Attempt int
	Offset  int64
}

func (c LogCursor) String() string { return fmt.Sprintf("%d:%d", c.Attempt, c.Offset) }

// ParseLogCursor is the inverse of String.
func ParseLogCursor(text string) (c LogCursor, err error) {
	if text == "" {
		return c, nil
	}
	if _, err := fmt.Sscanf(text, "%d:%d", &c.Attempt, &c.Offset); err != nil || c.Attempt < 1 || c.Offset < 0 {
		return c, fmt.Errorf("%q is not a log cursor; pass the cursor of the last chunk that you have", text)
	}
	return c, nil
}

// shimNumber tells the shims of a task apart.
type shimNumber struct{ attempt, continuation int }

// logReader sends one task's log.
type logReader struct {
	store    *Store
	id       task.ID
	query    api.LogQuery
	send     func(api.LogChunk) error
	at       LogCursor
	lineOpen bool // the last chunk did not end its line

	// known are the secrets to mask besides the task's own.
	known secret.Set
	// scanner has all the secrets of the attempt with the number scannerFor.
	scanner    *secret.Scanner
	scannerFor int
}

// ReadLog sends a task's log in chunks, from the cursor if there is one. The last
// chunk carries the task. Unless the query is for raw bytes, the task's secrets and the
// known ones are masked.
func (s *Store) ReadLog(
	ctx context.Context, t task.Task, query api.LogQuery, from LogCursor, known secret.Set,
	send func(api.LogChunk) error,
) (err error) {
	if !query.Raw {
		// Before the first chunk, this is an ordinary error answer and not a broken stream.
		if err := s.checkMaskable(ctx, t); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	committed, stop := s.Ledger.Watch(ledger.TopicTask(t.ID))
	defer stop()
	begun, stop := s.Ledger.Watch(ledger.TopicLog(t.ID))
	defer stop()

	r := &logReader{store: s, id: t.ID, query: query, send: send, at: from, known: known}
	if from == (LogCursor{}) {
		if r.at, err = r.start(ctx, t); err != nil {
			return err
		}
	}
	// A reader that loses its connection before any output still has a place.
	if err := r.emit(nil); err != nil {
		return err
	}
	var printed <-chan struct{} // from the shim that followed names
	var followed shimNumber
	for {
		// The task is read first: if it has ended, the log after that is whole.
		if t, err = s.Ledger.Task(ctx, t.ID); err != nil {
			return err
		}
		if err := r.drain(ctx, t); err != nil {
			return err
		}
		if !query.Follow || !t.Status.Active() {
			return send(api.LogChunk{Cursor: r.at.String(), Task: &t})
		}
		current, dir := shimNumber{t.Attempt, t.Continuations}, s.taskDir(t.ID).Attempt(t.Attempt)
		if followed != current && !dir.IsBefore(t.Continuations) && s.startedHere(t.ID, t.Attempt) {
			printed, followed = dir.Follow(ctx, rundir.TopicOutput), current
		}
		select {
		case _, open := <-printed:
			if !open {
				printed = nil
			}
		case <-committed:
		case <-begun:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// LogSize says how much a task has printed over all its attempts, and how much of that its log lacks.
type LogSize struct{ Written, Dropped int64 }

// LogSize measures a task's log without reading it.
func (s *Store) LogSize(ctx context.Context, t task.Task) (size LogSize, err error) {
	for attempt := 1; attempt <= t.Attempt; attempt++ {
		key := fleet.LogKey{TaskID: t.ID, Attempt: attempt, Stream: streamOutput}
		written, kept, err := s.logOf(ctx, key).Size()
		if err != nil {
			return LogSize{}, err
		}
		size.Written += written
		size.Dropped += written - kept
	}
	return size, nil
}

func (r *logReader) log(ctx context.Context, attempt int) log {
	key := fleet.LogKey{TaskID: r.id, Attempt: attempt, Stream: streamOutput}
	if r.query.Transcript {
		key.Stream = streamTranscript
	}
	return r.store.logOf(ctx, key)
}

func (r *logReader) start(ctx context.Context, t task.Task) (LogCursor, error) {
	if r.query.Tail == nil {
		return LogCursor{Attempt: 1}, nil
	}
	wanted := *r.query.Tail
	for attempt := t.Attempt; attempt >= 1; attempt-- {
		offset, found, err := r.log(ctx, attempt).Tail(wanted)
		wanted -= found
		if wanted == 0 || err != nil {
			return LogCursor{attempt, offset}, err
		}
	}
	return LogCursor{Attempt: 1}, nil
}

// drain sends what has been written so far, but does not chase a writer that is
// quicker than the reader.
func (r *logReader) drain(ctx context.Context, t task.Task) error {
	for {
		err := r.drainAttempt(ctx, t)
		if err != nil || r.at.Attempt >= t.Attempt {
			return err
		}
		next := r.at.Attempt + 1
		begunElsewhere := !t.IsOn(r.store.Ledger.Node()) && t.AttemptStartedAt != 0
		if next == t.Attempt && !begunElsewhere && !r.store.startedHere(t.ID, next) {
			return nil
		}
		r.at = LogCursor{Attempt: next}
		if err := r.emitPiece(caplog.Piece{Data: r.heading(t), Stderr: true}); err != nil {
			return err
		}
	}
}

// drainAttempt is drain for the attempt that the cursor is in.
func (r *logReader) drainAttempt(ctx context.Context, t task.Task) error {
	log := r.log(ctx, r.at.Attempt)
	own, isHere := log.(ownLog)
	switch {
	case r.query.Raw && isHere:
		follower := caplog.Follower{Path: string(own), Offset: r.at.Offset}
		return follower.Drain(r.emitPiece)
	case r.query.AsReader:
		return r.store.readRelay(ctx, r.id, r.at, r.at.Attempt < t.Attempt || !t.Status.Active(), r.emitPiece)
	}
	end, _, err := log.Tail(0)
	for err == nil && r.at.Offset < end {
		from := r.at.Offset
		var data []byte
		var gap bool
		data, r.at.Offset, gap, err = r.read(log, t, end)
		switch {
		case err != nil || r.at.Offset == from:
			return err
		case gap:
			err = r.send(api.LogChunk{Data: data, Stderr: true, Cursor: r.at.String(), Dropped: r.at.Offset - from})
		default:
			err = r.emit(data)
		}
	}
	return err
}

// read returns what follows the cursor, and the offset after that. For a gap, data is a line that tells of it.
func (r *logReader) read(log log, t task.Task, end int64) (data []byte, next int64, gap bool, err error) {
	from := r.at.Offset
	if r.query.Raw {
		data, next, err = log.Read(from)
		return data, next, next-from != int64(len(data)), err
	}
	// An attempt's secrets are all stored by the time that it has any output.
	if r.scannerFor != r.at.Attempt {
		secrets, err := r.store.Secrets(t)
		if err != nil {
			return nil, from, false, err
		}
		r.scanner, r.scannerFor = append(secrets, r.known...).Scanner(), r.at.Attempt
	}
	finished := r.at.Attempt < t.Attempt || !t.Status.Active()
	piece, err := scannedLog{
		log:        log,
		scanner:    r.scanner,
		transcript: r.query.Transcript,
		finished:   finished,
	}.read(from, end)
	if piece.gap {
		return caplog.Dropped(piece.next - from), piece.next, true, err
	}
	return piece.Masked(), piece.next, false, err
}

// heading returns the line that parts an attempt's output from the last one's.
func (r *logReader) heading(t task.Task) []byte {
	if r.query.Transcript {
		return nil // Each attempt starts with its prompt.
	}
	heading := "[errand: " + describe.Attempt(r.at.Attempt, t.MaxAttempts) + "]\n"
	if r.lineOpen {
		heading = "\n" + heading
	}
	return []byte(heading)
}

func (r *logReader) emit(data []byte) error {
	return r.emitPiece(caplog.Piece{Data: data, End: r.at.Offset})
}

func (r *logReader) emitPiece(p caplog.Piece) error {
	r.at.Offset = p.End
	p.Data = bytes.Clone(p.Data) // The receiver may keep it.
	chunk := ChunkOf(r.at.Attempt, p)
	if len(chunk.Data) > 0 {
		r.lineOpen = !bytes.HasSuffix(chunk.Data, []byte("\n"))
	}
	return r.send(chunk)
}
