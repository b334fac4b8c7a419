package importer

import (
	"cmp"
	"context"
	"strings"

	"github.com/errand-run/errand/internal/flow"
	"github.com/errand-run/errand/task"
)

// legacyController is OpenClaw's name for the controller of a flow that has none.
const legacyController = "core/legacy-restored"

func (im *importer) flowKind() kind[flow.Imported] {
	return kind[flow.Imported]{
		name: "flow", counts: &im.report.Flows,
		required: []string{"flow_id", "status", "goal", "created_at", "updated_at"},
		convert:  func(_ context.Context, r *row) flow.Imported { return im.convertFlow(r) },
		store:    im.storeFlows,
	}
}

func (im *importer) storeFlows(ctx context.Context, flows []flow.Imported) (ids []string, err error) {
	added, err := flow.Import(ctx, im.ledger, flows)
	for _, in := range added {
		ids = append(ids, string(in.Flow.ID))
	}
	return ids, err
}

func (im *importer) convertFlow(r *row) flow.Imported {
	f, shape := readFlow(r), r.text("shape")

	if f.Mode == "" {
		mode := task.Managed
		if shape == "single_task" {
			mode = task.Mirrored
		}
		repair(r, "sync_mode", &f.Mode, mode, "its shape says so")
	}
	if f.Mode == task.Managed {
		controller := cmp.Or(strings.TrimSpace(f.ControllerID), legacyController)
		repair(r, "controller_id", &f.ControllerID, controller, "a managed flow needs a controller's name")
	}
	repair(r, "revision", &f.Revision, max(f.Revision, 0), "revisions count from 0")
	im.followOrphan(r, &f)

	expect(r, "sync_mode", f.Mode, task.Managed, task.Mirrored)
	expect(r, "status", f.Status, task.FlowStatuses()...)
	expect(r, "notify_policy", f.Notify, task.NotifyPolicies()...)
	r.noteUnreadColumns()
	f.ImportNotes = strings.Join(r.notes, "\n")
	return flow.Imported{Flow: f, Shape: shape}
}

func readFlow(r *row) task.Flow {
	f := task.Flow{
		ID:                task.FlowID(r.id),
		Mode:              task.SyncMode(r.text("sync_mode")),
		OwnerKey:          r.trimmed("owner_key"),
		Origin:            r.origin(),
		ControllerID:      r.text("controller_id"),
		Status:            task.FlowStatus(r.requiredText("status")),
		Notify:            readNotifyPolicy(r),
		Goal:              r.requiredText("goal"),
		CurrentStep:       r.trimmed("current_step"),
		BlockedTaskID:     task.ID(r.trimmed("blocked_task_id")),
		BlockedSummary:    r.trimmed("blocked_summary"),
		State:             r.json("state_json"),
		Wait:              r.json("wait_json"),
		CancelRequestedAt: r.optionalTime("cancel_requested_at"),
		CreatedAt:         r.requiredTime("created_at"),
		UpdatedAt:         r.requiredTime("updated_at"),
		EndedAt:           r.optionalTime("ended_at"),
	}
	revision := r.integer("revision")
	if revision != nil {
		f.Revision = *revision
	}
	if f.OwnerKey == "" {
		f.OwnerKey = r.trimmed("owner_session_key") // The column's first name.
	}
	if f.OwnerKey == "" {
		r.refuse("it has no owner_key")
	}
	return f
}
