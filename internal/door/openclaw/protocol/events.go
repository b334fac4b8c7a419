package protocol

import (
	"context"

	"github.com/coder/websocket"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

type taskChange struct {
	Action string   `json:"action"`
	Task   taskView `json:"task"`
}

type runStarted struct {
	JobID  task.JobID `json:"jobId"`
	Action string     `json:"action"`
	Job    *jobView   `json:"job,omitempty"`
	RunID  string     `json:"runId"`
	RunAt  task.Time  `json:"runAtMs"`
}

type runFinished struct {
	api.Run
	Job *jobView `json:"job,omitempty"`
}

// followTasks sends each task that changes, as it stands by then, and the start and the
// end of each run of a job.
func (c *conn) followTasks(ctx context.Context, after int64) {
	_ = c.service.Events(ctx, api.EventQuery{After: &after}, func(int64) error { return nil },
		func(e task.Event) error {
			t, err := c.service.ExactTask(ctx, e.TaskID)
			if api.HasCode(err, api.CodeNotFound) {
				return nil
			} else if err != nil {
				return err
			}
			c.emit("task", taskChange{"upserted", viewTask(t)})
			if t.IsJobRun() && (e.Kind == task.EventStarted || e.Kind == task.EventEnded) {
				return c.emitRun(ctx, t, e.Kind)
			}
			return nil
		})
	if ctx.Err() == nil {
		c.close(websocket.StatusInternalError, "the ledger's events cannot be read")
	}
}

func (c *conn) emitRun(ctx context.Context, t task.Task, kind task.EventKind) error {
	run, job, err := c.service.AsRun(ctx, t)
	if err != nil {
		return err
	}
	var view *jobView
	if job != nil {
		view = new(viewJob(*job))
	}
	if kind == task.EventStarted {
		c.emit("cron", runStarted{run.JobID, "started", view, run.RunID, run.RunAt})
	} else {
		c.emit("cron", runFinished{run, view})
	}
	return nil
}
