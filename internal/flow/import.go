package flow

import (
	"context"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// Imported is a flow from another program's ledger.
type Imported struct {
	Flow task.Flow
	// Shape is a column that only old versions of OpenClaw read.
	Shape string
}

// Import stores flows in one transaction, exactly as given, and returns those that were new.
func Import(ctx context.Context, l *ledger.Ledger, flows []Imported) ([]Imported, error) {
	id := func(in Imported) string { return string(in.Flow.ID) }
	return ledger.ImportNew(ctx, l, "flow", flows, id, func(ctx context.Context, tx *ledger.Tx, in Imported) error {
		return insert(ctx, tx, in.Flow, sqldb.Col("shape", sqldb.OptText(&in.Shape)))
	})
}
