package caplog

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// ChunkSize is the most that one read returns.
const ChunkSize = 256 << 10

// Read returns the next piece of the log at offset, and the offset after it.
// Where bytes were dropped the piece is a line that says how many. At the end
// of what has been written, the piece is empty.
func Read(path string, offset int64) (data []byte, next int64, err error) {
	segments, err := listFrom(path, offset)
	if err != nil {
		return nil, offset, err
	}
	for _, s := range segments {
		switch {
		case offset < s.start:
			return Dropped(s.start - offset), s.start, nil
		case offset < s.end():
			data, err := s.read(path, offset, min(s.end(), offset+ChunkSize))
			if errors.Is(err, fs.ErrNotExist) {
				continue // Dropped since it was listed.
			}
			return data, offset + int64(len(data)), err
		}
	}
	return nil, offset, nil
}

// Dropped returns the line that stands for n missing bytes.
func Dropped(n int64) []byte {
	return fmt.Appendf(nil, "\n[errand: %d bytes dropped here, past the log's limit or the disk's space]\n", n)
}

// Size returns the length of the stream so far, and how much of that the log has kept.
func Size(path string) (written, kept int64, err error) {
	segments, err := listFrom(path, 0)
	for _, s := range segments {
		written, kept = s.end(), kept+s.end()-s.start
	}
	return written, kept, err
}

// Tail returns the offset of the last n lines, and how many lines it found
// there, which is fewer if the log is shorter.
func Tail(path string, n int) (offset int64, found int, err error) {
	segments, err := list(path)
	if err != nil || len(segments) == 0 {
		return 0, 0, err
	}
	end := segments[len(segments)-1].end()
	if n == 0 {
		return end, 0, nil
	}
	for _, s := range slices.Backward(segments) {
		// The last byte is left out: a newline there starts no further line.
		for to := min(s.end(), end-1); to > s.start; to -= ChunkSize {
			from := max(s.start, to-ChunkSize)
			data, err := s.read(path, from, to)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return 0, 0, err
			}
			for i := bytes.LastIndexByte(data, '\n'); i >= 0; i = bytes.LastIndexByte(data[:i], '\n') {
				found++
				if found == n {
					return from + int64(i) + 1, found, nil
				}
			}
		}
	}
	return 0, found + 1, nil
}

func (s segment) read(path string, from, to int64) ([]byte, error) {
	f, err := os.Open(segmentPath(path, s.start))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := make([]byte, to-from)
	n, err := f.ReadAt(data, from-s.start)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}

// listFrom is list for a reader at an offset, which must not see a gap where there is none.
func listFrom(path string, offset int64) ([]segment, error) {
	first, err := list(path)
	if err != nil || firstGap(first, offset) == len(first) {
		return first, err
	}
	// A listing can miss a file that is made while it runs and see a later one. The next
	// listing has every file before that one, and can be wrong only after it.
	second, err := list(path)
	sure := slices.IndexFunc(second, func(s segment) bool { return s.start >= first[len(first)-1].start })
	if sure < 0 {
		return second, err
	}
	rest := second[sure+1:]
	return second[:sure+1+firstGap(rest, second[sure].end())], err
}

// firstGap returns the index of the first segment that a reader at an offset would find a gap
// before, or the number of segments.
func firstGap(segments []segment, offset int64) int {
	for i, s := range segments {
		if offset < s.start {
			return i
		}
		offset = max(offset, s.end())
	}
	return len(segments)
}

// list returns the log's segments in order. It takes the names before any size,
// so a segment that has a successor is seen at its final size.
func list(path string) ([]segment, error) {
	entries, err := os.ReadDir(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var segments []segment
	for _, entry := range entries {
		suffix, ok := strings.CutPrefix(entry.Name(), filepath.Base(path)+".")
		start, err := strconv.ParseInt(suffix, 10, 64)
		if !ok || err != nil {
			continue
		}
		if info, err := entry.Info(); err == nil {
			segments = append(segments, segment{start: start, size: info.Size()})
		}
	}
	slices.SortFunc(segments, func(a, b segment) int { return cmp.Compare(a.start, b.start) })
	return segments, nil
}
