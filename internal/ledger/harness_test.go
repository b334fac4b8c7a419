package ledger_test

import (
	"slices"
	"testing"

	"go.uber.org/goleak"

	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/internal/testkit/seeded"
)

func TestMain(m *testing.M) {
	seeded.Rapid(15)
	goleak.VerifyTestMain(m)
}

// world lets the tests add shorthands of their own.
type world struct{ World }

func onBoth(t *testing.T, test func(*testing.T, world)) {
	OnBoth(t, func(t *testing.T, w World) { test(t, world{w}) })
}

func onSQLite(t *testing.T) world { return world{NewWorld(t, SQLite(t))} }

func sorted[T ~string](list []T) []T { return slices.Sorted(slices.Values(list)) }
