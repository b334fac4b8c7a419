package ledger_test

import (
	"strings"
	"testing"
	"unicode"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// inOneCase gives all the letter cases of a text one spelling.
func inOneCase(text string) string {
	return strings.Map(func(r rune) rune {
		least := r
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			least = min(least, other)
		}
		if least == '\uFFFE' || least == '\uFFFF' {
			return unicode.ReplacementChar // SQLite reads them as that.
		}
		return least
	}, text)
}

// A task is found by its own text, and by no word that it lacks. A search feeds cancel and remove.
func FuzzSearch(f *testing.F) {
	for _, seed := range [][2]string{
		{"100% of a_b", "1%f"}, {`C:\tmp [é]*`, "É]?"}, {"due at 3:00\u202fPM", `"AT 3"`},
		{`it said "wait… no ↵ stop"`, "“wait”"}, {"a\n\tb", `""`},
	} {
		f.Add(seed[0], seed[1])
	}
	fixture := SQLite(f)
	NewWorld(f, fixture).MustAdmit("only")
	f.Fuzz(func(t *testing.T, text, search string) {
		w := NewWorld(t, fixture)
		text, search = plain.Text(text), plain.Line(search)
		if len(text)+len(search) > 1000 {
			t.Skip()
		}
		w.SQL(`UPDATE task_runs SET task = $1`, text)
		Same(t, "what its text finds", w.List(ledger.Filter{Search: text}), []task.ID{"only"})
		if strings.ContainsFunc(text, unicode.IsLetter) {
			Same(t, "what its text finds in quotes", w.List(ledger.Filter{Search: `"` + text + `"`}), []task.ID{"only"})
		}
		if len(w.List(ledger.Filter{Search: search})) == 0 {
			return
		}
		for word := range strings.FieldsFuncSeq(search,
			func(r rune) bool { return strings.ContainsRune(` "“”„‟…↵`, r) }) {
			if !strings.Contains(inOneCase(text), inOneCase(word)) {
				t.Errorf("%q finds %q, which lacks %q", search, text, word)
			}
		}
	})
}
