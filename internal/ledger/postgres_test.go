package ledger_test

import (
	"sync"
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
)

func TestGatewaysThatStartTogetherMigratePostgresOnce(t *testing.T) {
	t.Parallel()
	url := ledgertest.EmptyPostgres(t)
	opened := make([]result[*ledger.Ledger], 4)
	var wg sync.WaitGroup
	for i := range opened {
		wg.Go(func() { opened[i] = got(ledger.OnPostgres(t.Context(), ledgertest.Dial(t, url), ledger.Options{})) })
	}
	wg.Wait()
	for _, l := range opened {
		same(t, "closing", l.must(t).Close(), nil)
	}
}

func TestANewerSchemaOnPostgresIsRefused(t *testing.T) {
	t.Parallel()
	w := world{ledgertest.Postgres(t), t, t.Context()}
	w.sql(`INSERT INTO errand_migrations (version_id, is_applied) VALUES ($1, true)`, ledger.SchemaVersion+1)
	got(ledger.OnPostgres(w.ctx, ledgertest.Dial(t, w.URL), w.Options())).is(t, ledger.ErrNewer)
}

func TestUpkeepOfTheFileDoesNothingOnPostgres(t *testing.T) {
	t.Parallel()
	l, ctx := ledgertest.Postgres(t), t.Context()
	same(t, "errors", []error{l.Verify(ctx, true), l.Checkpoint(ctx), l.Shrink(ctx)}, []error{nil, nil, nil})
}
