package fleet_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
)

func TestCommandsKeepToTheGatewaysLedgerUntilItRestarts(t *testing.T) {
	f := newFleet(t)
	a := fleet{t, "", f.dir}.start("a", "")
	a.Database = f.url
	a.configure("")
	id := a.Start("run", "--", "true")
	listed := a.Try("tasks", "list")
	rig.Has(t, listed.Stdout, id[:8])
	rig.Has(t, listed.Stderr, "until errand gateway restart")
	rig.Has(t, a.Try("doctor").Stdout, "uses another ledger")
	a.Wait(id)

	a.Run("gateway", "restart")
	listed = a.Try("tasks", "list")
	rig.Lacks(t, listed.Stdout+listed.Stderr, id[:8], "restart")
	rig.Has(t, a.Try("doctor").Stdout, "errand.sqlite is not in use")
}

func TestAMistakeInANodesConfigCostsItNeitherItsGatewayNorItsLedger(t *testing.T) {
	a := newFleet(t).start("a", "")
	before := a.Gateway().PID
	a.Database = "postgres://nobody:sesame-0123@127.0.0.1:1/errand"
	a.configure("")
	rig.Has(t, a.Try("gateway", "restart").Stderr, "was not restarted", "cannot be reached")
	rig.Same(t, "the gateway", a.Gateway().PID, before)
	must(t, os.Chmod(filepath.Join(a.Root, "errand.toml"), 0o644))
	rig.Has(t, a.Try("doctor").Stdout, "errand.toml is open to other users")

	a.Database = "no URL"
	a.configure("")
	rig.Has(t, a.Try("doctor").Stdout, "it was not checked")
	_, err := os.Stat(filepath.Join(a.Root, "state", "errand.sqlite"))
	rig.Same(t, "no SQLite ledger was made", os.IsNotExist(err), true)
}

func TestStatusAndDoctorNameANodeThatIsAway(t *testing.T) {
	f := newFleet(t)
	a, b := f.start("a", ""), f.start("b", "")
	a.Start("run", "--on", "b", "--", "echo x >> began; "+until("go"))
	f.awaitLines("began", 1)
	rig.Lacks(t, a.Run("status"), "Node")
	b.Run("gateway", "stop")
	for _, command := range []string{"status", "doctor"} {
		rig.Has(t, a.Try(command).Stdout, "b is away, with 1 task waiting for it")
	}
}

func TestTheCallersNodeRetiresItsDirectoryOfWorkThatEndedElsewhere(t *testing.T) {
	f := newFleet(t)
	a := f.start("a", "[tasks]\nsweep_every = '1s'\n")
	f.start("b", "")
	id := a.Start("run", "--on", "b", "--", until("go"))
	stored := func() bool { _, err := os.Stat(filepath.Join(a.Root, "runs", id, "env")); return err == nil }
	rig.Same(t, "it is stored while the task is active", stored(), true)
	f.touch("go")
	rig.Eventually(t, "it is gone", func() bool { return !stored() })
}
