package process_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/internal/testkit/seeded"
	"github.com/errand-run/errand/internal/util/caplog"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

func TestMain(m *testing.M) {
	seeded.Rapid(30)
	m.Run()
}

// However the writes and the copies fall, each byte of the copy is the log's own or a blank.
func TestACopyOfALogIsBoundedAndTrueAndHoldsNoSecret(t *testing.T) {
	const token, limit = "tok-0123456789", 400
	ledgertest.Each(t, func(t *testing.T, f *ledgertest.Fixture) {
		ctx, settings, key := t.Context(), config.Default(), fleet.LogKey{TaskID: "work", Stream: process.StreamOutput}
		settings.Tasks.LogCopyLimit.Bytes = limit
		r := &process.Runner{
			Store:  &process.Store{Runs: t.TempDir(), Ledger: f.Ledger},
			Config: func() *config.Config { return settings }, Secrets: func() secret.Set { return secret.Set{token} },
		}
		if _, err := f.Admit(ctx, ledger.Admission{Task: task.Task{ID: key.TaskID}}); err != nil {
			t.Fatal(err)
		}
		rapid.Check(t, func(t *rapid.T) {
			key.Attempt++
			words := rapid.SliceOfN(
				rapid.SampledFrom([]string{token, "tok-01", "\n", "a line\n", strings.Repeat("x", 90)}), 1, 40).Draw(t,
				"words")
			whole := []byte(strings.Join(words, ""))
			path := r.Store.OwnLogPath(key)
			if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
				t.Fatal(err)
			}
			w := caplog.NewWriter(path, 1<<20)
			defer w.Close()
			for rest := whole; len(rest) > 0; {
				n := min(rapid.IntRange(1, 200).Draw(t, "write"), len(rest))
				_, _ = w.Write(rest[:n])
				rest = rest[n:]
				if err := r.CopyLogsOnce(ctx, task.Task{ID: key.TaskID, Attempt: key.Attempt},
					len(rest) == 0); err != nil {
					t.Fatal(err)
				}
			}

			want := bytes.ReplaceAll(whole, []byte(token), bytes.Repeat([]byte("*"), len(token)))
			copied, kept := process.CopiedLog(ctx, f.Ledger, key), 0
			for at := int64(0); at < int64(len(want)); {
				data, next, err := copied.Read(at)
				switch {
				case err != nil || next <= at:
					t.Fatalf("the copy stops at %d of %d: %v", at, len(want), err)
				case bytes.Equal(data, want[at:next]):
					kept += len(data)
				case !bytes.Equal(data, caplog.Dropped(next-at)) || len(want) <= limit || at < limit/4:
					t.Fatalf("at %d the copy has %q, and the log %q", at, data, want[at:next])
				}
				at = next
			}
			if kept > 2*limit {
				t.Fatalf("the copy keeps %d bytes", kept)
			}
			written, stored, err := copied.Size()
			if written != int64(len(want)) || stored != int64(kept) || err != nil {
				t.Fatalf("its size is %d of %d bytes, and not %d of %d: %v", stored, written, kept, len(want), err)
			}
			offset, found, _ := copied.Tail(2)
			if len(want) <= limit {
				wantOffset, wantFound, _ := caplog.Tail(path, 2)
				if offset != wantOffset || found != wantFound {
					t.Fatalf("its tail is at %d with %d lines, and the log's at %d with %d", offset, found, wantOffset,
						wantFound)
				}
			}
		})
	})
}
