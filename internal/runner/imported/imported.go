// Package imported answers for tasks that were active in OpenClaw's ledger when it
// was imported. errand never runs them, so it applies OpenClaw's rule for each
// runtime to what it can see.
package imported

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/external/openclaw"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// sessionlessGrace is how long a sub-agent may take to get a child session.
const sessionlessGrace = 30 * time.Minute

// Runner is an engine.Runner.
type Runner struct {
	// InGateway is set in a gateway, which knows all of its own live runs. The
	// CLI does not, and calls nothing gone for lack of seeing it.
	InGateway bool
	// Run returns the tasks that have a run id.
	Run func(ctx context.Context, runID string) ([]task.Task, error)
}

// detail is what OpenClaw stores about the backing of a task.
type detail struct {
	Kind       string `json:"kind"`
	Status     string `json:"status"`
	Summary    string `json:"summary"`
	Error      string `json:"error"`
	RunAtMs    int64  `json:"runAtMs"`
	DurationMs int64  `json:"durationMs"`
}

// Probe applies the rule for the task's runtime.
func (r Runner) Probe(ctx context.Context, t task.Task) engine.Report {
	var d detail
	_ = json.Unmarshal(t.Detail, &d) // A detail of another shape says nothing.
	if t.Runtime == task.Cron {
		end, found, err := r.cronOutcome(ctx, t, d)
		if err != nil {
			return engine.Report{State: engine.Unknown, Reason: plain.Line(err.Error())}
		}
		if found {
			return engine.Report{State: engine.Ended, Ending: end}
		}
	}
	if runsHere(t) {
		return engine.Report{State: engine.Unknown, Reason: "OpenClaw's process for it is still running"}
	}

	gone := engine.Report{State: engine.Gone, Since: t.LastActive()}
	canTell := r.InGateway
	switch t.Runtime {
	case task.Subagent:
		gone.Reason = "its child session does not exist here"
		if t.ChildSessionKey == "" {
			gone.Reason, gone.MinGrace = "it never got a child session", sessionlessGrace
		} else if d.Kind != openclaw.KindBacking {
			canTell = true // Sessions are stored, so anyone can see that there is none.
		}
	case task.ACP:
		gone.Reason = "no turn of its agent is live here"
	case task.Cron:
		gone.Reason = "no scheduler here owns its run, and no outcome was stored"
	case task.CLI:
		gone.Reason = "its run is not live here"
	default:
		return engine.Report{State: engine.Unknown, Reason: "its runtime is unknown"}
	}
	if !canTell {
		return engine.Report{State: engine.Unknown, Reason: "only a running gateway can tell"}
	}
	gone.Reason = "it was active when imported from OpenClaw, and " + gone.Reason
	return gone
}

// cronOutcome returns the result that OpenClaw stored for a finished cron run, in
// the task's own row or in another of the same run.
func (r Runner) cronOutcome(ctx context.Context, t task.Task, d detail) (end task.Ending, found bool, err error) {
	statuses := map[string]task.Status{"ok": task.Succeeded, "error": task.Failed, "skipped": task.Cancelled}
	if status, finished := statuses[d.Status]; finished && d.Kind == "cron-run" {
		return task.Ending{
			Status: status, At: cmp.Or(task.Time(d.RunAtMs+d.DurationMs), t.LastActive()),
			Summary: plain.Text(d.Summary), Error: plain.Text(d.Error),
		}, true, nil
	}
	if t.RunID == "" {
		return end, false, nil
	}
	rows, err := r.Run(ctx, t.RunID)
	for _, row := range rows {
		// A cancel or a loss may be errand's verdict on that row, and not the run's end.
		ranToItsEnd := row.Status.Terminal() && row.Status != task.Lost && row.CancelRequestedAt == 0
		if row.Runtime == task.Cron && row.SourceID == t.SourceID && ranToItsEnd {
			return task.Ending{
				Status:  row.Status,
				At:      row.EndedAt,
				Summary: plain.Text(row.Result()),
				Error:   plain.Text(row.Error),
			}, true, nil
		}
	}
	return end, false, err
}
