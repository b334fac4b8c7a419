package server

import (
	"context"
	"strconv"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

// Paging is the part of a query that selects a page.
type Paging struct {
	Limit  int    `query:"limit" doc:"The size of the page, at most 1000. The default is 100."`
	Cursor string `query:"cursor" doc:"The previous page's nextCursor."`
}

func (r router) addTaskRoutes() {
	s := r.service
	type query struct {
		Paging
		Runtime task.Runtime `query:"runtime"`
		Status  task.Status  `query:"status"`
	}
	handle(r, operation("GET /v1/tasks", "listTasks", "List tasks, newest first"), func(ctx context.Context, in *query) (api.TaskPage, error) {
		return s.Tasks(ctx, api.TaskQuery{Runtime: in.Runtime, Status: in.Status, Limit: in.Limit, Cursor: in.Cursor})
	})
	create(r, operation("POST /v1/tasks", "submitTask", "Run a command, an ACP agent or a sub-agent"), s.Submit)
	on(r, operation("GET /v1/tasks/{id}", "getTask", "Get a task"), s.Task)
	on(r, operation("GET /v1/tasks/{id}/wait", "waitTask", "Get a task once it has ended"), s.Wait)
	on(r, operation("GET /v1/tasks/{id}/events", "getHistory", "Get a task's history"), s.History)
	onWith(r, operation("POST /v1/tasks/{id}/cancel", "cancelTask", "Cancel a task and all that it started"), s.Cancel)
	onWith(r, operation("POST /v1/tasks/{id}/rerun", "rerunTask", "Make a new task from the same request"), s.Rerun)
	onWith(r, operation("POST /v1/tasks/{id}/notify", "setNotify", "Change a task's notify policy"), s.SetNotify)
	handle(r, operation("GET /v1/approvals", "listApprovals", "List the tasks that wait for an answer"),
		func(ctx context.Context, _ *struct{}) (api.TaskPage, error) { return s.Approvals(ctx) })
	onWith(r, operation("POST /v1/tasks/{id}/answer", "answerApproval", "Answer a permission request"), s.Answer)
	on(r, operation("POST /v1/tasks/{id}/retry", "redeliver", "Send an undelivered result again"), s.Redeliver)
	on(r, operation("POST /v1/tasks/{id}/dismiss", "dismiss", "Dismiss a loss or an undelivered result"), s.Dismiss)

	create(r, operation("POST /v1/tasks/register", "registerTask", "Enter work that runs elsewhere"), s.Register)
	onWith(r, operation("POST /v1/tasks/{id}/report", "reportProgress", "Renew a lease, and learn of a cancel"), s.Report)
	onWith(r, operation("POST /v1/tasks/{id}/end", "reportEnd", "Report the end of work that runs elsewhere"), s.End)
}

func (r router) addFlowRoutes() {
	s := r.service
	type query struct {
		Paging
		Status task.FlowStatus `query:"status"`
	}
	handle(r, operation("GET /v1/flows", "listFlows", "List flows, newest first"), func(ctx context.Context, in *query) (api.FlowPage, error) {
		return s.Flows(ctx, api.FlowQuery{Status: in.Status, Limit: in.Limit, Cursor: in.Cursor})
	})
	create(r, operation("POST /v1/flows", "createFlow", "Start a managed flow"), s.CreateFlow)
	create(r, operation("POST /v1/flows/run", "runFlow", "Run a flow file"), s.RunFlow)
	onWith(r, operation("POST /v1/flows/{id}/follow-up", "followUpFlow", "Run a flow file again, reusing what succeeded"), s.FollowUpFlow)
	on(r, operation("GET /v1/flows/{id}", "getFlow", "Get a flow with its tasks"), s.Flow)
	on(r, operation("POST /v1/flows/{id}/cancel", "cancelFlow", "Cancel a flow and its tasks"), s.CancelFlow)
	onRevision(r, operation("POST /v1/flows/{id}/link", "linkTask", "Make a task a part of a managed flow"), s.LinkTask)
	onRevision(r, operation("POST /v1/flows/{id}/wait", "waitFlow", "Pause a managed flow"), s.WaitFlow)
	onRevision(r, operation("POST /v1/flows/{id}/resume", "resumeFlow", "Resume a managed flow"), s.ResumeFlow)
	onRevision(r, operation("POST /v1/flows/{id}/finish", "finishFlow", "End a managed flow"), s.FinishFlow)
}

func (r router) addHealthRoutes() {
	s := r.service
	open := operation("GET /healthz", "health", "Check that the gateway answers")
	open.Security = []map[string][]string{{}}
	handle(r, open, func(context.Context, *struct{}) (api.Health, error) { return api.Health{OK: true}, nil })
	handle(r, operation("GET /v1/gateway", "getGateway", "Describe the gateway"), func(context.Context, *struct{}) (api.Gateway, error) {
		return s.Gateway, nil
	})
	handle(r, operation("POST /v1/gateway/reload", "reload", "Have the gateway read its config and its ledger afresh"),
		func(context.Context, *struct{}) (api.Gateway, error) {
			s.Ledger.WakeAll()
			return s.Gateway, nil
		})
	handle(r, operation("GET /v1/status", "getStatus", "Sum up the ledger"), func(ctx context.Context, _ *struct{}) (api.Status, error) {
		return s.Status(ctx)
	})

	type auditQuery struct {
		Severity api.Severity    `query:"severity"`
		Code     api.FindingCode `query:"code"`
		Limit    string          `query:"limit" pattern:"^-?[0-9]{1,9}$" patternDescription:"a whole number"`
	}
	handle(r, operation("GET /v1/audit", "audit", "Find what is wrong"), func(ctx context.Context, in *auditQuery) (api.Audit, error) {
		return s.Audit(ctx, api.AuditQuery{Severity: ifSet(in.Severity), Code: ifSet(in.Code), Limit: optionalInt[int](in.Limit)})
	})
	handle(r, operation("GET /v1/maintenance", "previewMaintenance", "Preview a sweep"), func(ctx context.Context, _ *struct{}) (api.Maintenance, error) {
		return s.Maintenance(ctx, false)
	})
	handle(r, operation("POST /v1/maintenance", "applyMaintenance", "Sweep now"), func(ctx context.Context, _ *struct{}) (api.Maintenance, error) {
		return s.Maintenance(ctx, true)
	})
}

func ifSet[T ~string](value T) *T {
	if value == "" {
		return nil
	}
	return &value
}

// optionalInt reads a parameter for which zero and absent differ. Its pattern has
// been checked.
func optionalInt[T int | int64](text string) *T {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return nil
	}
	return new(T(n))
}
