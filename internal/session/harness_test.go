package session_test

import (
	"slices"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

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

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func sorted[T ~string](list []T) []T { return slices.Sorted(slices.Values(list)) }
