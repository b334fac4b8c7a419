package server

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/task"
)

func (r router) addFlowRoutes() {
	s := r.service
	read := r.allowing(service.ReadFlows)
	change := r.allowing(service.ChangeFlows)
	type query struct {
		Paging
		Status task.FlowStatus `query:"status"`
		Mode   task.SyncMode   `query:"mode"`
	}
	handle(read, operation("GET /v1/flows", "listFlows", "List flows, newest first"),
		func(ctx context.Context, in *query) (api.FlowPage, error) {
			return s.Flows(ctx, api.FlowQuery{Status: in.Status, Mode: in.Mode, Limit: in.Limit, Cursor: in.Cursor})
		})
	withBody(change, operation("POST /v1/flows", "createFlow", "Start a managed flow"), s.CreateFlow)
	withBody(change, operation("POST /v1/flows/run", "runFlow", "Run a flow file"), s.RunFlow)
	withIDAndBody(change, operation("POST /v1/flows/{id}/follow-up", "followUpFlow",
		"Run a flow file again, reusing what succeeded"), s.FollowUpFlow)
	withID(read, operation("GET /v1/flows/{id}", "getFlow", "Get a flow with its tasks"), s.Flow)
	withID(change, operation("POST /v1/flows/{id}/cancel", "cancelFlow", "Cancel a flow and its tasks"), s.CancelFlow)
	withIDAndRequiredBody(change,
		operation("POST /v1/flows/{id}/link", "linkTask", "Make a task a part of a managed flow"),
		s.LinkTask)
	withIDAndRequiredBody(change, operation("POST /v1/flows/{id}/wait", "waitFlow", "Pause a managed flow"), s.WaitFlow)
	withIDAndRequiredBody(change, operation("POST /v1/flows/{id}/resume", "resumeFlow", "Resume a managed flow"),
		s.ResumeFlow)
	withIDAndRequiredBody(change, operation("POST /v1/flows/{id}/finish", "finishFlow", "End a managed flow"),
		s.FinishFlow)
}
