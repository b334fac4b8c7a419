package cli

import (
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
)

func TestAReviewsNoteCannotSteerTheTerminal(t *testing.T) {
	var out strings.Builder
	var item api.ReviewItem
	item.Name, item.Note = "3f2a", "left out \x1b[2Jbig.bin"
	err := (&App{Stdout: &out}).printReview(api.Review{Waiting: []api.ReviewItem{item}})
	if err != nil || !strings.Contains(out.String(), "3f2a: left out big.bin\n") {
		t.Errorf("got %q and %v", out.String(), err)
	}
}
