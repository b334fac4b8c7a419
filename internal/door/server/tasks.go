package server

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/task"
)

func (r router) addTaskRoutes() {
	s := r.service
	read := r.allowing(service.ReadTasks)
	start := r.allowing(service.StartTasks)
	change := r.allowing(service.ChangeTasks)
	answer := r.allowing(service.AnswerApprovals)
	report := r.allowing(service.ReportWork)
	type query struct {
		Paging
		Runtime task.Runtime `query:"runtime"`
		Status  task.Status  `query:"status"`
		Batch   string       `query:"batch" doc:"Only the tasks of this batch."`
		Queue   string       `query:"queue"`
		Label   string       `query:"label" doc:"A whole label, in any letter case."`
		Search  string       `query:"search" doc:"Words or quoted phrases in the label, request, error or result."`
		Since   task.Time    `query:"since" doc:"The earliest end or, for an active task, creation."`
		Until   task.Time    `query:"until" doc:"As since, but the task's time must be before it."`
	}
	handle(read, operation("GET /v1/tasks", "listTasks", "List tasks, newest first"),
		func(ctx context.Context, in *query) (api.TaskPage, error) {
			return s.Tasks(ctx, api.TaskQuery{
				Runtime: in.Runtime,
				Status:  in.Status,
				Batch:   in.Batch,
				Queue:   in.Queue,
				Label:   in.Label,
				Search:  in.Search,
				Since:   in.Since,
				Until:   in.Until,
				Limit:   in.Limit,
				Cursor:  in.Cursor,
			})
		})
	withBody(start, operation("POST /v1/tasks", "submitTask", "Run a command, a coding agent or a sub-agent"), s.Submit)
	withBody(start, operation("POST /v1/batches", "submitBatch", "Make a task for each item of a list"), s.SubmitBatch)
	withID(read, operation("GET /v1/tasks/{id}", "getTask", "Get a task"), s.Task)
	withID(read, operation("GET /v1/tasks/{id}/wait", "waitTask", "Get a task once it has ended"), s.Wait)
	withID(read, operation("GET /v1/tasks/{id}/events", "getHistory", "Get a task's history"), s.History)
	withIDAndBody(change,
		operation("POST /v1/tasks/{id}/cancel", "cancelTask", "Cancel a task and all that it started"),
		s.Cancel)
	withBody(change, operation("POST /v1/tasks/cancel", "cancelTasks", "Cancel several tasks in one change"),
		s.CancelMany)
	withBody(start, operation("POST /v1/tasks/rerun", "rerunTasks", "Rerun several tasks in one change"), s.RerunMany)
	withBody(change, operation("POST /v1/tasks/remove", "removeTasks", "Delete ended tasks in one change"),
		s.RemoveMany)
	withBody(read, operation("POST /v1/tasks/wait", "waitTasks", "Get several tasks once they have all ended"),
		s.WaitMany)
	withBody(read, operation("POST /v1/tasks/find", "findTasks", "Get the tasks that a wait would be for"), s.FindMany)
	withIDAndBody(start, operation("POST /v1/tasks/{id}/rerun", "rerunTask", "Make a new task from the same request"),
		s.Rerun)
	withIDAndBody(start, operation("POST /v1/tasks/{id}/reply", "replyToTask", "Send a task's agent a message"),
		s.Reply)
	withIDAndBody(change, operation("POST /v1/tasks/{id}/notify", "setNotify", "Change a task's notify policy"),
		s.SetNotify)
	handle(read, operation("GET /v1/approvals", "listApprovals", "List the tasks that wait for an answer"),
		func(ctx context.Context, _ *struct{}) (api.TaskPage, error) { return s.Approvals(ctx) })
	withIDAndBody(answer, operation("POST /v1/tasks/{id}/answer", "answerApproval", "Answer a permission request"),
		s.Answer)
	withID(change, operation("POST /v1/tasks/{id}/retry", "redeliver", "Send an undelivered result again"), s.Redeliver)
	withID(change, operation("POST /v1/tasks/{id}/dismiss", "dismiss", "Dismiss a failure or an undelivered result"),
		s.Dismiss)

	withBody(report, operation("POST /v1/tasks/register", "registerTask", "Enter work that runs elsewhere"), s.Register)
	withIDAndBody(report,
		operation("POST /v1/tasks/{id}/report", "reportProgress", "Renew a lease, and learn of a cancel"),
		s.Report)
	withIDAndBody(report,
		operation("POST /v1/tasks/{id}/end", "reportEnd", "Report the end of work that runs elsewhere"),
		s.End)
}
