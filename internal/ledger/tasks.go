package ledger

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/errand-run/errand/task"
)

// fixedColumns never change once a task is stored.
func fixedColumns(t *task.Task) columns {
	owner := func(part func(*task.ExecutionOwner) field) field { return pointer(&t.ExecutionOwner, part) }
	return columns{
		{"task_id", text(&t.ID)},
		{"runtime", text(&t.Runtime)},
		{"task_kind", optText(&t.Kind)},
		{"source_id", optText(&t.SourceID)},
		{"requester_session_key", optText(&t.RequesterSessionKey)},
		{"owner_key", text(&t.OwnerKey)},
		{"scope_kind", text(&t.Scope)},
		{"child_session_key", optText(&t.ChildSessionKey)},
		{"parent_flow_id", optText(&t.ParentFlowID)}, // But for LinkTask.
		{"parent_task_id", optText(&t.ParentTaskID)},
		{"agent_id", optText(&t.AgentID)},
		{"requester_agent_id", optText(&t.RequesterAgentID)},
		{"run_id", optText(&t.RunID)},
		{"execution_owner_host", owner(func(o *task.ExecutionOwner) field { return text(&o.Host) })},
		{"execution_owner_pid", owner(func(o *task.ExecutionOwner) field { return number(&o.PID) })},
		{
			"execution_owner_start_identity",
			owner(func(o *task.ExecutionOwner) field { return number(&o.StartIdentity) }),
		},
		{"label", optText(&t.Label)},
		{"task", text(&t.Text)},
		{"created_at", number(&t.CreatedAt)},
		{"terminal_outcome", optText(&t.Outcome)},
		{"detail_json", rawJSON{&t.Detail}},
		{"runner", optText(&t.Runner)},
		{"idempotency_key", optText(&t.Key)},
		{"registered_by", optText(&t.RegisteredBy)},
		{"cwd", optText(&t.Dir)},
		{"max_attempts", optNumber(&t.MaxAttempts)},
		{"lane", optText(&t.Lane)},
		{"max_tokens", optNumber(&t.MaxTokens)},
		{"placement", optText(&t.On)},
	}
}

func changingColumns(t *task.Task) columns {
	return columns{
		{"status", text(&t.Status)},
		{"delivery_status", text(&t.Delivery)},
		{"notify_policy", text(&t.Notify)},
		{"started_at", optNumber(&t.StartedAt)},
		{"ended_at", optNumber(&t.EndedAt)},
		{"last_event_at", optNumber(&t.LastEventAt)},
		{"cleanup_after", optNumber(&t.CleanupAfter)},
		{"tool_use_count", pointer(&t.ToolUseCount, number)},
		{"last_tool_name", optText(&t.LastToolName)},
		{"error", optText(&t.Error)},
		{"progress_summary", optText(&t.Progress)},
		{"terminal_summary", pointer(&t.Summary, text)},
		{"attempt", optNumber(&t.Attempt)},
		{"exit_code", pointer(&t.ExitCode, number)},
		{"exit_signal", optText(&t.Signal)},
		{"note", optText(&t.Note)},
		{"waiting_for", optText(&t.WaitingFor)},
		{"approval_id", optText(&t.ApprovalID)},
		{"cancel_requested_at", optNumber(&t.CancelRequestedAt)},
		{"gone_since", optNumber(&t.GoneSince)},
		{"dismissed_at", optNumber(&t.DismissedAt)},
		{"delivery_error", optText(&t.DeliveryError)},
		{"paused_at", optNumber(&t.PausedAt)},
		{"attempt_started_at", optNumber(&t.AttemptStartedAt)},
		{"model", optText(&t.Model)},
		{"mode", optText(&t.Mode)},
		{"usage_json", asValue(&t.Usage)},
		{"tree_usage_json", asValue(&t.TreeUsage)},
		{"files_json", asList(&t.Files)},
		{"node", optText(&t.Node)},
	}
}

func taskColumns(t *task.Task) columns { return slices.Concat(fixedColumns(t), changingColumns(t)) }

func taskFields(t *task.Task) []any { return append(taskColumns(t).fields(), asJSON(&t.Origin)) }

// selectTasks is the start of a query for whole tasks, in which task_runs is t.
var selectTasks = sync.OnceValue(func() string {
	return taskColumns(&task.Task{}).names("t.") + `, d.requester_origin_json
		FROM task_runs t LEFT JOIN task_delivery_state d ON d.task_id = t.task_id `
})

var selectTask = sync.OnceValue(func() string { return `SELECT ` + selectTasks() + `WHERE t.task_id = $1` })

const (
	newestFirst = ` ORDER BY t.created_at DESC, t.created_order DESC, t.task_id DESC`
	oldestFirst = ` ORDER BY t.created_at, t.created_order, t.task_id`
	isActive    = `t.status IN ('queued', 'running')`
	isUnderway  = isActive + ` AND NOT EXISTS (SELECT 1 FROM task_queue q WHERE q.task_id = t.task_id)`
)

func (r reader) tasks(ctx context.Context, rest string, args ...any) ([]task.Task, error) {
	return collect(ctx, r.statements, taskFields, `SELECT `+selectTasks()+rest, args...)
}

// taskScanners are reused, since pointing at a task's fields takes as long as reading them.
var taskScanners = sync.Pool{New: func() any { return newScanner(taskFields) }}

func (r reader) findTask(ctx context.Context, id task.ID) (task.Task, bool, error) {
	scan := taskScanners.Get().(*scanner[task.Task])
	defer taskScanners.Put(scan)
	t, found, err := scan.first(ctx, r.statements, selectTask(), id)
	if r.lastRead != nil {
		*r.lastRead = t
	}
	return t, found, err
}

// Task returns the task with exactly this id.
func (r reader) Task(ctx context.Context, id task.ID) (task.Task, error) {
	t, found, err := r.findTask(ctx, id)
	if !found && err == nil {
		err = errorOf(ErrNotFound, "no task matches %q", id)
	}
	return t, err
}

// Request returns what a task was asked to run, with its secrets masked.
func (r reader) Request(ctx context.Context, id task.ID) (task.Request, error) {
	request, _, err := first(ctx, r.statements, func(p **task.Request) []any { return []any{asJSON(p)} },
		`SELECT request_json FROM task_runs WHERE task_id = $1`, id)
	if err != nil {
		return task.Request{}, err
	}
	if request == nil {
		return task.Request{}, errorOf(ErrDamaged, "the stored request of task %s cannot be read", id.Short())
	}
	return *request, nil
}

// Filter selects tasks for Page. A zero field selects all.
type Filter struct {
	Runtime task.Runtime
	Status  task.Status
	// Blocked selects successes that need a person: those that OpenClaw marked
	// so, and those whose result could not be delivered.
	Blocked bool
}

// Cursor is a place in a list, which stays valid as rows come and go. The zero
// Cursor is the start.
type Cursor struct {
	CreatedAt task.Time
	Order     int64
	ID        string
}

// Page returns up to limit tasks after the cursor, newest first, and the cursor
// for the next page, which is zero after the last.
func (r reader) Page(ctx context.Context, filter Filter, after Cursor, limit int) ([]task.Task, Cursor, error) {
	var where conditions
	switch {
	case filter.Runtime != "" && filter.Blocked:
		where.add(`t.runtime || '' = %s`, filter.Runtime) // Keeps a planner on task_runs_blocked.
	case filter.Runtime != "":
		where.add(`t.runtime = %s`, filter.Runtime)
	}
	if filter.Status != "" {
		where.add(`t.status = %s`, filter.Status)
	}
	if filter.Blocked {
		where.add(`t.status = 'succeeded' AND (t.terminal_outcome = 'blocked' OR t.delivery_status = 'failed'
			AND t.runner <> 'imported')`)
	}
	return r.page(ctx, where, after, limit)
}

func (r reader) page(ctx context.Context, where conditions, after Cursor, limit int) ([]task.Task, Cursor, error) {
	if after != (Cursor{}) {
		where.add(`(t.created_at, t.created_order, t.task_id) < (%s, %s, %s)`, after.CreatedAt, after.Order, after.ID)
	}
	var order int64 // Ends up as that of the last row.
	scan := newScanner(func(t *task.Task) []any { return append([]any{number(&order)}, taskFields(t)...) })
	if after != (Cursor{}) {
		scan.expected = max(limit, 0) // The page before was full.
	}
	tasks, err := scan.collect(ctx, r.statements,
		`SELECT t.created_order, `+selectTasks()+where.String()+newestFirst+` LIMIT `+where.bind(max(limit, 0)),
		where.args...)
	if len(tasks) == 0 || len(tasks) < limit {
		return tasks, Cursor{}, err
	}
	last := tasks[len(tasks)-1]
	return tasks, Cursor{last.CreatedAt, order, string(last.ID)}, nil
}

// conditions builds a WHERE clause and its arguments.
type conditions struct {
	terms []string
	args  []any
}

// add takes a term with %s for each argument.
func (c *conditions) add(term string, args ...any) {
	marks := make([]any, len(args))
	for i, arg := range args {
		marks[i] = c.bind(arg)
	}
	c.terms = append(c.terms, fmt.Sprintf(term, marks...))
}

func (c *conditions) bind(arg any) string {
	c.args = append(c.args, arg)
	return fmt.Sprintf("$%d", len(c.args))
}

func (c *conditions) String() string {
	if len(c.terms) == 0 {
		return ""
	}
	return "WHERE " + strings.Join(c.terms, " AND ")
}

// Underway returns the active tasks that are not in the queue, which are those
// that a runner must answer for.
func (r reader) Underway(ctx context.Context) ([]task.Task, error) {
	return r.tasks(ctx, `WHERE `+isUnderway)
}

// Backlog is what cannot move without a gateway.
type Backlog struct {
	Tasks   int
	Notices int
	// Jobs is set if any job is enabled.
	Jobs bool
}

// Backlog counts the tasks that wait for a slot and the notices that are owed.
func (r reader) Backlog(ctx context.Context) (Backlog, error) {
	backlog, _, err := first(ctx, r.statements, func(b *Backlog) []any {
		return []any{number(&b.Tasks), number(&b.Notices), flag{&b.Jobs}}
	},
		`SELECT (SELECT COUNT(*) FROM task_queue q WHERE q.not_before < $1), (SELECT COUNT(*) FROM task_outbox
			WHERE failed = 0),
		(SELECT enabled FROM cron_jobs WHERE enabled = 1 LIMIT 1)`, never)
	return backlog, err
}
