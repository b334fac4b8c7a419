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

func TestAReviewNamesRepositoriesWhenThereAreSeveral(t *testing.T) {
	review := func(repositories ...string) string {
		var out strings.Builder
		items := make([]api.ReviewItem, len(repositories))
		for i, path := range repositories {
			items[i].Repository = path
		}
		if err := (&App{Stdout: &out}).printReview(api.Review{Waiting: items}); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	one, several := review("/a/shop", "/a/shop"), review("/a/shop", "/b/shop", "/a/blog")
	if strings.Contains(one, "shop") || !strings.Contains(several, " /b/shop ") ||
		!strings.Contains(several, " blog ") {
		t.Errorf("got\n%s\n%s", one, several)
	}
}
