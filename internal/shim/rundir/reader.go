package rundir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/errand-run/errand/task"
)

// ReaderLease is how long a reader that holds no lock counts as present after its record was
// last written.
const ReaderLease = 30 * time.Second

// readerSize is the size of the record, which is padded with spaces. It is overwritten in
// place, so that a reader can move on when the disk is full.
const readerSize = 256

// Reader is the record of a caller that is to get every byte of a task's output. While that
// caller is present, a shim drops nothing that it has not read.
type Reader struct {
	// SeparateStreams gives the work one pipe for standard output and another for standard error.
	SeparateStreams bool `json:"separateStreams,omitempty"`
	// Attempt and Offset say how far it has read.
	Attempt int   `json:"attempt,omitempty"`
	Offset  int64 `json:"offset,omitempty"`
	// Local is set by a reader on this machine, which holds flock on the record while it lives.
	Local bool `json:"local,omitempty"`
	// SeenAt is when a reader elsewhere last reported, by the clock of the gateway that heard it.
	SeenAt task.Time `json:"seenAt,omitempty"`
	// Gone is set once a reader elsewhere has said that it leaves.
	Gone bool `json:"gone,omitempty"`
}

// ReadIn returns how far the reader has got in an attempt's log.
func (r Reader) ReadIn(attempt int) int64 {
	if r.Attempt != attempt {
		return 0
	}
	return r.Offset
}

// Number returns which attempt of its task the directory is for.
func (d Dir) Number() int {
	n, _ := strconv.Atoi(filepath.Base(string(d)))
	return n
}

func (t Task) readerFile() string { return filepath.Join(string(t), "reader.json") }

// Reader returns the record of the task's reader, or nil if it never had one, and whether
// that reader is still present.
func (t Task) Reader() (r *Reader, present bool, err error) {
	f, err := os.Open(t.readerFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	defer f.Close()
	if r, err = decodeReader(f); err != nil {
		return nil, false, err
	}
	if errors.Is(unix.Flock(int(f.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return r, true, nil
	}
	info, err := f.Stat()
	if err != nil {
		return nil, false, err
	}
	return r, !r.Local && !r.Gone && time.Since(info.ModTime()) < ReaderLease, nil
}

// decodeReader reads until it gets the same twice, since one read can overlap a write.
func decodeReader(f *os.File) (*Reader, error) {
	var last []byte
	for {
		data, err := io.ReadAll(io.NewSectionReader(f, 0, readerSize))
		if err != nil {
			return nil, err
		}
		if bytes.Equal(data, last) {
			break
		}
		last = data
	}
	var r Reader
	if err := json.Unmarshal(last, &r); err != nil {
		return nil, &fs.PathError{Op: "read", Path: f.Name(), Err: errors.Join(ErrDamaged, err)}
	}
	return &r, nil
}

func encodeReader(f *os.File, r Reader) error {
	data, err := json.Marshal(r)
	if err == nil {
		_, err = f.WriteAt(fmt.Appendf(nil, "%-*s", readerSize, data), 0)
	}
	return err
}

// WriteReader stores the record of a reader that holds no lock, and so renews its lease. It
// leaves that of a local reader alone. It needs no sync, as no reader waits through a reboot.
func (t Task) WriteReader(r Reader) error {
	f, err := os.OpenFile(t.readerFile(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	if stored, err := decodeReader(f); err == nil && (stored.Local || *stored == r) {
		return nil
	}
	return encodeReader(f, r)
}

// LocalReader is a reader on this machine. It is present until it closes or its process ends.
type LocalReader struct {
	file   *os.File
	record Reader
}

// LockReader makes this process the reader that the task was submitted with.
func (t Task) LockReader() (*LocalReader, error) {
	f, err := os.OpenFile(t.readerFile(), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	record, err := decodeReader(f)
	if err == nil {
		err = unix.Flock(int(f.Fd()), unix.LOCK_EX) // A shim that tests the lock has it for an instant.
	}
	if err == nil {
		record.Local = true
		err = encodeReader(f, *record)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &LocalReader{f, *record}, nil
}

// MoveTo records how far the reader has read.
func (l *LocalReader) MoveTo(attempt int, offset int64) error {
	l.record.Attempt, l.record.Offset = attempt, offset
	return encodeReader(l.file, l.record)
}

// Close lets the work go on without the reader.
func (l *LocalReader) Close() error { return l.file.Close() }
