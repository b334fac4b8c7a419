package server

import (
	"context"

	"github.com/danielgtaylor/huma/v2"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/task"
)

func (r router) addHealthRoutes() {
	s := r.service
	read := r.allowing(service.ReadGateway)
	change := r.allowing(service.ChangeGateway)
	open := operation("GET /healthz", "health", "Check that the gateway answers")
	open.Security = []map[string][]string{{}}
	huma.Register(r.api, open, func(context.Context, *struct{}) (*body[api.Health], error) {
		return &body[api.Health]{api.Health{OK: true}}, nil
	})
	handle(read, operation("GET /v1/gateway", "getGateway", "Describe the gateway"),
		func(context.Context, *struct{}) (api.Gateway, error) {
			return s.Gateway, nil
		})
	handle(change, operation("POST /v1/gateway/reload", "reload",
		"Have the gateway read its config and its ledger afresh"),
		func(context.Context, *struct{}) (api.Gateway, error) {
			s.Ledger.WakeAll()
			return s.Gateway, nil
		})
	handle(read, operation("GET /v1/status", "getStatus", "Sum up the ledger"),
		func(ctx context.Context, _ *struct{}) (api.Status, error) {
			return s.Status(ctx)
		})

	type digestQuery struct {
		Since int64 `query:"since" minimum:"0" doc:"Milliseconds since the epoch. The default is 24 hours ago."`
	}
	handle(r.allowing(service.ReadTasks), operation("GET /v1/digest", "getDigest", "Sum up a period"),
		func(ctx context.Context, in *digestQuery) (api.Digest, error) {
			return s.Digest(ctx, api.DigestQuery{Since: task.Time(in.Since)})
		})

	type auditQuery struct {
		Severity api.Severity    `query:"severity"`
		Code     api.FindingCode `query:"code"`
		Limit    string          `query:"limit" pattern:"^-?[0-9]{1,9}$" patternDescription:"a whole number"`
	}
	handle(read, operation("GET /v1/audit", "audit", "Find what is wrong"),
		func(ctx context.Context, in *auditQuery) (api.Audit, error) {
			return s.Audit(ctx, api.AuditQuery{
				Severity: ifSet(in.Severity),
				Code:     ifSet(in.Code),
				Limit:    optionalInt[int](in.Limit),
			})
		})
	handle(read, operation("GET /v1/maintenance", "previewMaintenance", "Preview a sweep"),
		func(ctx context.Context, _ *struct{}) (api.Maintenance, error) {
			return s.Maintenance(ctx, false)
		})
	handle(change, operation("POST /v1/maintenance", "applyMaintenance", "Sweep now"),
		func(ctx context.Context, _ *struct{}) (api.Maintenance, error) {
			return s.Maintenance(ctx, true)
		})
}

func ifSet[T ~string](value T) *T {
	if value == "" {
		return nil
	}
	return &value
}
