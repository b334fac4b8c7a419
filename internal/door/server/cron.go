package server

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/task"
)

func (r router) addCronRoutes() {
	s := r.service
	read := r.allowing(service.ReadJobs)
	change := r.allowing(service.ChangeJobs)
	handle(read, operation("GET /v1/cron", "getCronStatus", "Sum up the jobs"),
		func(ctx context.Context, _ *struct{}) (api.CronStatus, error) { return s.CronStatus(ctx) })

	type jobs struct {
		All     bool   `query:"all" doc:"Include the jobs that were disabled."`
		AgentID string `query:"agentId"`
		Limit   int    `query:"limit" doc:"The size of the page. The default is all of them."`
		Offset  int    `query:"offset"`
	}
	handle(read, operation("GET /v1/cron/jobs", "listJobs", "List jobs, oldest first"),
		func(ctx context.Context, in *jobs) (api.JobPage, error) {
			return s.Jobs(ctx, api.JobQuery(*in))
		})
	withBody(change, operation("POST /v1/cron/jobs", "addJob", "Add a job"), s.AddJob)
	withBody(change, operation("POST /v1/cron/import", "importCrontab", "Add the jobs of a crontab, disabled"),
		s.ImportCrontab)
	handle(change, operation("POST /v1/cron/enable", "enableAllJobs", "Enable every job that is disabled or paused"),
		func(ctx context.Context, _ *struct{}) (api.JobsEnabled, error) { return s.EnableAllJobs(ctx) })
	withID(read, operation("GET /v1/cron/jobs/{id}", "getJob", "Get a job"), s.Job)
	withIDAndRequiredBody(change, operation("POST /v1/cron/jobs/{id}/edit", "editJob", "Replace a job's settings"),
		s.EditJob)
	withID(change, operation("POST /v1/cron/jobs/{id}/enable", "enableJob", "Let a job run, and forget its failures"),
		s.EnableJob)
	withID(change, operation("POST /v1/cron/jobs/{id}/disable", "disableJob", "Stop a job's schedule"), s.DisableJob)
	withID(change, operation("POST /v1/cron/jobs/{id}/remove", "removeJob", "Delete a job, and keep its history"),
		s.RemoveJob)
	withIDAndBody(change, operation("POST /v1/cron/jobs/{id}/run", "runJob", "Run a job now"), s.RunJob)

	type runs struct {
		Lookup
		RunID       string           `query:"runId"`
		Status      task.RunStatus   `query:"status"`
		Delivery    task.RunDelivery `query:"deliveryStatus"`
		Text        string           `query:"query" doc:"A part of the summary or the error."`
		Active      bool             `query:"active" doc:"Include the runs that have not ended."`
		OldestFirst bool             `query:"oldestFirst"`
		Limit       int              `query:"limit" doc:"The size of the page, at most 1000. The default is 50."`
		Offset      int              `query:"offset"`
	}
	handle(read, operation("GET /v1/cron/jobs/{id}/runs", "listRuns", "List a job's runs, newest first"),
		func(ctx context.Context, in *runs) (api.RunPage, error) {
			return s.JobRuns(ctx, in.ID, api.RunQuery{
				RunID: in.RunID, Status: in.Status, Delivery: in.Delivery, Text: in.Text,
				Active: in.Active, OldestFirst: in.OldestFirst, Limit: in.Limit, Offset: in.Offset,
			})
		})
}
