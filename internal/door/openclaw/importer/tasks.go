package importer

import (
	"context"
	"strings"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

func (im *importer) taskKind(src *source) kind[ledger.ImportedTask] {
	return kind[ledger.ImportedTask]{
		name: "task", counts: &im.report.Tasks,
		required: []string{"task_id", "runtime", "task", "status", "created_at"},
		convert:  func(ctx context.Context, r *row) ledger.ImportedTask { return im.convertTask(ctx, src, r) },
		store:    im.storeTasks,
	}
}

func (im *importer) storeTasks(ctx context.Context, tasks []ledger.ImportedTask) (ids []string, err error) {
	added, err := im.ledger.ImportTasks(ctx, tasks)
	if err != nil {
		return nil, err
	}
	for _, in := range added {
		t := in.Task
		ids = append(ids, string(t.ID))
		if t.Status.Active() {
			im.report.Active++
		}
		if t.Status.Terminal() && im.retention.CleanupTime(t) <= im.now {
			im.report.PastRetention++
		}
	}
	return ids, nil
}

func (im *importer) convertTask(ctx context.Context, src *source, r *row) ledger.ImportedTask {
	in := ledger.ImportedTask{Task: readTask(r)}
	t := &in.Task
	in.StoredCreatedAt = t.CreatedAt

	if src.isSidecar() || r.isNull("owner_key") || r.isNull("scope_kind") {
		repairOwner(r, t)
	}
	if !r.table.has("requester_agent_id") {
		repairAgents(r, t)
	}
	repairRequester(r, t)
	repairDelivery(r, t)
	repairTimes(r, t)
	im.endOrphan(r, t)

	checkTask(r, t)
	r.noteUnreadColumns()
	t.Origin, in.LastNotifiedAt = readDeliveryState(ctx, src.deliveries, r)
	in.Notes = append([]string{"from OpenClaw's " + plain.Line(src.path)}, r.notes...)
	return in
}

// readTask leaves the times that depend on one another to repairTimes.
func readTask(r *row) task.Task {
	t := task.Task{
		ID:                  task.ID(r.id),
		Runtime:             task.Runtime(r.requiredText("runtime")),
		Kind:                r.text("task_kind"),
		SourceID:            r.text("source_id"),
		RequesterSessionKey: r.text("requester_session_key"),
		OwnerKey:            r.text("owner_key"),
		Scope:               task.Scope(r.text("scope_kind")),
		ChildSessionKey:     r.text("child_session_key"),
		ParentFlowID:        task.FlowID(r.text("parent_flow_id")),
		ParentTaskID:        task.ID(r.text("parent_task_id")),
		AgentID:             r.text("agent_id"),
		RequesterAgentID:    r.text("requester_agent_id"),
		RunID:               r.text("run_id"),
		ExecutionOwner:      readExecutionOwner(r),
		Label:               r.text("label"),
		Text:                r.requiredText("task"),
		Status:              task.Status(r.requiredText("status")),
		Delivery:            task.DeliveryStatus(r.text("delivery_status")),
		Notify:              readNotifyPolicy(r),
		CreatedAt:           r.requiredTime("created_at"),
		CleanupAfter:        r.optionalTime("cleanup_after"),
		LastToolName:        r.text("last_tool_name"),
		Error:               r.text("error"),
		Progress:            r.text("progress_summary"),
		Outcome:             task.Outcome(r.text("terminal_outcome")),
		Detail:              r.json("detail_json"),
	}
	count := r.integer("tool_use_count")
	if count != nil {
		t.ToolUseCount = new(int(*count))
	}
	if !r.isNull("terminal_summary") {
		t.Summary = new(r.text("terminal_summary"))
	}
	return t
}

func readNotifyPolicy(r *row) task.NotifyPolicy {
	policy := task.NotifyPolicy(r.text("notify_policy"))
	if r.isNull("notify_policy") {
		repair(r, "notify_policy", &policy, task.DoneOnly, "that is the default")
	}
	return policy
}

func readExecutionOwner(r *row) *task.ExecutionOwner {
	const hostColumn, pidColumn = "execution_owner_host", "execution_owner_pid"
	const startColumn = "execution_owner_start_identity"
	host, _ := r.value(hostColumn).(string)
	pid, _ := r.value(pidColumn).(int64)
	start, hasStart := r.value(startColumn).(int64)
	if strings.TrimSpace(host) != "" && pid > 0 && hasStart && start >= 0 {
		return &task.ExecutionOwner{Host: r.text(hostColumn), PID: pid, StartIdentity: start}
	}
	for _, column := range []string{hostColumn, pidColumn, startColumn} {
		if !r.isNull(column) {
			r.note(column, r.value(column), "dropped, as an owner needs a host, a pid and a start identity")
		}
	}
	return nil
}

// readDeliveryState reads the task's row in another table, which may be nil. The task is imported even if that
// row cannot be read.
func readDeliveryState(ctx context.Context, deliveries *table, r *row) (*task.Origin, task.Time) {
	if deliveries == nil {
		return nil, 0
	}
	state, err := deliveries.one(ctx, "task_id", r.id)
	switch {
	case err != nil:
		state = &row{unusable: plain.Line(err.Error())}
	case state == nil:
		return nil, 0
	}
	if state.unusable != "" {
		loss := "its delivery state could not be read: " + state.unusable
		r.damage, r.notes = append(r.damage, loss), append(r.notes, loss)
		return nil, 0
	}
	origin, notifiedAt := state.origin(), state.optionalTime("last_notified_event_at")
	state.noteUnreadColumns()
	r.notes, r.size = append(r.notes, state.notes...), r.size+state.size
	return origin, notifiedAt
}

func checkTask(r *row, t *task.Task) {
	expect(r, "runtime", t.Runtime, task.Runtimes()...)
	expect(r, "scope_kind", t.Scope, task.ScopeSession, task.ScopeSystem)
	expect(r, "status", t.Status, task.Statuses()...)
	expect(r, "delivery_status", t.Delivery, task.DeliveryPending, task.Delivered, task.DeliverySessionQueued,
		task.DeliveryFailed, task.DeliveryParentMissing, task.DeliveryNotApplicable, task.DeliveryDismissed)
	expect(r, "notify_policy", t.Notify, task.NotifyPolicies()...)
	expect(r, "terminal_outcome", t.Outcome, "", task.OutcomeSucceeded, task.OutcomeBlocked)
}
