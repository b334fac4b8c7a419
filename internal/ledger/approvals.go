package ledger

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

func approvalColumns(a *task.Approval) columns {
	return columns{
		{"approval_id", text(&a.ID)},
		{"title", text(&a.Title)},
		{"asked_at", number(&a.AskedAt)},
		{"expires_at", number(&a.ExpiresAt)},
		{"decision", optText(&a.Decision)},
		{"reason", optText(&a.Reason)},
	}
}

// Approvals returns a task's permission requests, oldest first.
func (r reader) Approvals(ctx context.Context, id task.ID) ([]task.Approval, error) {
	return collect(ctx, r.statements, func(a *task.Approval) []any { return approvalColumns(a).fields() },
		`SELECT `+approvalColumns(&task.Approval{}).names("")+` FROM task_approvals WHERE task_id = $1 ORDER BY seq`,
		id)
}

// Answer stores a person's decision on one request, or on the oldest open one
// if answer has no id. Only the first answer counts.
func (l *Ledger) Answer(ctx context.Context, id task.ID, answer task.Approval) (task.Approval, error) {
	_, err := l.change(ctx, id, func(ctx context.Context, tx *tx, t task.Task) (task.Task, error) {
		if t.Status.Terminal() {
			return t, &EndedError{t}
		}
		all, err := tx.Approvals(ctx, id)
		if err != nil {
			return t, err
		}
		if answer.ID == "" {
			answer.ID = t.ApprovalID
		}
		i := slices.IndexFunc(all, func(a task.Approval) bool { return a.ID == answer.ID })
		switch {
		case i < 0 && answer.ID == "":
			return t, conflict("task %s is not waiting for an approval", id.Short())
		case i < 0:
			return t, errorOf(ErrNotFound, "task %s has no permission request %q", id.Short(), answer.ID)
		case all[i].Decision != "":
			return t, conflict("the request was already %s", describe.Join(string(all[i].Decision), all[i].Reason))
		case t.CancelRequestedAt != 0:
			return t, conflict("task %s is being cancelled", id.Short())
		}
		all[i].Decision, all[i].Reason = answer.Decision, answer.Reason
		answer = all[i]
		if t, err = tx.decide(ctx, t, answer); err != nil || answer.ID != gateID {
			return t, err
		}
		return tx.passGate(ctx, t, answer)
	})
	return answer, err
}

// AwaitingApproval returns the tasks that have an open request, oldest first.
func (r reader) AwaitingApproval(ctx context.Context) ([]task.Task, error) {
	return r.tasks(ctx, `WHERE `+isActive+` AND t.approval_id IS NOT NULL ORDER BY t.created_order`)
}

type approvalNews struct {
	task.Approval
	isNew bool
}

// approvalNews returns what the work knows of its requests and the ledger does
// not. The work's word wins: it is what the agent was told.
func (r reader) approvalNews(ctx context.Context, id task.ID, reported []task.Approval) ([]approvalNews, error) {
	if len(reported) == 0 {
		return nil, nil
	}
	stored, err := r.Approvals(ctx, id)
	decisions := map[string]task.Decision{}
	for _, a := range stored {
		decisions[a.ID] = a.Decision
	}
	var news []approvalNews
	for _, a := range reported {
		if decision, known := decisions[a.ID]; !known || a.Decision != "" && a.Decision != decision {
			news = append(news, approvalNews{a, !known})
		}
	}
	return news, err
}

func (tx *tx) syncApprovals(ctx context.Context, t task.Task, reported []task.Approval) (task.Task, error) {
	news, err := tx.approvalNews(ctx, t.ID, reported)
	for _, a := range news {
		if err == nil && a.isNew {
			t, err = tx.addApproval(ctx, t, a.Approval)
		}
		if err == nil && a.Decision != "" {
			t, err = tx.decide(ctx, t, a.Approval)
		}
	}
	return t, err
}

func (tx *tx) addApproval(ctx context.Context, t task.Task, a task.Approval) (task.Task, error) {
	cs := append(approvalColumns(&a), column{"task_id", text(&t.ID)}, column{"seq", number(&tx.lastEventID)})
	if err := tx.send(ctx, cs.insertInto("task_approvals"), cs.fields()...); err != nil {
		return t, err
	}
	t, err := tx.recordApproval(ctx, t, task.EventApprovalRequested, a.Title)
	// These are silent, and yet nothing else would show that they wait for an answer.
	unattended := t.Kind == task.KindStep || t.Kind == task.KindJobApproval || t.IsJobRun()
	if err == nil && unattended && t.ApprovalID == a.ID && t.Notify == task.Silent && t.Origin != nil &&
		t.Origin.Channel == task.ChannelCommand {
		err = tx.addNotice(ctx, Notice{
			TaskID:      t.ID,
			Destination: DestinationOf(*t.Origin),
			Type:        NoticeApproval,
			At:          tx.now,
			Task:        &t,
		})
	}
	return t, err
}

func (tx *tx) decide(ctx context.Context, t task.Task, a task.Approval) (task.Task, error) {
	err := tx.send(ctx, `UPDATE task_approvals SET decision = $1, reason = $2 WHERE task_id = $3 AND approval_id = $4`,
		a.Decision, optText(&a.Reason), t.ID, a.ID)
	if err != nil {
		return t, err
	}
	decision := string(a.Decision)
	if a.Reason != "" {
		decision += " (" + a.Reason + ")"
	}
	return tx.recordApproval(ctx, t, task.EventApprovalAnswered, describe.Join(decision, describe.Permission(a.Title)))
}

// recordApproval makes the task's row show its oldest open request.
func (tx *tx) recordApproval(ctx context.Context, t task.Task, kind task.EventKind, message string) (task.Task, error) {
	all, err := tx.Approvals(ctx, t.ID)
	if err != nil {
		return t, err
	}
	t.ApprovalID, t.WaitingFor = "", ""
	i := slices.IndexFunc(all, isOpen)
	if i >= 0 {
		t.ApprovalID, t.WaitingFor = all[i].ID, describe.AwaitedApproval(all[i].Title)
	}
	touch(&t, tx.now)
	tx.changed = append(tx.changed, TopicQueue(t.Lane))
	return tx.record(ctx, t, kind, message)
}

func isOpen(a task.Approval) bool { return a.Decision == "" }

// withdrawApprovals closes the open requests of work that has stopped.
func (tx *tx) withdrawApprovals(ctx context.Context, t task.Task) (task.Task, error) {
	if t.ApprovalID == "" {
		return t, nil
	}
	all, err := tx.Approvals(ctx, t.ID)
	for _, a := range all {
		if err == nil && isOpen(a) {
			a.Decision = task.Withdrawn
			t, err = tx.decide(ctx, t, a)
		}
	}
	return t, err
}
