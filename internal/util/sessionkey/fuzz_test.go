package sessionkey_test

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/errand-run/errand/internal/util/sessionkey"
)

// A key that errand prints must name the same session when it is typed again.
func FuzzParse(f *testing.F) {
	for _, key := range []string{
		"", "main", " AGENT:Ops:Night ", "agent:main:", "agent::x", "telegram:direct:5", "İ", "a\nb", "\xff",
		strings.Repeat("x", 250),
	} {
		f.Add(key, false)
		f.Add(key, true)
	}
	f.Fuzz(func(t *testing.T, key string, named bool) {
		agentID := map[bool]string{true: "Ops"}[named]
		whole, agent, err := sessionkey.Parse(key, agentID)
		if err != nil {
			return
		}
		if !utf8.ValidString(whole) || strings.ContainsFunc(whole, unicode.IsControl) || named && agent != "ops" {
			t.Errorf("it is the session %q of the agent %q", whole, agent)
		}
		first, rest := sessionkey.Split(whole)
		if first != agent || rest == "" {
			t.Errorf("%q splits into %q and %q", whole, first, rest)
		}
		again, sameAgent, err := sessionkey.Parse(whole, "")
		if again != whole || sameAgent != agent {
			t.Errorf("%q is read back as %q, %v", whole, again, err)
		}
	})
}
