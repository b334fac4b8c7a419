package ledger

import (
	"context"
	"slices"
	"sync"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// fixedColumns never change once a task is stored.
func fixedColumns(t *task.Task) sqldb.Columns {
	owner := func(part func(*task.ExecutionOwner) sqldb.Field) sqldb.Field {
		return sqldb.Pointer(&t.ExecutionOwner, part)
	}
	return sqldb.Columns{
		sqldb.Col("task_id", sqldb.Text(&t.ID)),
		sqldb.Col("runtime", sqldb.Text(&t.Runtime)),
		sqldb.Col("task_kind", sqldb.OptText(&t.Kind)),
		sqldb.Col("source_id", sqldb.OptText(&t.SourceID)),
		sqldb.Col("requester_session_key", sqldb.OptText(&t.RequesterSessionKey)),
		sqldb.Col("owner_key", sqldb.Text(&t.OwnerKey)),
		sqldb.Col("scope_kind", sqldb.Text(&t.Scope)),
		sqldb.Col("child_session_key", sqldb.OptText(&t.ChildSessionKey)),
		sqldb.Col("parent_task_id", sqldb.OptText(&t.ParentTaskID)),
		sqldb.Col("agent_id", sqldb.OptText(&t.AgentID)),
		sqldb.Col("requester_agent_id", sqldb.OptText(&t.RequesterAgentID)),
		sqldb.Col("run_id", sqldb.OptText(&t.RunID)),
		sqldb.Col("execution_owner_host",
			owner(func(o *task.ExecutionOwner) sqldb.Field { return sqldb.Text(&o.Host) })),
		sqldb.Col("execution_owner_pid",
			owner(func(o *task.ExecutionOwner) sqldb.Field { return sqldb.Number(&o.PID) })),
		sqldb.Col("execution_owner_start_identity",
			owner(func(o *task.ExecutionOwner) sqldb.Field { return sqldb.Number(&o.StartIdentity) })),
		sqldb.Col("label", sqldb.OptText(&t.Label)),
		sqldb.Col("task", sqldb.Text(&t.Text)),
		sqldb.Col("created_at", sqldb.Number(&t.CreatedAt)),
		sqldb.Col("terminal_outcome", sqldb.OptText(&t.Outcome)),
		sqldb.Col("detail_json", sqldb.RawJSON(&t.Detail)),
		sqldb.Col("runner", sqldb.OptText(&t.Runner)),
		sqldb.Col("idempotency_key", sqldb.OptText(&t.Key)),
		sqldb.Col("registered_by", sqldb.OptText(&t.RegisteredBy)),
		sqldb.Col("max_attempts", sqldb.OptNumber(&t.MaxAttempts)),
		sqldb.Col("lane", sqldb.OptText(&t.Lane)),
		sqldb.Col("queue", sqldb.OptText(&t.Queue)),
		sqldb.Col("priority", sqldb.OptNumber(&t.Priority)),
		sqldb.Col("start_at", sqldb.OptNumber(&t.StartAt)),
		sqldb.Col("max_tokens", sqldb.OptNumber(&t.MaxTokens)),
		sqldb.Col("max_cost_json", sqldb.JSONValue(&t.MaxCost)),
		sqldb.Col("placement", sqldb.OptText(&t.On)),
		sqldb.Col("batch_id", sqldb.OptText(&t.BatchID)),
		sqldb.Col("batch_item", sqldb.OptText(&t.BatchItem)),
	}
}

func changingColumns(t *task.Task) sqldb.Columns {
	return sqldb.Columns{
		sqldb.Col("status", sqldb.Text(&t.Status)),
		sqldb.Col("delivery_status", sqldb.Text(&t.Delivery)),
		sqldb.Col("notify_policy", sqldb.Text(&t.Notify)),
		sqldb.Col("started_at", sqldb.OptNumber(&t.StartedAt)),
		sqldb.Col("ended_at", sqldb.OptNumber(&t.EndedAt)),
		sqldb.Col("last_event_at", sqldb.OptNumber(&t.LastEventAt)),
		sqldb.Col("cleanup_after", sqldb.OptNumber(&t.CleanupAfter)),
		sqldb.Col("tool_use_count", sqldb.Pointer(&t.ToolUseCount, sqldb.Number)),
		sqldb.Col("last_tool_name", sqldb.OptText(&t.LastToolName)),
		sqldb.Col("error", sqldb.OptText(&t.Error)),
		sqldb.Col("progress_summary", sqldb.OptText(&t.Progress)),
		sqldb.Col("terminal_summary", sqldb.Pointer(&t.Summary, sqldb.Text)),
		sqldb.Col("attempt", sqldb.OptNumber(&t.Attempt)),
		sqldb.Col("exit_code", sqldb.Pointer(&t.ExitCode, sqldb.Number)),
		sqldb.Col("exit_signal", sqldb.OptText(&t.Signal)),
		sqldb.Col("note", sqldb.OptText(&t.Note)),
		sqldb.Col("waiting_for", sqldb.OptText(&t.WaitingFor)),
		sqldb.Col("wait_cause", sqldb.OptText(&t.WaitCause)),
		sqldb.Col("approval_id", sqldb.OptText(&t.ApprovalID)),
		sqldb.Col("cancel_requested_at", sqldb.OptNumber(&t.CancelRequestedAt)),
		sqldb.Col("gone_since", sqldb.OptNumber(&t.GoneSince)),
		sqldb.Col("dismissed_at", sqldb.OptNumber(&t.DismissedAt)),
		sqldb.Col("rerun_as", sqldb.OptText(&t.RerunAs)),
		sqldb.Col("deleted_rerun_status", sqldb.OptText(&t.DeletedRerunStatus)),
		sqldb.Col("delivery_error", sqldb.OptText(&t.DeliveryError)),
		sqldb.Col("paused_at", sqldb.OptNumber(&t.PausedAt)),
		sqldb.Col("attempt_started_at", sqldb.OptNumber(&t.AttemptStartedAt)),
		sqldb.Col("continuations", sqldb.OptNumber(&t.Continuations)),
		sqldb.Col("model", sqldb.OptText(&t.Model)),
		sqldb.Col("mode", sqldb.OptText(&t.Mode)),
		sqldb.Col("sandboxed", sqldb.Bool(&t.Sandboxed)),
		sqldb.Col("usage_json", sqldb.JSONValue(&t.Usage)),
		sqldb.Col("tree_usage_json", sqldb.JSONValue(&t.TreeUsage)),
		sqldb.Col("batch_json", sqldb.JSONValue(&t.Batch)),
		sqldb.Col("files_json", sqldb.JSONList(&t.Files)),
		sqldb.Col("cwd", sqldb.OptText(&t.Dir)),
		sqldb.Col("worktree_json", sqldb.JSON(&t.Worktree)),
		sqldb.Col("changes_json", sqldb.JSON(&t.Changes)),
		sqldb.Col("check_json", sqldb.JSON(&t.Check)),
		sqldb.Col("outputs_json", sqldb.JSONMap(&t.Outputs)),
		sqldb.Col("inputs_json", sqldb.JSONMap(&t.Inputs)),
		sqldb.Col("node", sqldb.OptText(&t.Node)),
		sqldb.Col("parent_flow_id", sqldb.OptText(&t.ParentFlowID)),
	}
}

func taskColumns(t *task.Task) sqldb.Columns {
	return slices.Concat(fixedColumns(t), changingColumns(t))
}

func taskFields(t *task.Task) []any { return append(taskColumns(t).Fields(), sqldb.JSON(&t.Origin)) }

// taskSelectList is the start of a query for whole tasks, in which task_runs is t.
var taskSelectList = sync.OnceValue(func() string {
	return taskColumns(&task.Task{}).Names("t.") + `, d.requester_origin_json
		FROM task_runs t LEFT JOIN task_delivery_state d ON d.task_id = t.task_id `
})

var selectTask = sync.OnceValue(func() string { return `SELECT ` + taskSelectList() + `WHERE t.task_id = $1` })

// Parts of queries on task_runs t.
const (
	NewestFirstSQL = ` ORDER BY t.created_at DESC, t.created_order DESC, t.task_id DESC`
	OldestFirstSQL = ` ORDER BY t.created_at, t.created_order, t.task_id`
	IsActiveSQL    = `t.status IN ('queued', 'running')`
	IsUnderwaySQL  = IsActiveSQL + ` AND NOT EXISTS (SELECT 1 FROM task_queue q WHERE q.task_id = t.task_id)`
)

// SelectTasks returns the tasks that the rest of a query selects. In that, task_runs is t.
func (r Reader) SelectTasks(ctx context.Context, rest string, args ...any) ([]task.Task, error) {
	return sqldb.All(ctx, r, taskFields, `SELECT `+taskSelectList()+rest, args...)
}

// taskScanners are reused, since pointing at a task's fields takes as long as reading them.
var taskScanners = sync.Pool{New: func() any { return sqldb.NewScanner(taskFields) }}

// FindTask returns the task with exactly this id, if there is one.
func (r Reader) FindTask(ctx context.Context, id task.ID) (task.Task, bool, error) {
	scan := taskScanners.Get().(*sqldb.Scanner[task.Task])
	defer taskScanners.Put(scan)
	return scan.First(ctx, r, selectTask(), id)
}

// Task returns the task with exactly this id.
func (r Reader) Task(ctx context.Context, id task.ID) (task.Task, error) {
	t, found, err := r.FindTask(ctx, id)
	if !found && err == nil {
		err = NotFound("no task matches %q", id)
	}
	return t, err
}

// Request returns what a task was asked to run, with its secrets masked.
func (r Reader) Request(ctx context.Context, id task.ID) (task.Request, error) {
	request, _, err := sqldb.First(ctx, r, func(p **task.Request) []any { return []any{sqldb.JSON(p)} },
		`SELECT request_json FROM task_runs WHERE task_id = $1`, id)
	if err != nil {
		return task.Request{}, err
	}
	if request == nil {
		return task.Request{}, sqldb.Errorf(ErrDamaged, "the stored request of task %s cannot be read", id.Short())
	}
	return *request, nil
}

// Underway returns the active tasks that are not in the queue, which are those
// that a runner must answer for.
func (r Reader) Underway(ctx context.Context) ([]task.Task, error) {
	return r.SelectTasks(ctx, `WHERE `+IsUnderwaySQL)
}

// Backlog is what cannot move without a gateway.
type Backlog struct {
	Tasks   int
	Notices int
}

// Backlog counts the tasks that wait for a slot and the notices that are unsent.
func (r Reader) Backlog(ctx context.Context) (Backlog, error) {
	backlog, _, err := sqldb.First(ctx, r, func(b *Backlog) []any {
		return []any{sqldb.Number(&b.Tasks), sqldb.Number(&b.Notices)}
	},
		`SELECT (SELECT COUNT(*) FROM task_queue q WHERE q.not_before < $1), (SELECT COUNT(*) FROM task_outbox
			WHERE failed = 0)`, Never)
	return backlog, err
}
