// Package powercut_test shows what is left after a loss of power. A kill cannot, as it leaves the page cache whole.
package powercut_test

import (
	"os"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

const settings = "[tasks]\nlost_after = \"100ms\"\n"

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
