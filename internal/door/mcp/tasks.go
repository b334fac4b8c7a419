package mcp

import (
	"cmp"
	"context"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

// stopTimeout is long enough for work that ignores SIGTERM to be killed.
const stopTimeout = 15 * time.Second

// TaskInput names one task.
type TaskInput struct {
	TaskID string `json:"taskId" doc:"A task's id, or a unique prefix of it."`
}

func (t tools) getTask(ctx context.Context, _ progress, in TaskInput) (detail, error) {
	found, err := t.gateway.Task(ctx, in.TaskID)
	if err != nil {
		return detail{}, err
	}
	d := detailOf(found)
	// The record is worth having without these: an old task may have lost its flow or its log.
	switch {
	case found.RunsNothing() && (found.Kind == task.KindFlow || found.IsJobRun()):
		if flow, err := t.gateway.Flow(ctx, string(found.ID)); err == nil {
			d.Counts, d.Steps = describe.StepCounts(flow.Steps), stepsOf(flow.Steps)
		}
	case found.IsProcess() && found.ChildSessionKey == "" && found.StartedAt != 0:
		if log, err := t.tail(ctx, string(found.ID), usualLines, maxOutput); err == nil {
			d.Output = log.Text
		}
	}
	return d, nil
}

type listInput struct {
	Status  task.Status  `json:"status,omitempty" doc:"queued, running, succeeded, failed, timed_out, cancelled or lost."`
	Runtime task.Runtime `json:"runtime,omitempty" doc:"cli (commands and flows), acp (coding agents), subagent or cron."`
	Limit   int          `json:"limit,omitempty" doc:"The default is 20, and the most 50."`
	Cursor  string       `json:"cursor,omitempty" doc:"The nextCursor of the page before."`
}

type taskList struct {
	Tasks      []Row  `json:"tasks"`
	NextCursor string `json:"nextCursor,omitempty"`
}

func (t tools) listTasks(ctx context.Context, _ progress, in listInput) (taskList, error) {
	if err := inRange("limit", in.Limit, maxRows); err != nil {
		return taskList{}, err
	}
	page, err := t.gateway.Tasks(ctx, api.TaskQuery{
		Status:  in.Status,
		Runtime: in.Runtime,
		Limit:   cmp.Or(in.Limit, usualRows),
		Cursor:  in.Cursor,
	})
	list := taskList{Tasks: []Row{}, NextCursor: page.NextCursor}
	for _, found := range page.Tasks {
		list.Tasks = append(list.Tasks, rowOf(found))
	}
	return list, err
}

type cancelInput struct {
	TaskInput
	Reason string `json:"reason,omitempty" doc:"Why, for the record."`
}

type cancelled struct {
	Row
	Descendants int `json:"descendants" doc:"How many tasks that it started are cancelled with it."`
}

func (t tools) cancelTask(ctx context.Context, p progress, in cancelInput) (cancelled, error) {
	c, err := t.gateway.Cancel(ctx, in.TaskID, api.Cancel{Reason: in.Reason})
	if err != nil {
		return cancelled{}, err
	}
	// The cancel is stored. If its end cannot be seen, the answer says that it is under way.
	if tasks, err := t.await(ctx, p, []string{string(c.Task.ID)}, 1, stopTimeout); err == nil {
		c.Task = tasks[0]
	}
	return cancelled{rowOf(c.Task), len(c.Descendants)}, nil
}
