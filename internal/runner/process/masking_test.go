package process

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/util/caplog"
	"github.com/errand-run/errand/internal/util/secret"
)

const sampleToken = `tok-01234"56789`

// growingLog is a log that a test writes to, and reads as a follower does.
type growingLog struct {
	scannedLog
	writer *caplog.Writer
	at     int64
	seen   strings.Builder
}

func newGrowingLog(dir string, limit int64) *growingLog {
	path := filepath.Join(dir, "log")
	return &growingLog{
		scannedLog: scannedLog{log: ownLog(path), scanner: secret.Set{sampleToken}.Scanner()},
		writer:     caplog.NewWriter(path, limit),
	}
}

func (g *growingLog) write(text string) { _, _ = g.writer.Write([]byte(text)) }

// follow reads what is new, and returns all that has been read.
func (g *growingLog) follow(t rapid.TB) string {
	for {
		piece, err := g.read(g.at, g.at+caplog.ChunkSize)
		switch {
		case err != nil:
			t.Fatal(err)
		case piece.next == g.at:
			return g.seen.String()
		case piece.gap:
			g.seen.WriteString("<gap>")
		}
		g.seen.Write(piece.Masked())
		g.at = piece.next
	}
}

func (g *growingLog) finish(t rapid.TB) string {
	g.writer.Close()
	g.finished = true
	return g.follow(t)
}

func scratchDir(t *rapid.T, parent string) string {
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestAFollowedLogIsMaskedHoweverItsWritesFall(t *testing.T) {
	parent := t.TempDir()
	words := []string{sampleToken, "tok-01", "db://me:p@ss@host ", "http://host:80", "\n", "\xff"}
	rapid.Check(t, func(t *rapid.T) {
		whole := strings.Join(rapid.SliceOfN(rapid.SampledFrom(words), 1, 20).Draw(t, "words"), " ")
		log := newGrowingLog(scratchDir(t, parent), 1<<20)
		for rest := whole; rest != ""; {
			n := min(rapid.IntRange(1, 20).Draw(t, "write"), len(rest))
			log.write(rest[:n])
			log.follow(t)
			rest = rest[n:]
		}
		want := strings.NewReplacer(sampleToken, secret.Mask, "p@ss", secret.Mask).Replace(whole)
		got := log.finish(t)
		if got != want {
			t.Fatalf("got  %q\nwant %q", got, want)
		}
	})
}

func TestACursorWithinASecretGivesNoPartOfIt(t *testing.T) {
	log := newGrowingLog(t.TempDir(), 1<<20)
	log.write(sampleToken + " end")
	log.finish(t)
	for offset := range int64(len(sampleToken)) {
		log.seen.Reset()
		log.at = offset
		got := log.follow(t)
		if got != "[secret] end" {
			t.Errorf("from %d: %q", offset, got)
		}
	}
}

func TestASecretAcrossTheEdgeOfAReadGetsOneMask(t *testing.T) {
	log := newGrowingLog(t.TempDir(), 64<<20)
	filler := strings.Repeat(".", caplog.ChunkSize-5)
	log.write(filler + sampleToken + filler)
	got := strings.Trim(log.finish(t), ".")
	if got != secret.Mask {
		t.Errorf("got %.100q", got)
	}
}

func TestTheHalvesOfSecretsThatAGapCutsAreMasked(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"log.0": "a " + sampleToken[:10], "log.500": sampleToken[5:] + " z"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	got, want := newGrowingLog(dir, 1<<20).finish(t), "a [secret]<gap>[secret] z"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestASecretThatAnAgentSaysInPiecesIsMaskedInItsTranscript(t *testing.T) {
	parent := t.TempDir()
	const speech = "The key is " + sampleToken + ", at db://me:pw@host, not tok"
	rapid.Check(t, func(t *rapid.T) {
		log := newGrowingLog(scratchDir(t, parent), 1<<20)
		log.transcript = true
		add := func(entry acp.Entry) string {
			line, _ := json.Marshal(entry)
			log.write(string(line) + "\n")
			return log.follow(t)
		}
		for rest := speech; rest != ""; {
			n := min(rapid.IntRange(1, 12).Draw(t, "chunk"), len(rest))
			add(acp.Entry{Type: acp.EntryMessage, Text: rest[:n]})
			rest = rest[n:]
		}
		// The agent now waits, and a reader must see all that came before.
		input, _ := json.Marshal(sampleToken)
		var said strings.Builder
		for line := range strings.Lines(
			add(acp.Entry{Type: acp.EntryToolCall, Input: string(input), Output: sampleToken[:9] + secret.CutMark})) {
			var entry acp.Entry
			if err := json.Unmarshal([]byte(line), &entry); err != nil {
				t.Fatalf("%v in %q", err, line)
			}
			said.WriteString(entry.Text + entry.Input + entry.Output)
		}
		want := `The key is [secret], at db://me:[secret]@host, not tok"[secret]"[secret]… [cut]`
		if said.String() != want {
			t.Fatalf("got  %q\nwant %q", said.String(), want)
		}
	})
}
