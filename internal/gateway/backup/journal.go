package backup

import (
	"cmp"
	"context"
	"os"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/jsonlines"
	"github.com/errand-run/errand/task"
)

// journal is what the ledger has committed about one task. Each line of its file sets one field.
//
// Lines are added after the commit and are not synced, which keeps them almost free. So any line may
// be missing, and only the shim's own files decide whether work has run.
type journal struct {
	Admitted *admission `json:"admitted,omitempty"`
	// Ended is the task as it was when it ended.
	Ended *task.Task `json:"ended,omitempty"`
	// Delivery is set once the task's delivery status has changed after its end.
	Delivery task.DeliveryStatus `json:"delivery,omitempty"`
}

// admission is what it takes to store a task again. Its secrets are masked, as in the ledger.
type admission struct {
	Task        task.Task           `json:"task"`
	Request     *task.Request       `json:"request,omitempty"`
	Notes       ledger.RequestNotes `json:"notes,omitzero"`
	Destination string              `json:"destination,omitempty"`
	Via         ledger.Via          `json:"via,omitempty"`
	WakeDepth   int                 `json:"wakeDepth,omitempty"`
	Needs       []need              `json:"needs,omitempty"`
	RerunOf     task.ID             `json:"rerunOf,omitempty"`
	// Gated is set if a person had to approve its start.
	Gated bool `json:"gated,omitempty"`
}

type need struct {
	Name   string  `json:"name"`
	ID     task.ID `json:"taskId"`
	AnyEnd bool    `json:"anyEnd,omitempty"`
}

// AddJournal adds the hooks that keep the journal of each task that has a directory under runs.
func AddJournal(hooks *ledger.Hooks, runs string) {
	hooks.Stored = append(hooks.Stored,
		func(_ context.Context, tx *ledger.Tx, t *ledger.TxTask, a ledger.Admission) error {
			if t.InBatch() {
				return nil // It has no directory until it starts.
			}
			admitted := admissionOf(t.Task, a)
			tx.OnCommit(func() { appendLine(rundir.Of(runs, t.ID), journal{Admitted: admitted}) })
			return nil
		})
	hooks.Saved = append(hooks.Saved, func(_ context.Context, tx *ledger.Tx, before task.Task, t *ledger.TxTask) error {
		var line journal
		switch {
		case !t.Status.Terminal() || t.IsImported(): // An imported id might be any path.
			return nil
		case !before.Status.Terminal():
			line.Ended = &t.Task // By the commit it has all that the end has changed.
		case before.Delivery != t.Delivery:
			line.Delivery = t.Delivery
		default:
			return nil
		}
		tx.OnCommit(func() { appendLine(rundir.Of(runs, t.ID), line) })
		return nil
	})
}

func admissionOf(t task.Task, a ledger.Admission) *admission {
	admitted := &admission{
		Task: t, Request: a.Request, Notes: a.Notes, Gated: a.Gate != nil, RerunOf: a.RerunOf,
		Destination: a.Destination, Via: a.Via, WakeDepth: a.Depth,
	}
	for _, n := range a.Needs {
		admitted.Needs = append(admitted.Needs, need{n.Name, n.ID, n.AnyEnd})
	}
	return admitted
}

// appendLine ignores errors. A task may have no directory, and a restore can do without any line.
func appendLine(dir rundir.Task, line journal) { _ = jsonlines.Append(dir.Journal(), line) }

func readJournal(dir rundir.Task) (j journal, err error) {
	data, err := os.ReadFile(dir.Journal())
	for _, line := range jsonlines.Decode[journal](data) {
		j.Admitted, j.Ended = cmp.Or(line.Admitted, j.Admitted), cmp.Or(line.Ended, j.Ended)
		j.Delivery = cmp.Or(line.Delivery, j.Delivery)
	}
	return j, ignoreMissing(err)
}
