package cron

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// This file shows jobs as the API has them.

const (
	// nextRunsShown is how many of its next runs a job shows.
	nextRunsShown = 3
	// overdueAfter is how late a running gateway may be with a run before the job is overdue.
	overdueAfter = time.Minute
)

// Get returns the job that has an id, a name, or a unique prefix of an id.
func (c *Jobs) Get(ctx context.Context, name string) (api.Job, error) {
	j, err := c.lookup(ctx, name)
	if err != nil {
		return api.Job{}, err
	}
	return c.view(ctx, j)
}

// Exists reports whether a job has exactly this id.
func (c *Jobs) Exists(ctx context.Context, id task.JobID) (bool, error) {
	_, found, err := findJob(ctx, c.Ledger.Reader, id)
	return found, err
}

// List returns a page of jobs, oldest first.
func (c *Jobs) List(ctx context.Context, q api.JobQuery) (api.JobPage, error) {
	if q.Limit < 0 || q.Offset < 0 {
		return api.JobPage{}, input.Invalid("the limit and the offset must be 0 or more")
	}
	jobs, err := selectJobs(ctx, c.Ledger.Reader, `ORDER BY created_at, job_id`)
	if err != nil {
		return api.JobPage{}, err
	}
	snapshot := fnv.New64a()
	jobs = slices.DeleteFunc(jobs, func(j job) bool {
		fmt.Fprint(snapshot, j.ID, j.Revision, j.Enabled)
		ofAnotherAgent := q.AgentID != "" && !strings.EqualFold(q.AgentID, cmp.Or(j.AgentID, config.MainAgent))
		needsPerson := j.State.AutoDisabled != nil || j.State.ApprovalTaskID != "" || j.State.Missed != nil
		return ofAnotherAgent || !j.Enabled && !needsPerson && !q.All
	})
	page := api.JobPage{SnapshotRevision: fmt.Sprintf("%x", snapshot.Sum64())}
	jobs, page.Offsets = pageOf(jobs, len(jobs), q.Offset, cmp.Or(q.Limit, len(jobs)))
	page.Jobs, err = c.views(ctx, jobs)
	return page, err
}

const maxPausedNames = 5

// Status sums up the jobs. It leaves GatewayRunning to its caller.
func (c *Jobs) Status(ctx context.Context) (api.CronStatus, error) {
	page, err := c.List(ctx, api.JobQuery{All: true})
	if err != nil {
		return api.CronStatus{}, err
	}
	pauses, err := c.Ledger.Pauses(ctx)
	status := api.CronStatus{Enabled: !pauses.Hold(ledger.AllWork), Jobs: page.Total}
	for _, j := range page.Jobs {
		if j.State.RunningAt != 0 {
			status.Running++
		}
		if j.Overdue || j.State.Missed != nil {
			status.Missed++
		}
		switch {
		case j.Status == api.JobBroken:
			status.Broken++
		case j.State.AutoDisabled != nil:
			status.Paused++
			if status.Paused <= maxPausedNames {
				status.PausedNames = append(status.PausedNames, j.Name)
			}
		case j.Enabled:
			status.EnabledJobs++
			if j.State.ConsecutiveErrors > 0 {
				status.Failing++
			}
			isSooner := status.NextWakeAt == nil || j.State.NextRunAt < *status.NextWakeAt
			if isSooner && j.State.NextRunAt != 0 {
				status.NextWakeAt = new(j.State.NextRunAt)
			}
		}
	}
	return status, err
}

// view returns one job, with the destination that lists leave out.
func (c *Jobs) view(ctx context.Context, j job) (api.Job, error) {
	views, err := c.views(ctx, []job{j})
	if err == nil && j.Delivery.Mode != task.DeliverWebhook {
		views[0].Destination, err = c.destination(ctx, j.JobSpec)
	}
	return views[0], err
}

func (c *Jobs) views(ctx context.Context, jobs []job) ([]api.Job, error) {
	running, err := Running(ctx, c.Ledger.Reader)
	gatewayRuns, gatewayErr := c.GatewayRuns(ctx)
	pauses, pausesErr := c.Ledger.Pauses(ctx)
	now := c.Ledger.Now()
	overdueBefore := now
	if gatewayRuns {
		overdueBefore = overdueBefore.Add(-overdueAfter)
	}
	views := make([]api.Job, len(jobs))
	for i, j := range jobs {
		views[i] = viewOf(j, running[j.ID], overdueBefore)
		if pauses.HeldUntil(j.Queue, now) >= overdueBefore { // It is late because of a pause.
			views[i].Overdue = false
		}
	}
	return views, cmp.Or(err, gatewayErr, pausesErr)
}

func viewOf(j job, runningAt, overdueBefore task.Time) api.Job {
	view := api.Job{Job: j.Job, NextRuns: []task.Time{}}
	view.State.RunningAt = runningAt
	times, err := j.times()
	switch {
	case err != nil:
		view.Status, view.Problem = api.JobBroken, err.Error()
		return view
	case runningAt != 0:
		view.Status = api.JobRunning
	case !j.Enabled:
		view.Status = api.JobDisabled
	default:
		view.Status = cmp.Or(api.JobStatus(j.State.LastRunStatus), api.JobIdle)
	}
	if j.Enabled && !j.Schedule.Kind.IsTrigger() {
		next := j.dueAt
		if j.backsOffAt(next) {
			next = times.Next(j.State.BackoffUntil - 1)
		}
		view.State.NextRunAt, view.NextRuns = next, schedule.Upcoming(times, next, nextRunsShown)
		view.Overdue = next != 0 && next < overdueBefore
	}
	return view
}

// NextTimes returns when a new or a stored job would next be due if it were given a schedule, or why that
// would be refused.
func NextTimes(stored task.Job, s task.Schedule, now task.Time) ([]task.Time, error) {
	if err := completeSchedule(&s, stored.Schedule, now); err != nil {
		return nil, err
	}
	if err := normalizeSchedule(stored.ID, &s); err != nil || s.Kind.IsTrigger() {
		return nil, err
	}
	stored.Schedule = s
	first, err := job{Job: stored}.firstDue(now, 0)
	if err != nil {
		return nil, err
	}
	times, err := schedule.Of(stored.ID, s)
	if err != nil {
		return nil, err
	}
	return schedule.Upcoming(times, first, nextRunsShown), nil
}

// pageOf returns a page of a list, which has total rows and may hold only the first of them.
func pageOf[T any](list []T, total, offset, limit int) ([]T, api.Offsets) {
	list = list[min(offset, len(list)):]
	list = list[:min(limit, len(list))]
	o := api.Offsets{Total: total, Offset: offset, Limit: limit, HasMore: offset+len(list) < total}
	if o.HasMore {
		o.NextOffset = new(offset + len(list))
	}
	return list, o
}
