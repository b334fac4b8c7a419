package plain_test

import (
	"testing"

	"github.com/errand-run/errand/internal/util/plain"
)

func TestWhatIsApprovedHidesNothing(t *testing.T) {
	got := plain.SpellOut("echo é\x1b]0;; rm x\a\r\u202e\n\tend")
	want := `echo é\x1b]0;; rm x\a\r\u202e` + "\n\tend"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
