package service

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/flow"
	"github.com/errand-run/errand/task"
)

func (s *Service) flows() flow.Flows { return flow.Flows{Ledger: s.Ledger, Admission: s.Admission} }

// Flows returns a page of flows, newest first.
func (s *Service) Flows(ctx context.Context, q api.FlowQuery) (api.FlowPage, error) {
	if err := Authorize(ctx, ReadFlows); err != nil {
		return api.FlowPage{}, err
	}
	after, limit, err := parsePage(q.Cursor, q.Limit)
	if err != nil {
		return api.FlowPage{}, err
	}
	flows, next, err := s.flows().List(ctx, flow.Filter{Status: q.Status, Mode: q.Mode}, after, limit)
	return answer(api.FlowPage{Flows: flows, NextCursor: formatCursor(next)}, err)
}

// Flow returns the flow that a lookup names: an id, a unique prefix of one, or an owner key.
func (s *Service) Flow(ctx context.Context, lookup string) (api.Flow, error) {
	if err := Authorize(ctx, ReadFlows); err != nil {
		return api.Flow{}, err
	}
	return answer(s.flows().Show(ctx, lookup))
}

// FlowRequest is an open permission request that holds up a flow.
type FlowRequest struct {
	Task    task.Task
	Request task.Approval
}

// FlowRequests returns the open requests of a flow's tasks, and of those below them. The oldest task is first.
func (s *Service) FlowRequests(ctx context.Context, id task.FlowID) (requests []FlowRequest, err error) {
	if err := Authorize(ctx, ReadFlows); err != nil {
		return nil, err
	}
	asking, err := s.flows().Asking(ctx, id)
	for _, t := range asking {
		request, err := s.openRequest(ctx, t)
		if err != nil {
			return nil, explain(err)
		}
		requests = append(requests, FlowRequest{Task: t, Request: request})
	}
	return answer(requests, err)
}

// RunFlow runs a flow file.
func (s *Service) RunFlow(ctx context.Context, in api.RunFlow) (api.Flow, error) {
	if err := Authorize(ctx, ChangeFlows); err != nil {
		return api.Flow{}, err
	}
	return answer(s.flows().Run(ctx, callerOf(ctx), in))
}

// FollowUpFlow runs a flow from a file again, and reuses the steps that succeeded.
func (s *Service) FollowUpFlow(ctx context.Context, lookup string, in api.RunFlow) (api.Flow, error) {
	if err := Authorize(ctx, ChangeFlows); err != nil {
		return api.Flow{}, err
	}
	return answer(s.flows().RunAgain(ctx, callerOf(ctx), lookup, in))
}

// CancelFlow stores a cancel for a flow and its tasks.
func (s *Service) CancelFlow(ctx context.Context, lookup string) (api.Flow, error) {
	if err := Authorize(ctx, ChangeFlows); err != nil {
		return api.Flow{}, err
	}
	return answer(s.flows().Cancel(ctx, lookup))
}

// CreateFlow starts a managed flow.
func (s *Service) CreateFlow(ctx context.Context, in api.CreateFlow) (api.Flow, error) {
	if err := Authorize(ctx, ChangeFlows); err != nil {
		return api.Flow{}, err
	}
	return answer(s.flows().Create(ctx, in))
}

// LinkTask makes a task a part of a managed flow.
func (s *Service) LinkTask(ctx context.Context, lookup string, in api.LinkTask) (api.Flow, error) {
	if err := Authorize(ctx, ChangeFlows); err != nil {
		return api.Flow{}, err
	}
	return answer(s.flows().Link(ctx, lookup, in))
}

// WaitFlow pauses a managed flow.
func (s *Service) WaitFlow(ctx context.Context, lookup string, in api.WaitFlow) (api.Flow, error) {
	if err := Authorize(ctx, ChangeFlows); err != nil {
		return api.Flow{}, err
	}
	return answer(s.flows().Wait(ctx, lookup, in))
}

// ResumeFlow makes a managed flow run again.
func (s *Service) ResumeFlow(ctx context.Context, lookup string, in api.FlowStep) (api.Flow, error) {
	if err := Authorize(ctx, ChangeFlows); err != nil {
		return api.Flow{}, err
	}
	return answer(s.flows().Resume(ctx, lookup, in))
}

// FinishFlow ends a managed flow.
func (s *Service) FinishFlow(ctx context.Context, lookup string, in api.FinishFlow) (api.Flow, error) {
	if err := Authorize(ctx, ChangeFlows); err != nil {
		return api.Flow{}, err
	}
	return answer(s.flows().Finish(ctx, lookup, in))
}
