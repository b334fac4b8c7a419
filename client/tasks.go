package client

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

func taskPath(lookup, action string) string { return "/v1/tasks/" + segment(lookup) + action }

// named gives a request its task's id in advance, which makes it safe to repeat.
func named(c *api.Common) { c.TaskID = cmp.Or(c.TaskID, task.ID(uuid.NewString())) }

// Submit queues a command, an ACP agent's turn or a sub-agent. Once it returns, the task survives
// any crash.
func (c *Client) Submit(ctx context.Context, in api.Submit) (task.Task, error) {
	named(&in.Common)
	return post[task.Task](ctx, c, repeatable, "/v1/tasks", in)
}

// Rerun queues a new task with an earlier one's request.
func (c *Client) Rerun(ctx context.Context, lookup string, in api.Rerun) (task.Task, error) {
	named(&in.Common)
	return post[task.Task](ctx, c, repeatable, taskPath(lookup, "/rerun"), in)
}

// Reply gives the agent of a task a message, and returns the task that will answer it: the same one while
// that is active, and afterwards a new one in the same conversation.
func (c *Client) Reply(ctx context.Context, lookup string, in api.Reply) (task.Task, error) {
	named(&in.Common)
	return post[task.Task](ctx, c, repeatable, taskPath(lookup, "/reply"), in)
}

// Task returns the task that a lookup names: an id, a unique prefix of one, a run
// id or a session key.
func (c *Client) Task(ctx context.Context, lookup string) (task.Task, error) {
	return get[task.Task](ctx, c, taskPath(lookup, ""), nil)
}

// Tasks returns a page of tasks, newest first.
func (c *Client) Tasks(ctx context.Context, q api.TaskQuery) (api.TaskPage, error) {
	return get[api.TaskPage](ctx, c, "/v1/tasks", params(
		"runtime", string(q.Runtime), "status", string(q.Status), "batch", q.Batch, "queue", q.Queue,
		"label", q.Label, "search", q.Search, "since", timeParam(q.Since), "until", timeParam(q.Until),
		"limit", strconv.Itoa(q.Limit), "cursor", q.Cursor))
}

func timeParam(t task.Time) string {
	if t == 0 {
		return ""
	}
	return strconv.FormatInt(int64(t), 10)
}

// History returns a task's events.
func (c *Client) History(ctx context.Context, lookup string) (api.History, error) {
	return get[api.History](ctx, c, taskPath(lookup, "/events"), nil)
}

// Wait returns the task once it has ended.
func (c *Client) Wait(ctx context.Context, lookup string) (task.Task, error) {
	lookup, err := c.pin(ctx, lookup)
	if err != nil {
		return task.Task{}, err
	}
	return call[task.Task](ctx, c, waiting, request{method: http.MethodGet, path: taskPath(lookup, "/wait")})
}

// Cancel stores a cancel for a task and for all that it started. Wait tells when
// the work has stopped.
func (c *Client) Cancel(ctx context.Context, lookup string, in api.Cancel) (api.Cancelling, error) {
	in.RequestID = cmp.Or(in.RequestID, uuid.NewString())
	return post[api.Cancelling](ctx, c, cancelPersistence(lookup), taskPath(lookup, "/cancel"), in)
}

// cancelPersistence keeps a cancel by session key from being repeated. The key names the
// session's newest task, which may be another by then.
func cancelPersistence(lookup string) persistence {
	if strings.Contains(lookup, ":") {
		return once
	}
	return repeatable
}

// SetNotify changes a task's policy.
func (c *Client) SetNotify(ctx context.Context, lookup string, in api.SetNotify) (task.Task, error) {
	return post[task.Task](ctx, c, repeatable, taskPath(lookup, "/notify"), in)
}

// Approvals returns the tasks that wait for an answer to a permission request, oldest first.
func (c *Client) Approvals(ctx context.Context) (api.TaskPage, error) {
	return get[api.TaskPage](ctx, c, "/v1/approvals", nil)
}

// Answer answers a permission request.
func (c *Client) Answer(ctx context.Context, lookup string, in api.Answer) (task.Approval, error) {
	p := repeatable
	if in.ApprovalID == "" {
		p = once // A repeat might answer the next request.
	}
	return post[task.Approval](ctx, c, p, taskPath(lookup, "/answer"), in)
}

// Redeliver sends an undelivered result again, without running the work again.
func (c *Client) Redeliver(ctx context.Context, lookup string) (task.Task, error) {
	return post[task.Task](ctx, c, repeatable, taskPath(lookup, "/retry"), struct{}{})
}

// Dismiss records that a failure or a loss is known, or that an undelivered result is not wanted.
func (c *Client) Dismiss(ctx context.Context, lookup string) (task.Task, error) {
	return post[task.Task](ctx, c, repeatable, taskPath(lookup, "/dismiss"), struct{}{})
}

// Register enters work that the caller runs itself. The caller must Report within
// each lease, and End the task.
func (c *Client) Register(ctx context.Context, in api.Register) (task.Task, error) {
	named(&in.Common)
	return post[task.Task](ctx, c, repeatable, "/v1/tasks/register", in)
}

// Report renews a registered task's lease. The work should stop if the task that
// comes back has CancelRequestedAt set, or is no longer active.
func (c *Client) Report(ctx context.Context, lookup string, in api.Report) (task.Task, error) {
	return post[task.Task](ctx, c, repeatable, taskPath(lookup, "/report"), in)
}

// End reports how a registered task ended. If the task has ended already, the
// report only goes into its history.
func (c *Client) End(ctx context.Context, lookup string, in api.End) (task.Task, error) {
	return post[task.Task](ctx, c, repeatable, taskPath(lookup, "/end"), in)
}
