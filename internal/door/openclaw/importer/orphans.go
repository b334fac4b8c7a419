package importer

import (
	"cmp"
	"encoding/json"

	"github.com/errand-run/errand/internal/runner/imported"
	"github.com/errand-run/errand/task"
)

// orphanReason is in OpenClaw's words, as its own load would have stored them.
const orphanReason = "Task execution process exited before restart."

// endOrphan cancels a running task whose process, on this machine, is dead.
func (im *importer) endOrphan(r *row, t *task.Task) {
	owner := t.ExecutionOwner
	if t.Status != task.Running || t.EndedAt != 0 || owner == nil || owner.Host != im.host || !imported.IsDead(*owner) {
		return
	}
	const why = "the process that ran the task is dead"
	end, summary := max(im.now, t.StartedAt, t.CreatedAt), t.Result()
	repair(r, "status", &t.Status, task.Cancelled, why)
	repair(r, "ended_at", &t.EndedAt, end, why)
	repair(r, "last_event_at", &t.LastEventAt, end, why)
	repair(r, "error", &t.Error, cmp.Or(t.Error, orphanReason), why)
	repair(r, "terminal_summary", &summary, orphanReason, why)
	repair(r, "terminal_outcome", &t.Outcome, "", why)
	repair(r, "cleanup_after", &t.CleanupAfter, im.retention.CleanupTime(*t), why)
	t.Summary = &summary
	if t.ParentFlowID != "" {
		im.orphans[t.ParentFlowID] = end
	}
}

// followOrphan ends a flow that mirrors a task which endOrphan cancelled.
// Nothing else ever would, since that task will not change again.
func (im *importer) followOrphan(r *row, f *task.Flow) {
	end, ok := im.orphans[f.ID]
	if !ok || f.Mode != task.Mirrored || f.Finished() || !f.Status.Known() {
		return
	}
	const why = "the process that ran its task is dead"
	end, wait := max(end, f.CreatedAt), string(f.Wait)
	repair(r, "status", &f.Status, task.FlowCancelled, why)
	repair(r, "revision", &f.Revision, f.Revision+1, why)
	repair(r, "updated_at", &f.UpdatedAt, end, why)
	repair(r, "ended_at", &f.EndedAt, end, why)
	repair(r, "wait_json", &wait, "null", why)
	f.Wait = json.RawMessage(wait)
}
