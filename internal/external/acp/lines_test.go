package acp

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/errand-run/errand/internal/util/secret"
)

func shorten(line string, pieceSize int) []byte {
	var s shortener
	for piece := range slices.Chunk([]byte(line), pieceSize) {
		s.write(piece)
	}
	return s.out
}

func TestShortener_LeavesSmallValuesAloneHoweverTheyAreSplit(t *testing.T) {
	tricky := rapid.StringOf(rapid.RuneFrom([]rune("\\\"{}[],: a\n界")))
	rapid.Check(t, func(t *rapid.T) {
		line, err := json.Marshal(rapid.MapOf(tricky, rapid.SliceOf(tricky)).Draw(t, "value"))
		if err != nil {
			t.Fatal(err)
		}
		got := shorten(string(line), rapid.IntRange(1, 9).Draw(t, "piece size"))
		if string(got) != string(line) {
			t.Fatalf("got %s, want %s", got, line)
		}
	})
}

func TestShortener_NeverCutsInsideAnEscapeOrCharacter(t *testing.T) {
	for wire, char := range map[string]string{`\\`: `\`, `\"`: `"`, `\u00e9`: "é", "😀": "😀"} {
		for offset := range len(wire) {
			start := strings.Repeat("x", maxStringBytes-2*len(wire)-offset)
			var got []string
			if err := json.Unmarshal(shorten(`["`+start+strings.Repeat(wire, 9)+`","next"]`, 1001), &got); err != nil {
				t.Fatalf("%s at offset %d: %v", wire, offset, err)
			}
			if !slices.Equal(got, []string{start + char + char + secret.CutMark, "next"}) {
				t.Errorf("%s at offset %d: the string ends %q", wire, offset, got[0][len(start):])
			}
		}
	}
}

func TestShortener_KeepsWhatFollowsAHugeList(t *testing.T) {
	diffs := strings.Repeat(`{"newText":"]}`+strings.Repeat("x", 1000)+`","lines":[1,2]},`, 12_000)
	out := shorten(`{"params":{"toolCall":{"content":[`+diffs+`{}],"title":"Edit"},"options":[{"optionId":"yes"}]}}`,
		64<<10)

	got, ok := decode[struct{ Params permissionRequest }](out)
	if !ok || got.Params.ToolCall.Title != "Edit" || len(got.Params.Options) != 1 || len(out) > 2<<20 {
		t.Errorf("got %d bytes that end %s", len(out), out[len(out)-100:])
	}
}

func TestShortener_BoundsALineThatIsNoJSON(t *testing.T) {
	s := shortener{out: make([]byte, maxLineBytes-10)}
	s.write([]byte(strings.Repeat(`noise "and" [more]`, 100)))
	if len(s.out) > maxLineBytes+10 {
		t.Errorf("kept %d bytes", len(s.out))
	}
}
