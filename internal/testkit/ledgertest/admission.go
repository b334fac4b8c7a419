package ledgertest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/flow"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// GatewaySecret is the one secret of an Admitter's gateway.
const GatewaySecret = "gateway-secret-0123456789"

// Admitter returns an admitter on the fixture's ledger, with the text of an errand.toml. It takes any chat
// as it is named, and its default environment is PATH alone.
func (f *Fixture) Admitter(t testing.TB, toml string) *admission.Admitter {
	t.Helper()
	dir := t.TempDir()
	path := filepath.Join(dir, "errand.toml")
	if err := os.WriteFile(path, []byte(toml), 0o600); err != nil {
		t.Fatal(err)
	}
	settings := Got(config.Load(path, filepath.Join(dir, "errand.env"))).Must(t)
	return &admission.Admitter{
		Ledger:        f.Ledger,
		Files:         &process.Store{Runs: t.TempDir(), Ledger: f.Ledger},
		Config:        func() *config.Config { return settings },
		Secrets:       func() secret.Set { return secret.Set{GatewaySecret} },
		Environ:       func() []string { return []string{"PATH=/usr/bin:/bin"} },
		ResolveOrigin: func(o task.Origin) (task.Origin, error) { return o, nil },
		FindFlow:      flow.Flows{Ledger: f.Ledger}.Find,
	}
}

// MustImportFlow stores a flow as it is given, and reports whether it was new.
func (w World) MustImportFlow(f task.Flow) bool {
	w.T.Helper()
	return len(Got(flow.Import(w.Ctx, w.Ledger, []flow.Imported{{Flow: f}})).Must(w.T)) == 1
}

// MustCreateFlow stores a running managed flow of the owner that Admission uses. Its id need be no UUID.
func (w World) MustCreateFlow(id task.FlowID) {
	w.T.Helper()
	w.MustImportFlow(task.Flow{
		ID: id, Mode: task.Managed, Status: task.FlowRunning, OwnerKey: "owner", Goal: "ship", Notify: task.Silent,
		CreatedAt: w.Now(), UpdatedAt: w.Now(),
	})
}
