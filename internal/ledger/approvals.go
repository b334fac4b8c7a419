package ledger

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

func approvalColumns(a *task.Approval) sqldb.Columns {
	return sqldb.Columns{
		sqldb.Col("approval_id", sqldb.Text(&a.ID)),
		sqldb.Col("title", sqldb.Text(&a.Title)),
		sqldb.Col("asked_at", sqldb.Number(&a.AskedAt)),
		sqldb.Col("expires_at", sqldb.Number(&a.ExpiresAt)),
		sqldb.Col("decision", sqldb.OptText(&a.Decision)),
		sqldb.Col("reason", sqldb.OptText(&a.Reason)),
	}
}

// Approvals returns a task's permission requests, oldest first.
func (r Reader) Approvals(ctx context.Context, id task.ID) ([]task.Approval, error) {
	return sqldb.Select(ctx, r, approvalColumns, `FROM task_approvals WHERE task_id = $1 ORDER BY seq`, id)
}

// Answer stores a person's decision on one request, or on the oldest open one
// if answer has no id. Only the first answer counts.
func (l *Ledger) Answer(ctx context.Context, id task.ID, answer task.Approval) (task.Approval, error) {
	_, err := l.ChangeTask(ctx, id, func(ctx context.Context, tx *Tx, t *TxTask) error {
		if t.Status.Terminal() {
			return &EndedError{t.Task}
		}
		all, err := tx.Approvals(ctx, id)
		if err != nil {
			return err
		}
		if answer.ID == "" {
			answer.ID = t.ApprovalID
		}
		i := slices.IndexFunc(all, func(a task.Approval) bool { return a.ID == answer.ID })
		switch {
		case i < 0 && answer.ID == "":
			return Conflict("task %s is not waiting for an approval", id.Short())
		case i < 0:
			return NotFound("task %s has no permission request %q", id.Short(), answer.ID)
		case all[i].Decision != "":
			return Conflict("the request was already %s", describe.Join(string(all[i].Decision), all[i].Reason))
		case t.CancelRequestedAt != 0:
			return Conflict("task %s is being cancelled", id.Short())
		}
		all[i].Decision, all[i].Reason = answer.Decision, answer.Reason
		answer = all[i]
		if err = tx.decide(ctx, t, answer); err != nil || answer.ID != gateID {
			return err
		}
		return tx.applyGateDecision(ctx, t, answer)
	})
	return answer, err
}

// AwaitingApproval returns the tasks that have an open request, oldest first.
func (r Reader) AwaitingApproval(ctx context.Context) ([]task.Task, error) {
	return r.SelectTasks(ctx, `WHERE `+IsActiveSQL+` AND t.approval_id IS NOT NULL ORDER BY t.created_order`)
}

// CommandAwaitingApproval returns the oldest of an agent's commands that has an open request.
func (r Reader) CommandAwaitingApproval(ctx context.Context, agent task.ID) (task.Task, bool, error) {
	return sqldb.First(ctx, r, taskFields, `SELECT `+taskSelectList()+`WHERE t.parent_task_id = $1
		AND t.task_kind = $2 AND t.approval_id IS NOT NULL ORDER BY t.created_order LIMIT 1`, agent, task.KindExec)
}

type approvalChange struct {
	task.Approval
	isNew bool
}

// approvalChanges returns the requests that a runner reports and the ledger lacks, or has another
// decision for. The runner's decision wins, since that is what the agent was told.
func (r Reader) approvalChanges(ctx context.Context, id task.ID, reported []task.Approval) ([]approvalChange, error) {
	if len(reported) == 0 {
		return nil, nil
	}
	stored, err := r.Approvals(ctx, id)
	decisions := map[string]task.Decision{}
	for _, a := range stored {
		decisions[a.ID] = a.Decision
	}
	var changes []approvalChange
	for _, a := range reported {
		decision, known := decisions[a.ID]
		if !known || a.Decision != "" && a.Decision != decision {
			changes = append(changes, approvalChange{a, !known})
		}
	}
	return changes, err
}

// syncApprovals stores the new requests and decisions among those that a runner reports.
func (tx *Tx) syncApprovals(ctx context.Context, t *TxTask, reported []task.Approval) error {
	changes, err := tx.approvalChanges(ctx, t.ID, reported)
	for _, a := range changes {
		if err == nil && a.isNew {
			err = tx.addApproval(ctx, t, a.Approval)
		}
		if err == nil && a.Decision != "" {
			err = tx.decide(ctx, t, a.Approval)
		}
	}
	return err
}

func (tx *Tx) addApproval(ctx context.Context, t *TxTask, a task.Approval) error {
	cs := append(approvalColumns(&a), sqldb.Col("task_id", sqldb.Text(&t.ID)),
		sqldb.Col("seq", sqldb.Number(new(tx.LastID()))))
	if err := tx.Insert(ctx, "task_approvals", cs); err != nil {
		return err
	}
	if err := tx.recordApproval(ctx, t, task.EventApprovalRequested, a.Title); err != nil {
		return err
	}
	if t.ApprovalID != a.ID {
		return nil
	}
	return tx.tellNotifyCommand(ctx, t, NoticeApproval)
}

// decide stores the decision on a request.
func (tx *Tx) decide(ctx context.Context, t *TxTask, a task.Approval) error {
	err := tx.Send(ctx, `UPDATE task_approvals SET decision = $1, reason = $2 WHERE task_id = $3 AND approval_id = $4`,
		a.Decision, sqldb.OptText(&a.Reason), t.ID, a.ID)
	if err != nil {
		return err
	}
	decision := string(a.Decision)
	if a.Reason != "" {
		decision += " (" + a.Reason + ")"
	}
	return tx.recordApproval(ctx, t, task.EventApprovalAnswered, describe.Join(decision, describe.Permission(a.Title)))
}

// recordApproval records an event about a request, and makes the task show its oldest open one.
func (tx *Tx) recordApproval(ctx context.Context, t *TxTask, kind task.EventKind, message string) error {
	all, err := tx.Approvals(ctx, t.ID)
	if err != nil {
		return err
	}
	t.ApprovalID = ""
	t.SetWait(task.Wait{})
	i := slices.IndexFunc(all, isOpen)
	if i >= 0 {
		t.ApprovalID = all[i].ID
		t.SetWait(task.Wait{For: describe.AwaitedApproval(all[i].Title)})
	}
	t.MarkActive(tx.Now)
	tx.WakeOnCommit(TopicQueue(t.Lane)) // A task that waits for an answer holds no slot.
	if t.ParentTaskID != "" {
		tx.WakeOnCommit(TopicTask(t.ParentTaskID)) // It may be waiting for this task.
	}
	return tx.Record(ctx, t, kind, message)
}

func isOpen(a task.Approval) bool { return a.Decision == "" }

// withdrawApprovals closes the open requests of work that has stopped.
func (tx *Tx) withdrawApprovals(ctx context.Context, t *TxTask) error {
	if t.ApprovalID == "" {
		return nil
	}
	all, err := tx.Approvals(ctx, t.ID)
	for _, a := range all {
		if err == nil && isOpen(a) {
			a.Decision = task.Withdrawn
			err = tx.decide(ctx, t, a)
		}
	}
	return err
}
