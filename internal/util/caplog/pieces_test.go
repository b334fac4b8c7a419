package caplog_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/errand-run/errand/internal/util/caplog"
)

func TestAFollowerThatIsWaitedForGetsEachByteInItsStream(t *testing.T) {
	base := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(base, "")
		check(t, err)
		limit := rapid.Int64Range(1024, 4096).Draw(t, "limit")
		path := filepath.Join(dir, "output")
		w, follower := caplog.NewWriter(path, limit), caplog.Follower{Path: path}
		defer w.Close()

		// Standard error is in capitals here, so one string shows both the order and the streams.
		var want, got strings.Builder
		drain := func() {
			check(t, follower.Drain(func(p caplog.Piece) error {
				if p.Dropped > 0 {
					t.Fatalf("%d bytes were dropped before %d", p.Dropped, p.End)
				}
				if p.Stderr {
					got.WriteString(strings.ToUpper(string(p.Data)))
				} else {
					got.Write(p.Data)
				}
				return nil
			}))
		}
		w.MayDrop = func(end int64) bool {
			if follower.Offset < end {
				drain()
			}
			return true
		}
		for range 40 {
			text := strings.Repeat(rapid.StringMatching("[a-z]{1,3}").Draw(t, "text"),
				rapid.IntRange(1, 200).Draw(t, "times"))
			if rapid.Bool().Draw(t, "stderr") {
				_, err = w.WriteStderr([]byte(text))
				check(t, err)
				want.WriteString(strings.ToUpper(text))
			} else {
				write(t, w, text)
				want.WriteString(text)
			}
		}
		drain()
		if got.String() != want.String() {
			t.Fatalf("got %q, want %q", got.String(), want.String())
		}
		used := sizeOfFiles(t, dir)
		if used > limit {
			t.Fatalf("the files take %d bytes, over the limit of %d", used, limit)
		}
	})
}

func TestAFollowerIsToldOfAGap(t *testing.T) {
	path := filepath.Join(t.TempDir(), "output")
	w := caplog.NewWriter(path, 1024)
	defer w.Close()
	write(t, w, strings.Repeat("x", 5000))
	var kept, dropped int64
	follower := caplog.Follower{Path: path}
	check(t, follower.Drain(func(p caplog.Piece) error {
		kept, dropped = kept+int64(len(p.Data)), dropped+p.Dropped
		return nil
	}))
	if kept > 1024 || kept+dropped != 5000 {
		t.Errorf("%d bytes were kept and %d dropped, of 5000", kept, dropped)
	}
}

func sizeOfFiles(t failer, dir string) (total int64) {
	entries, err := os.ReadDir(dir)
	check(t, err)
	for _, entry := range entries {
		info, err := entry.Info()
		check(t, err)
		total += info.Size()
	}
	return total
}

func TestABypassGetsOnlyStandardOutputAndLosesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "output")
	w := caplog.NewWriter(path, 64<<20)
	out, errs := bytes.Repeat([]byte("0123456789"), 300_000), bytes.Repeat([]byte("e"), 100_000)
	_, _ = w.Write(out)
	_, _ = w.WriteStderr(errs)
	_, _ = w.Write(out)

	var gotOut, gotErrs bytes.Buffer
	var bypassed int64
	f := caplog.Follower{Path: path, Bypass: func(file *os.File, start int64, size int) int {
		n, _ := io.Copy(&gotOut, io.NewSectionReader(file, start, int64(size/2))) // It may take only a part.
		bypassed += n
		return int(n)
	}}
	err := f.Drain(func(p caplog.Piece) error {
		if p.Stderr {
			gotErrs.Write(p.Data)
		} else {
			gotOut.Write(p.Data)
		}
		return nil
	})
	if err != nil || bypassed == 0 || !bytes.Equal(gotOut.Bytes(), bytes.Repeat(out, 2)) ||
		!bytes.Equal(gotErrs.Bytes(), errs) {
		t.Errorf("got %d and %d bytes, %d bypassed, and the error %v", gotOut.Len(), gotErrs.Len(), bypassed, err)
	}
}
