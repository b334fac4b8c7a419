package rig

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Same fails the test unless two values are equal.
func Same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	diff := cmp.Diff(want, got)
	if diff != "" {
		t.Errorf("%s (-want +got):\n%.3000s", what, diff)
	}
}

// Has fails the test for each part that is not in text.
func Has(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in %.3000q", part, text)
		}
	}
}

// Lacks fails the test for each part that is in text.
func Lacks(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		i := strings.Index(text, part)
		if i >= 0 {
			t.Errorf("want no %q, got %.300q", part, text[max(0, i-100):])
		}
	}
}
