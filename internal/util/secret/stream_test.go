package secret_test

import (
	"testing"

	"github.com/errand-run/errand/internal/util/secret"
)

func TestTextThatEndsWithinASecretIsHiddenSoFar(t *testing.T) {
	set := secret.Set{"tok-0123456789"}
	for text, want := range map[string]string{
		"key tok-0123":       "key [secret]",
		"key tok-0123456789": "key [secret]",
		"on its way to":      "on its way to",
	} {
		got := set.HideSoFar(text)
		if got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}
