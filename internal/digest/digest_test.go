package digest_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/digest"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func sourcesOf(w World) digest.Sources {
	return digest.Sources{
		Ledger:   w.Ledger,
		Problems: func(context.Context) ([]string, error) { return nil, nil },
		Review:   func(context.Context) (api.Review, error) { return api.Review{}, nil },
	}
}

func TestAChangesConflictsAreNamed(t *testing.T) {
	marked, clashing := api.ReviewItem{Conflicts: []string{"a.txt"}}, api.ReviewItem{ConflictsWith: []string{"3f2a"}}
	marked.Target = "main"
	text := digest.Text(api.Digest{Review: []api.ReviewItem{marked, clashing}}, 0)
	for _, words := range []string{"conflicts with main", "conflicts with another change"} {
		Same(t, words, strings.Contains(text, words), true)
	}
}

func TestADamagedRecordHidesNoEarlierFailure(t *testing.T) {
	w := NewWorld(t, SQLite(t))
	w.MustRun("failed")
	w.MustEnd("failed", task.Failed)
	w.Clock.Advance(time.Minute)
	w.MustAdmit("damaged")
	w.SQL(`UPDATE task_runs SET status = 'bogus' WHERE task_id = 'damaged'`)

	made := Got(sourcesOf(w).Make(w.Ctx, digest.Query{})).Must(t)
	Same(t, "the failures", made.Failed.Count, 1)
}
