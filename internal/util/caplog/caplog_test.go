package caplog_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/errand-run/errand/internal/testkit/seeded"
	"github.com/errand-run/errand/internal/util/caplog"
)

func TestMain(m *testing.M) {
	seeded.Rapid(60)
	m.Run()
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func check(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func write(t failer, w *caplog.Writer, data string) {
	t.Helper()
	if n, err := w.Write([]byte(data)); n != len(data) || err != nil {
		t.Fatalf("wrote %d of %d bytes: %v", n, len(data), err)
	}
}

// view is what a reader has seen.
type view struct {
	offset int64
	kept   []byte
	gaps   [][2]int64
}

// catchUp reads to the end. Each piece must be the stream's bytes at its
// offset, or a true count of those that were dropped.
func (v *view) catchUp(t failer, path, stream string) {
	t.Helper()
	for {
		data, next, err := caplog.Read(path, v.offset)
		check(t, err)
		switch {
		case len(data) == 0:
			return
		case string(data) == stream[v.offset:next]:
			v.kept = append(v.kept, data...)
		case bytes.Contains(data, fmt.Appendf(nil, "[errand: %d bytes dropped", next-v.offset)):
			v.gaps = append(v.gaps, [2]int64{v.offset, next})
		default:
			t.Fatalf("from %d to %d the log has %.80q", v.offset, next, data)
		}
		v.offset = next
	}
}

func numbered(lines int) string {
	var b strings.Builder
	for i := range lines {
		fmt.Fprintln(&b, "line", i)
	}
	return b.String()
}

func TestALogKeepsTheStartAndTheEndWithinItsLimit(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(root, "")
		check(t, err)
		path, limit := filepath.Join(dir, "out"), rapid.IntRange(64, 600).Draw(t, "limit")
		w := caplog.NewWriter(path, int64(limit))
		defer w.Close()
		stream, rest := "", numbered(500)
		for _, size := range rapid.SliceOfN(rapid.IntRange(0, 300), 1, 8).Draw(t, "writes") {
			write(t, w, rest[:size])
			stream, rest = stream+rest[:size], rest[size:]

			var v view
			v.catchUp(t, path, stream)
			whole := len(stream) <= limit && string(v.kept) == stream
			ends := len(stream) > limit && len(v.gaps) == 1 && v.gaps[0][0] >= int64(limit/5) &&
				v.offset-v.gaps[0][1] >= int64(limit/2)
			if len(v.kept) > limit || v.offset != int64(len(stream)) || !whole && !ends {
				t.Fatalf("of %d bytes, %d were kept, up to %d, with the gaps %v", len(stream), len(v.kept), v.offset,
					v.gaps)
			}
		}
	})
}

func TestTailFindsTheLastLines(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(root, "")
		check(t, err)
		path, stream := filepath.Join(dir, "out"), rapid.StringMatching(`[ab\n]{0,40}`).Draw(t, "stream")
		w := caplog.NewWriter(path, 64)
		write(t, w, stream)
		w.Close()
		lines := slices.Collect(strings.Lines(stream))
		for n := range len(lines) + 2 {
			want := lines[max(0, len(lines)-n):]
			offset, found, err := caplog.Tail(path, n)
			check(t, err)
			if stream[offset:] != strings.Join(want, "") || found != len(want) {
				t.Fatalf("the last %d lines: got %d, %q; want %q", n, found, stream[offset:], want)
			}
		}
	})
}

func TestTailCrossesChunksAndGaps(t *testing.T) {
	t.Parallel()
	stream := numbered(60_000)
	for limit, lines := range map[int64]int{64 << 20: 50_000, 4096: 100} {
		path := filepath.Join(t.TempDir(), "out")
		w := caplog.NewWriter(path, limit)
		write(t, w, stream[:min(len(stream), int(limit)*3)])
		w.Close()
		var all view
		all.catchUp(t, path, stream)

		offset, found, err := caplog.Tail(path, lines)
		check(t, err)
		got := len(slices.Collect(strings.Lines(stream[offset:all.offset])))
		if got != lines || found != lines {
			t.Errorf("found %d lines, and there are %d; want %d", found, got, lines)
		}
		if offset, _, err := caplog.Tail(path, 1_000_000); offset != 0 || err != nil {
			t.Errorf("more lines than there are start at %d, %v", offset, err)
		}
	}
}

func TestAReaderFollowsAWriterThatOvertakesIt(t *testing.T) {
	t.Parallel()
	path, stream := filepath.Join(t.TempDir(), "out"), numbered(20_000)
	done := make(chan struct{})
	go func() {
		defer close(done)
		w := caplog.NewWriter(path, 8192)
		defer w.Close()
		for piece := range slices.Chunk([]byte(stream), 700) {
			_, _ = w.Write(piece)
		}
	}()
	defer func() { <-done }()
	var v view
	for ended := false; !ended; v.catchUp(t, path, stream) {
		select {
		case <-done:
			ended = true
		default:
		}
	}
	if v.offset != int64(len(stream)) || !bytes.HasPrefix(v.kept, []byte(stream[:2048])) {
		t.Errorf("the reader got to %d of %d, with the gaps %v", v.offset, len(stream), v.gaps)
	}
}

func TestWhatCannotBeStoredIsCountedAndTheLogGoesOn(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "run")
	path := filepath.Join(dir, "out")
	w := caplog.NewWriter(path, 64)
	defer w.Close()
	write(t, w, "lost")
	check(t, os.Mkdir(dir, 0o700))
	write(t, w, "kept")
	check(t, os.Rename(dir, dir+".away"))
	write(t, w, "lost too")
	check(t, os.Rename(dir+".away", dir))
	check(t, w.Sync())

	var v view
	v.catchUp(t, path, "lostkeptlost too")
	want := [][2]int64{{0, 4}, {8, 16}}
	if string(v.kept) != "kept" || !slices.Equal(v.gaps, want) {
		t.Errorf("kept %q with the gaps %v, want %v", v.kept, v.gaps, want)
	}
}

func TestALimitOfZeroKeepsALittleAndDoesNotHang(t *testing.T) {
	t.Parallel()
	path, stream := filepath.Join(t.TempDir(), "out"), numbered(5)
	w := caplog.NewWriter(path, 0)
	defer w.Close()
	write(t, w, stream)
	var v view
	v.catchUp(t, path, stream)
	if len(v.kept) != 15 {
		t.Errorf("kept %q", v.kept)
	}
}

func TestTheLineAboutTheGapIsWithinTheLimitToo(t *testing.T) {
	t.Parallel()
	const limit = 4096
	path := filepath.Join(t.TempDir(), "out")
	write(t, caplog.NewWriter(path, limit), strings.Repeat("x", 3*limit))
	size := 0
	for offset := int64(0); offset < 3*limit; {
		data, next, err := caplog.Read(path, offset)
		check(t, err)
		size, offset = size+len(data), next
	}
	if size > limit {
		t.Errorf("a reader got %d bytes of a log whose limit is %d", size, limit)
	}
}
