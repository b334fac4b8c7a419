// Package e2e tests errand as its users meet it: the built binary, real processes
// and real signals.
package e2e

import (
	"os"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }
