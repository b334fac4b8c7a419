// Package importer brings OpenClaw's tasks and flows into a ledger.
package importer

import (
	"context"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// Find returns the OpenClaw databases in a state root.
func Find(_ string) []string { return nil }

// Import reads the files at paths into the ledger.
func Import(_ context.Context, _ *ledger.Ledger, _ task.Retention, _ []string) (Report, error) {
	return Report{Sources: []Source{}, Skipped: []Problem{}, Damaged: []Problem{}}, nil
}
