// Package caplog stores a stream of any length in bounded space. It keeps the
// start and the end, and knows how much it dropped between them.
//
// A log is a set of files PATH.OFFSET, where OFFSET is the place in the stream
// of the file's first byte. Files are only appended to and deleted, so a reader
// needs no lock, and an offset stays meaningful across restarts of the reader.
package caplog

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"sync"

	"github.com/errand-run/errand/internal/util/durable"
)

// A log at its limit has this many files, of which the first few are never
// dropped.
const (
	segmentsPerLog = 16
	headSegments   = 4
)

// Writer appends to a log. It is safe for concurrent use.
type Writer struct {
	// MayDrop, if set, is asked before the bytes up to an offset are dropped. It may block until
	// a reader has them. If it returns false they stay, and the log outgrows its limit for now.
	MayDrop func(end int64) bool

	path  string
	limit int64

	mu       sync.Mutex
	offset   int64     // the length of the stream so far
	stored   int64     // the size of the files
	hasGap   bool      // some of the stream is not in them
	segments []segment // oldest first
	file     *os.File  // the last segment, or nil if the next write needs a new one
	switches *os.File  // its list of switches, or nil while it has none
}

type segment struct {
	start, size int64
	// switches counts its changes between standard output and error. Only the writer knows it.
	switches int64
}

// footprint is the size of a segment's files.
func (s segment) footprint() int64 { return s.size + s.switches*switchSize }

func (s segment) end() int64 { return s.start + s.size }

func segmentPath(path string, start int64) string { return path + "." + strconv.FormatInt(start, 10) }

// NewWriter returns a writer that keeps at most limit bytes, or 16 if limit is
// less. It makes no file until there is something to keep.
func NewWriter(path string, limit int64) *Writer {
	return &Writer{path: path, limit: max(limit, segmentsPerLog)}
}

// Resume has a new writer go on after what an earlier one has stored.
func (w *Writer) Resume() error {
	segments, err := list(w.path)
	for _, s := range segments {
		switches, statErr := os.Stat(switchesPath(w.path, s.start))
		if statErr == nil {
			s.switches = switches.Size() / switchSize
		}
		w.hasGap = w.hasGap || s.start != w.offset
		w.segments, w.offset, w.stored = append(w.segments, s), s.end(), w.stored+s.footprint()
	}
	return err
}

// Len returns the length of the stream so far, with what was dropped.
func (w *Writer) Len() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.offset
}

// Write never fails: a full disk must not stop the work whose output this is.
// What cannot be stored counts as dropped.
func (w *Writer) Write(p []byte) (int, error) { return w.write(p, false) }

// WriteStderr is Write for bytes that a Follower is to tell apart from the others.
func (w *Writer) WriteStderr(p []byte) (int, error) { return w.write(p, true) }

func (w *Writer) write(p []byte, stderr bool) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for rest := p; len(rest) > 0; {
		n, err := w.append(rest, stderr)
		if err != nil {
			n, w.hasGap = len(rest), true
			w.closeSegment()
		}
		w.offset += int64(n)
		rest = rest[n:]
	}
	return len(p), nil
}

// append stores as much of p as fits in the current segment.
func (w *Writer) append(p []byte, stderr bool) (int, error) {
	if w.file == nil {
		if err := w.openSegment(); err != nil {
			return 0, err
		}
	}
	inStderr := w.last().switches%2 == 1
	if inStderr != stderr {
		if err := w.switchStream(); err != nil {
			return 0, err
		}
	}
	room := max(w.limit/segmentsPerLog-w.last().footprint(), 1)
	p = p[:min(int64(len(p)), room)]
	for w.stored+int64(len(p)) > w.ceiling() && len(w.segments) > headSegments+1 {
		if w.MayDrop != nil && !w.MayDrop(w.segments[headSegments].end()) {
			break
		}
		w.drop(headSegments)
		w.hasGap = true
	}
	n, err := w.file.Write(p)
	w.last().size += int64(n)
	w.stored += int64(n)
	if int64(n) == room {
		w.closeSegment()
	}
	return n, err
}

func (w *Writer) switchStream() (err error) {
	if w.switches == nil {
		w.switches, err = os.OpenFile(switchesPath(w.path, w.last().start), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
	}
	w.last().switches++
	w.stored += switchSize
	_, err = w.switches.Write(binary.BigEndian.AppendUint64(nil, uint64(w.offset)))
	return err
}

// ceiling is how much may be stored. A log with a gap leaves room for the line
// that tells of it, so that what a reader gets is within the limit too.
func (w *Writer) ceiling() int64 {
	if w.hasGap {
		return w.limit - w.limit/segmentsPerLog
	}
	return w.limit
}

func (w *Writer) last() *segment { return &w.segments[len(w.segments)-1] }

func (w *Writer) openSegment() error {
	n := len(w.segments)
	if n > 0 && w.last().size == 0 {
		w.drop(n - 1) // Left by a write that failed.
	}
	f, err := os.OpenFile(segmentPath(w.path, w.offset), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	w.file = f
	w.segments = append(w.segments, segment{start: w.offset})
	return nil
}

func (w *Writer) closeSegment() {
	if w.file != nil {
		_ = w.file.Close() // Sync finds out whether the data is safe.
		w.file = nil
	}
	if w.switches != nil {
		_ = w.switches.Close()
		w.switches = nil
	}
}

func (w *Writer) drop(i int) {
	_ = os.Remove(segmentPath(w.path, w.segments[i].start))
	if w.segments[i].switches > 0 {
		_ = os.Remove(switchesPath(w.path, w.segments[i].start))
	}
	w.stored -= w.segments[i].footprint()
	w.segments = append(w.segments[:i], w.segments[i+1:]...)
}

// Sync flushes the log's files, but not the directory that names them.
func (w *Writer) Sync() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	// An empty segment at the end shows readers that the last bytes were lost.
	if w.offset > 0 && (len(w.segments) == 0 || w.last().end() < w.offset) {
		if err := w.openSegment(); err != nil {
			return err
		}
	}
	for _, s := range w.segments {
		for _, path := range []string{segmentPath(w.path, s.start), switchesPath(w.path, s.start)} {
			if err := durable.Sync(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// Close releases the open file.
func (w *Writer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closeSegment()
}
