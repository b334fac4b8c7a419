package protocol

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// cancelTimeout is how long tasks.cancel waits to show the task ended. OpenClaw's CLI gives a
// call 10 seconds.
const cancelTimeout = 3 * time.Second

const noSuchTask = "Task not found."

// statusFilter is read from one of the protocol's statuses, or a list of them.
type statusFilter []task.Status

func (f *statusFilter) UnmarshalJSON(data []byte) error {
	names := []string{""}
	if json.Unmarshal(data, &names[0]) != nil && json.Unmarshal(data, &names) != nil {
		return badParams("status must be a string or a list of strings")
	}
	if string(data) == "null" {
		return nil
	}
	for _, name := range names {
		if !slices.ContainsFunc(task.Statuses(), func(s task.Status) bool { return wireStatus(s) == name }) {
			return badParams("status must be queued, running, completed, failed, timed_out or cancelled")
		}
	}
	*f = slices.DeleteFunc(task.Statuses(), func(s task.Status) bool { return !slices.Contains(names, wireStatus(s)) })
	return nil
}

type listTasksParams struct {
	Status     statusFilter `json:"status"`
	AgentID    string       `json:"agentId"`
	SessionKey string       `json:"sessionKey"`
	Limit      *int         `json:"limit"`
	Cursor     string       `json:"cursor"`
	SortBy     string       `json:"sortBy"`
}

type taskPage struct {
	Tasks      []taskView `json:"tasks"`
	NextCursor string     `json:"nextCursor,omitempty"`
}

func (d *Door) listTasks(ctx context.Context, p listTasksParams) (taskPage, error) {
	by, known := map[string]ledger.SortKey{
		"":          ledger.ByCreation,
		"updatedAt": ledger.ByUpdate,
		"endedAt":   ledger.ByEnd,
	}[p.SortBy]
	if !known {
		return taskPage{}, badParams("sortBy must be updatedAt or endedAt")
	}
	limit, err := pageSize(p.Limit, 100, 500)
	if err != nil {
		return taskPage{}, err
	}
	found, err := d.service.FilterTasks(ctx,
		ledger.TaskFilter{Statuses: p.Status, AgentID: p.AgentID, SessionKey: p.SessionKey, By: by}, p.Cursor, limit)
	page := taskPage{make([]taskView, len(found.Tasks)), found.NextCursor}
	for i, t := range found.Tasks {
		page.Tasks[i] = viewTask(t)
	}
	return page, err
}

type taskRef struct {
	TaskID task.ID `json:"taskId"`
}

// findTask returns a *failure if, and only if, there is no such task.
func (d *Door) findTask(ctx context.Context, id task.ID) (task.Task, error) {
	if id == "" {
		return task.Task{}, badParams("taskId is missing")
	}
	t, err := d.service.ExactTask(ctx, id)
	if api.HasCode(err, api.CodeNotFound) {
		return t, refusal("task not found: %s", plain.Fit(string(id), 80))
	}
	return t, err
}

type oneTask struct {
	Task *taskView `json:"task"`
}

func (d *Door) getTask(ctx context.Context, p taskRef) (oneTask, error) {
	t, err := d.findTask(ctx, p.TaskID)
	return oneTask{viewWholeTask(t)}, err
}

type historyParams struct {
	taskRef
	Cursor string `json:"cursor"`
	Limit  *int   `json:"limit"`
}

type history struct {
	Messages   []messageView `json:"messages"`
	NextCursor string        `json:"nextCursor,omitempty"`
}

func (d *Door) taskHistory(ctx context.Context, p historyParams) (history, error) {
	after, err := strconv.ParseInt(cmp.Or(p.Cursor, "0"), 10, 64)
	if err != nil {
		return history{}, badParams("the cursor is not one that errand gave out; pass nextCursor as it is")
	}
	limit, limitErr := pageSize(p.Limit, 100, 200)
	t, err := d.findTask(ctx, p.TaskID)
	if err = cmp.Or(limitErr, err); err != nil {
		return history{}, err
	}
	messages, err := d.service.TaskMessages(ctx, t, after, limit+1)
	page := history{Messages: []messageView{}}
	for _, m := range messages[:min(limit, len(messages))] {
		page.Messages = append(page.Messages, viewMessage(m))
	}
	if len(messages) > limit {
		page.NextCursor = page.Messages[limit-1].MessageID
	}
	return page, err
}

type cancelParams struct {
	taskRef
	Reason string `json:"reason"`
}

type cancelResult struct {
	Found     bool     `json:"found"`
	Cancelled bool     `json:"cancelled"`
	Reason    string   `json:"reason,omitempty"`
	Task      taskView `json:"task,omitzero"`
}

func (d *Door) cancelTask(ctx context.Context, p cancelParams) (cancelResult, error) {
	if _, err := d.findTask(ctx, p.TaskID); isFailure(err) {
		return cancelResult{Reason: noSuchTask}, nil
	} else if err != nil {
		return cancelResult{}, err
	}
	_, cancelErr := d.service.Cancel(ctx, string(p.TaskID), api.Cancel{Reason: p.Reason})
	if cancelErr != nil && !api.HasCode(cancelErr, api.CodeConflict) {
		return cancelResult{}, cancelErr
	}
	t, err := d.waitAtMost(ctx, p.TaskID, cancelTimeout)
	result := cancelResult{Found: true, Task: viewTask(t)}
	switch {
	case cancelErr == nil && (t.Status.Active() || t.Status == task.Cancelled):
		result.Cancelled = true
	case t.Status.Terminal():
		result.Reason = "Task is already terminal."
	case cancelErr != nil:
		result.Reason = cancelErr.Error()
	}
	return result, err
}

// waitAtMost returns a task once it has ended, or as it stands when the time is up.
func (d *Door) waitAtMost(ctx context.Context, id task.ID, patience time.Duration) (task.Task, error) {
	waiting, stop := context.WithTimeout(ctx, patience)
	defer stop()
	t, err := d.service.Wait(waiting, string(id))
	if err != nil && waiting.Err() != nil {
		return d.service.ExactTask(ctx, id)
	}
	return t, err
}

type deliveryParams struct {
	TaskIDs []task.ID `json:"taskIds"`
}

type deliveryResults struct {
	Results []deliveryResult `json:"results"`
}

type deliveryResult struct {
	TaskID        task.ID   `json:"taskId"`
	OK            bool      `json:"ok"`
	Reason        string    `json:"reason,omitempty"`
	DuplicateRisk bool      `json:"duplicateRisk,omitempty"`
	Task          *taskView `json:"task,omitempty"`
}

// deliveryMethod makes a method that deals with undelivered results, each on its own.
func (d *Door) deliveryMethod(settle func(context.Context, string) (task.Task, error), resends bool) func(
	context.Context, deliveryParams,
) (deliveryResults, error) {
	return func(ctx context.Context, p deliveryParams) (all deliveryResults, _ error) {
		const most = 10
		if len(p.TaskIDs) < 1 || len(p.TaskIDs) > most {
			return all, badParams("taskIds must hold from 1 to %d ids", most)
		}
		for _, id := range p.TaskIDs {
			t, err := d.findTask(ctx, id)
			if err == nil {
				t, err = settle(ctx, string(id))
			}
			if err != nil {
				all.Results = append(all.Results, deliveryResult{TaskID: id, Reason: err.Error()})
			} else {
				all.Results = append(all.Results, deliveryResult{
					TaskID:        id,
					OK:            true,
					DuplicateRisk: resends,
					Task:          viewWholeTask(t),
				})
			}
		}
		return all, nil
	}
}
