package process

import (
	"context"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/shim"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/task"
)

// Checkouts are the git checkouts that attempts work in.
type Checkouts interface {
	// Prepare adds an attempt's checkout to its spec. Its errors are those of Runner.Start.
	Prepare(ctx context.Context, t task.Task, request task.Request, spec *rundir.Spec) error
	// Recorder returns the hook that stores the Work of an exit. clean makes a text fit for the ledger.
	Recorder(exit rundir.Exit, clean func(string) string) ledger.Hook
	// Salvage saves the work of an attempt whose shim has died.
	Salvage(ctx context.Context, t task.Task) error
}

func (r *Runner) salvage(t task.Task) {
	if r.Checkouts == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), shim.SaveTimeout)
	defer cancel()
	if err := r.Checkouts.Salvage(ctx, t); err != nil {
		r.Log.Warn("cannot save the work of a task whose shim has died", "task", t.ID, "error", err)
	}
}
