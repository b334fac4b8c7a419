package ledger_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestGatewaysThatStartTogetherMigratePostgresOnce(t *testing.T) {
	t.Parallel()
	url := EmptyPostgres(t)
	opened := make([]Result[*ledger.Ledger], 4)
	var wg sync.WaitGroup
	for i := range opened {
		wg.Go(func() { opened[i] = Got(ledger.OnPostgres(t.Context(), Dial(t, url), ledger.Options{})) })
	}
	wg.Wait()
	for _, l := range opened {
		Same(t, "closing", l.Must(t).Close(), nil)
	}
}

func TestANewerSchemaOnPostgresIsRefused(t *testing.T) {
	t.Parallel()
	w := world{NewWorld(t, Postgres(t))}
	w.SQL(`INSERT INTO errand_migrations (version_id, is_applied) VALUES ($1, true)`, sqldb.SchemaVersion+1)
	Got(ledger.OnPostgres(w.Ctx, Dial(t, w.URL), w.Options())).Is(t, ledger.ErrNewer)
}

func TestUpkeepOfTheFileDoesNothingOnPostgres(t *testing.T) {
	t.Parallel()
	l, ctx := Postgres(t), t.Context()
	Same(t, "errors", []error{l.Verify(ctx, true), l.Checkpoint(ctx), l.Shrink(ctx)}, []error{nil, nil, nil})
}

func TestAListenerHearsEveryCommitOfOtherProcessesInOrder(t *testing.T) {
	t.Parallel()
	w := world{NewWorld(t, Postgres(t))}
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	changed, stop := w.Watch(ledger.TopicEvents)
	defer stop()
	wg.Go(func() { w.Listen(ctx) })
	const writers, each = 4, 25
	for i := range writers {
		other := w.OpenAgain(t)
		wg.Go(func() {
			for n := range each {
				if _, err := other.Admit(ctx, Admission(task.ID(fmt.Sprint(i, "-", n)))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for cursor := int64(0); cursor < writers*each; {
		<-changed
		for _, e := range Got(w.Events(ctx, "", cursor, 1000)).Must(t) {
			Same(t, "the next event", e.ID, cursor+1)
			cursor = e.ID
		}
	}
}
