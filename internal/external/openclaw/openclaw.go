// Package openclaw knows what the records of OpenClaw mean, where that differs from errand's own.
// The importer stores them unchanged, so these rules still apply when they are read.
package openclaw

import (
	"encoding/json"
	"slices"

	"github.com/errand-run/errand/task"
)

// KindBacking is the kind of detail that says which start of a run a row records.
const KindBacking = "task_backing_instance"

// IsProvisionalKill reports whether a task is a sub-agent that OpenClaw killed. There a late result
// may still replace that outcome, so a cancelled flow goes on waiting for the task.
func IsProvisionalKill(t task.Task) bool {
	return t.IsSubagent() && t.Status == task.Cancelled && t.Error == "Subagent run killed."
}

// MainRow picks the task that a run id stands for, from the rows that share it, oldest first.
// A row that was replaced is out, any other runtime beats cli, and then the oldest wins.
func MainRow(rows []task.Task) task.Task {
	current := slices.DeleteFunc(slices.Clone(rows), func(t task.Task) bool {
		mine := acpGeneration(t)
		return mine > 0 && slices.ContainsFunc(rows, func(other task.Task) bool {
			return other.ChildSessionKey == t.ChildSessionKey && acpGeneration(other) > mine
		})
	})
	return current[max(0, slices.IndexFunc(current, func(t task.Task) bool { return t.Runtime != task.CLI }))]
}

// acpGeneration returns which start of an ACP run a row records, or 0.
func acpGeneration(t task.Task) int64 {
	var detail struct {
		Kind       string `json:"kind"`
		Generation int64  `json:"generation"`
	}
	if t.Runtime != task.ACP || json.Unmarshal(t.Detail, &detail) != nil || detail.Kind != KindBacking {
		return 0
	}
	return detail.Generation
}
