package caplog

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"math"
	"os"
	"sort"
)

// A segment that holds any standard error has a second file, PATH.OFFSET.streams. It lists
// the offsets at which the log switches between the two streams, each in 8 bytes, big-endian.
// A segment starts as standard output. A switch is written before the bytes that follow it.
const switchSize = 8

func switchesPath(path string, start int64) string { return segmentPath(path, start) + ".streams" }

// Piece is a part of a log that came from one stream, or else a gap.
type Piece struct {
	Data   []byte
	Stderr bool
	// Dropped is the length of a gap, which has no Data.
	Dropped int64
	// End is the offset after the piece.
	End int64
}

// Start returns the offset at which the piece begins.
func (p Piece) Start() int64 { return p.End - p.Dropped - int64(len(p.Data)) }

// From returns the piece without what lies before an offset, which is before its end.
func (p Piece) From(offset int64) Piece {
	skipped := max(offset-p.Start(), 0)
	if p.Dropped > 0 {
		p.Dropped -= skipped
	} else {
		p.Data = p.Data[skipped:]
	}
	return p
}

// A run of output is worth a Follower's Bypass from minBypass on. A piece follows every maxBypass at
// the latest, so that a reader can tell how far it has come.
const (
	minBypass = 16 << 10
	maxBypass = 1 << 20
)

// Follower reads a log piece by piece as it grows.
type Follower struct {
	Path string
	// Offset is how far the log has been read.
	Offset int64
	// Bypass, if set, is offered long runs of standard output as a range of a file, to pass on without
	// reading them. It returns how many bytes it took, and those are in no piece. It never gets a run's end.
	Bypass func(file *os.File, start int64, size int) (taken int)

	buffer []byte
}

// Drain calls each with every piece that has been written so far. It does not chase a writer that is quicker
// than the reader. A piece's Data is valid only until each returns.
func (f *Follower) Drain(each func(Piece) error) error {
	segments, err := listFrom(f.Path, f.Offset)
	if err != nil {
		return err
	}
	for _, s := range segments {
		if f.Offset < s.start {
			if err := f.emit(Piece{Dropped: s.start - f.Offset, End: s.start}, each); err != nil {
				return err
			}
		}
		if f.Offset < s.end() {
			if err := f.drainSegment(s, each); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *Follower) emit(p Piece, each func(Piece) error) error {
	if err := each(p); err != nil {
		return err
	}
	f.Offset = p.End
	return nil
}

func (f *Follower) drainSegment(s segment, each func(Piece) error) error {
	// The writer deletes the data first. So if the data can be opened after this, the switches were there.
	switches, err := openSwitches(switchesPath(f.Path, s.start))
	if err != nil {
		return err
	}
	defer switches.close()
	data, err := os.Open(segmentPath(f.Path, s.start))
	if errors.Is(err, fs.ErrNotExist) { // Dropped since it was listed.
		return f.emit(Piece{Dropped: s.end() - f.Offset, End: s.end()}, each)
	}
	if err != nil {
		return err
	}
	defer data.Close()

	for f.Offset < s.end() {
		stderr, nextSwitch, err := switches.streamAt(f.Offset)
		if err != nil {
			return err
		}
		end := min(s.end(), nextSwitch, f.Offset+maxBypass)
		if f.Bypass != nil && !stderr && end-f.Offset > minBypass {
			f.Offset += int64(f.Bypass(data, f.Offset-s.start, int(end-f.Offset-1)))
		}
		size := min(end-f.Offset, ChunkSize)
		if int64(len(f.buffer)) < size {
			f.buffer = make([]byte, size)
		}
		piece := Piece{Data: f.buffer[:size], Stderr: stderr, End: f.Offset + size}
		if _, err := data.ReadAt(piece.Data, f.Offset-s.start); err != nil {
			return err
		}
		if err := f.emit(piece, each); err != nil {
			return err
		}
	}
	return nil
}

// switches reads a segment's list of switches. The zero value is a segment that has none.
type switches struct {
	file  *os.File
	count int
}

func openSwitches(path string) (switches, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return switches{}, nil
	}
	if err != nil {
		return switches{}, err
	}
	info, err := file.Stat()
	if err != nil {
		return switches{}, errors.Join(err, file.Close())
	}
	return switches{file, int(info.Size() / switchSize)}, nil
}

func (s switches) close() {
	if s.file != nil {
		_ = s.file.Close()
	}
}

// streamAt returns the stream of the byte at an offset, and the offset of the next switch.
func (s switches) streamAt(offset int64) (stderr bool, nextSwitch int64, err error) {
	nextSwitch = math.MaxInt64
	passed := sort.Search(s.count, func(i int) bool {
		var record [switchSize]byte
		_, readErr := s.file.ReadAt(record[:], int64(i)*switchSize)
		err = errors.Join(err, readErr)
		at := int64(binary.BigEndian.Uint64(record[:]))
		if at > offset {
			nextSwitch = min(nextSwitch, at)
		}
		return at > offset
	})
	return passed%2 == 1, nextSwitch, err
}
