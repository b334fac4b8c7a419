package protocol

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

const maxCronPage = 200

func (d *Door) cronStatus(ctx context.Context, _ struct{}) (api.CronStatus, error) {
	return d.service.CronStatus(ctx)
}

type jobRef struct {
	ID    string `json:"id"`
	JobID string `json:"jobId"`
}

func (r jobRef) id() string { return cmp.Or(r.ID, r.JobID) }

func noSuchJob(id string) error {
	return refusal("cron job not found: %s", plain.Fit(id, 80)).with(details{Code: "CRON_JOB_NOT_FOUND", JobID: id})
}

// findJob takes only a whole id: a script that names a removed job must not reach another.
func (d *Door) findJob(ctx context.Context, ref jobRef) (api.Job, error) {
	if ref.id() == "" {
		return api.Job{}, badParams("id is missing")
	}
	j, err := d.service.Job(ctx, ref.id())
	if err == nil && string(j.ID) != ref.id() || api.HasCode(err, api.CodeNotFound) ||
		api.HasCode(err, api.CodeAmbiguous) {
		return j, noSuchJob(ref.id())
	}
	return j, err
}

func (d *Door) getJob(ctx context.Context, ref jobRef) (jobView, error) {
	j, err := d.findJob(ctx, ref)
	return viewJob(j), err
}

type declared struct {
	Created bool    `json:"created"`
	Updated bool    `json:"updated,omitempty"`
	Job     jobView `json:"job"`
}

func (d *Door) addJob(ctx context.Context, p jobSettings) (any, error) {
	in := p.put()
	in.ID = task.JobID(uuid.NewString())
	j, err := d.service.AddJob(ctx, in)
	if p.DeclarationKey != "" {
		return declared{j.ID == in.ID, j.ID != in.ID, viewJob(j)}, err
	}
	return viewJob(j), err
}

type updateParams struct {
	jobRef
	Patch            object `json:"patch"`
	ExpectedRevision string `json:"expectedConfigRevision"`
}

func (d *Door) updateJob(ctx context.Context, p updateParams) (jobView, error) {
	if p.Patch == nil {
		return jobView{}, badParams("patch is missing")
	}
	j, err := d.findJob(ctx, p.jobRef)
	for err == nil {
		if p.ExpectedRevision != "" && p.ExpectedRevision != j.Revision {
			return jobView{}, refusal("the cron job was changed since it was read; read it again").with(details{
				Code: "CRON_JOB_CHANGED", ExpectedRevision: plain.Cut(p.ExpectedRevision, maxID),
				ActualRevision: j.Revision,
			})
		}
		edited, editErr := d.patchJob(ctx, j, p.Patch)
		if !api.HasCode(editErr, api.CodeConflict) {
			return viewJob(edited), editErr
		}
		// If another edit came between, the patch is merged into what that has left.
		seen := j.Revision
		if j, err = d.findJob(ctx, p.jobRef); err == nil && j.Revision == seen {
			err = editErr
		}
	}
	return jobView{}, err
}

func (d *Door) patchJob(ctx context.Context, j api.Job, patch object) (api.Job, error) {
	if len(patch) == 1 && string(patch["enabled"]) == "false" {
		return d.service.DisableJob(ctx, string(j.ID)) // This works for a job that could no longer run.
	}
	in, err := patched(j.JobSpec, patch)
	if err != nil {
		return j, err
	}
	in.ExpectedRevision = j.Revision
	return d.service.EditJob(ctx, string(j.ID), in)
}

func (d *Door) removeJob(ctx context.Context, ref jobRef) (api.JobRemoved, error) {
	if _, err := d.findJob(ctx, ref); err != nil {
		return api.JobRemoved{}, err
	}
	return d.service.RemoveJob(ctx, ref.id())
}

type runJobParams struct {
	jobRef
	Mode string `json:"mode"`
}

func (d *Door) runJob(ctx context.Context, p runJobParams) (api.JobStarted, error) {
	if _, err := d.findJob(ctx, p.jobRef); err != nil {
		return api.JobStarted{}, err
	}
	return d.service.RunJob(ctx, p.id(), api.RunJob{Mode: p.Mode})
}

// paging is what the two lists have in common.
type paging struct {
	Limit   *int   `json:"limit"`
	Offset  int    `json:"offset"`
	Query   string `json:"query"`
	SortDir string `json:"sortDir"`
}

func (p paging) size(usual int) (int, error) {
	switch {
	case p.Offset < 0:
		return 0, badParams("offset must be 0 or more")
	case p.SortDir != "" && p.SortDir != "asc" && p.SortDir != "desc":
		return 0, badParams("sortDir must be asc or desc")
	}
	return pageSize(p.Limit, usual, maxCronPage)
}

type listJobsParams struct {
	paging
	IncludeDisabled bool   `json:"includeDisabled"`
	AgentID         string `json:"agentId"`
	SortBy          string `json:"sortBy"`
	Compact         bool   `json:"compact"`
	IncludePreviews *bool  `json:"includeDeliveryPreviews"`
}

type jobPage struct {
	Jobs             []any  `json:"jobs"`
	SnapshotRevision string `json:"snapshotRevision"`
	api.Offsets
	Previews map[task.JobID]deliveryPreview `json:"deliveryPreviews,omitempty"`
}

func (d *Door) listJobs(ctx context.Context, p listJobsParams) (jobPage, error) {
	found, err := d.selectJobs(ctx, p)
	page := jobPage{[]any{}, found.SnapshotRevision, found.Offsets, map[task.JobID]deliveryPreview{}}
	for _, j := range found.Jobs {
		if p.Compact {
			page.Jobs = append(page.Jobs, viewCompactJob(j))
			continue
		}
		page.Jobs = append(page.Jobs, viewJob(j))
		if p.IncludePreviews == nil || *p.IncludePreviews {
			page.Previews[j.ID] = previewDelivery(j.Delivery)
		}
	}
	return page, err
}

func (d *Door) selectJobs(ctx context.Context, p listJobsParams) (page api.JobPage, err error) {
	order, orderErr := jobOrder(p.SortBy)
	limit, err := p.size(maxCronPage)
	if err = cmp.Or(orderErr, err); err != nil {
		return page, err
	}
	q := api.JobQuery{All: p.IncludeDisabled, AgentID: p.AgentID}
	if p.Query == "" && p.SortBy == "" && p.SortDir != "desc" {
		q.Limit, q.Offset = limit, p.Offset
		return d.service.Jobs(ctx, q)
	}
	page, err = d.service.Jobs(ctx, q)
	text := strings.ToLower(p.Query)
	jobs := slices.DeleteFunc(page.Jobs, func(j api.Job) bool {
		return !strings.Contains(strings.ToLower(
			strings.Join([]string{string(j.ID), j.Name, j.DisplayName, j.Description, j.AgentID}, "\n")), text)
	})
	slices.SortStableFunc(jobs, order)
	if p.SortDir == "desc" {
		slices.Reverse(jobs)
	}
	rest := jobs[min(p.Offset, len(jobs)):]
	page.Jobs = rest[:min(limit, len(rest))]
	page.Offsets = api.Offsets{Total: len(jobs), Offset: p.Offset, Limit: limit, HasMore: len(rest) > limit}
	if page.HasMore {
		page.NextOffset = new(p.Offset + limit)
	}
	return page, err
}

func jobOrder(by string) (func(a, b api.Job) int, error) {
	switch by {
	case "":
		return func(a, b api.Job) int { return cmp.Compare(a.CreatedAt, b.CreatedAt) }, nil
	case "name":
		return func(a, b api.Job) int { return cmp.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) }, nil
	case "updatedAtMs":
		return func(a, b api.Job) int { return cmp.Compare(a.UpdatedAt, b.UpdatedAt) }, nil
	case "nextRunAtMs":
		const never = 1 << 62
		return func(a, b api.Job) int {
			return cmp.Compare(cmp.Or(a.State.NextRunAt, never), cmp.Or(b.State.NextRunAt, never))
		}, nil
	}
	return nil, badParams("sortBy must be nextRunAtMs, updatedAtMs or name")
}

type listRunsParams struct {
	jobRef
	paging
	Scope    string           `json:"scope"`
	RunID    string           `json:"runId"`
	Status   task.RunStatus   `json:"status"`
	Delivery task.RunDelivery `json:"deliveryStatus"`
}

func (d *Door) listRuns(ctx context.Context, p listRunsParams) (page api.RunPage, err error) {
	q := api.RunQuery{
		RunID:       p.RunID,
		Delivery:    p.Delivery,
		Text:        p.Query,
		OldestFirst: p.SortDir == "asc",
		Offset:      p.Offset,
	}
	if p.Status != "all" {
		q.Status = p.Status
	}
	q.Limit, err = p.size(50)
	switch {
	case err != nil:
		return page, err
	case p.id() == "" && cmp.Or(p.Scope, "all") == "all":
		return d.service.AllJobRuns(ctx, q)
	case p.id() == "" || cmp.Or(p.Scope, "job") != "job":
		return page, badParams(`give either an id or the scope "all"`)
	}
	if page, err = d.service.JobRuns(ctx, p.id(), q); api.HasCode(err, api.CodeNotFound) {
		err = noSuchJob(p.id())
	}
	return page, err
}
