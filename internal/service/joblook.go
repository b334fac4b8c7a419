package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

const (
	listJobs    = "errand cron list --all"
	defaultRuns = 50
	// foreseen is how many of its next runs a job shows.
	foreseen = 3
	// schedulerPatience is how late a running gateway may be with a run before the job is overdue.
	schedulerPatience = time.Minute
)

func jobView(j ledger.Job, runningAt task.Time) api.Job {
	view := api.Job{Job: j.Job, NextRuns: []task.Time{}}
	view.State.RunningAt = runningAt
	times, err := cron.Times(j)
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
	if j.Enabled {
		view.State.NextRunAt = j.DueAt
		if j.DueAt < j.State.BackoffUntil && j.Schedule.Kind != task.ScheduleAt {
			view.State.NextRunAt = times.Next(j.State.BackoffUntil - 1)
		}
		view.NextRuns = schedule.Upcoming(times, view.State.NextRunAt, foreseen)
	}
	return view
}

func (s *Service) viewJobs(ctx context.Context, jobs ...ledger.Job) ([]api.Job, error) {
	running, err := s.Ledger.RunningJobs(ctx)
	served, servedErr := s.anyGatewayRuns(ctx)
	overdueBefore := s.Ledger.Now()
	if served {
		overdueBefore = overdueBefore.Add(-schedulerPatience)
	}
	views := make([]api.Job, len(jobs))
	for i, j := range jobs {
		views[i] = jobView(j, running[j.ID])
		next := views[i].State.NextRunAt
		views[i].Overdue = next != 0 && next < overdueBefore
	}
	return answer(views, cmp.Or(err, servedErr))
}

// anyGatewayRuns reports whether this state root's gateway, or any node of its fleet, is up.
func (s *Service) anyGatewayRuns(ctx context.Context) (bool, error) {
	if s.Gateway.Running {
		return true, nil
	}
	nodes, err := fleet.List(ctx, s.Ledger)
	return slices.ContainsFunc(nodes, func(n task.Node) bool { return n.State == task.NodeUp }), err
}

// stoppedUnasked reports whether a disabled job is one that its owner did not mean to stop.
func stoppedUnasked(j task.Job) bool {
	return j.State.AutoDisabled != nil || j.State.ApprovalTaskID != "" || j.State.Missed != nil
}

func (s *Service) findJob(ctx context.Context, lookup string) (ledger.Job, error) {
	if err := checkSizes(sized{"the id", len(lookup), maxLabel}); err != nil {
		return ledger.Job{}, err
	}
	j, err := s.Ledger.LookupJob(ctx, lookup)
	return j, withHint(err, listJobs)
}

// onJob finds a job, has change act on it, and returns the result.
func (s *Service) onJob(ctx context.Context, lookup string, change func(
	ledger.Job,
) (ledger.Job, error)) (api.Job, error) {
	j, err := s.findJob(ctx, lookup)
	if err == nil {
		j, err = change(j)
	}
	return s.answerJob(ctx, j, err)
}

func (s *Service) answerJob(ctx context.Context, j ledger.Job, err error) (api.Job, error) {
	if err != nil {
		return api.Job{}, explain(err)
	}
	views, err := s.viewJobs(ctx, j)
	if err == nil && j.Delivery.Mode != task.DeliverWebhook {
		views[0].Destination, err = s.jobDestination(ctx, j.JobSpec)
	}
	return answer(views[0], err)
}

// Job returns the job that a lookup names: an id, a name, or a unique prefix of an id.
func (s *Service) Job(ctx context.Context, lookup string) (api.Job, error) {
	if err := Authorize(ctx, ReadJobs); err != nil {
		return api.Job{}, err
	}
	return s.onJob(ctx, lookup, func(j ledger.Job) (ledger.Job, error) { return j, nil })
}

// Jobs returns a page of jobs, oldest first.
func (s *Service) Jobs(ctx context.Context, q api.JobQuery) (api.JobPage, error) {
	if err := Authorize(ctx, ReadJobs); err != nil {
		return api.JobPage{}, err
	}
	if q.Limit < 0 || q.Offset < 0 {
		return api.JobPage{}, invalid("the limit and the offset must be 0 or more")
	}
	jobs, err := s.Ledger.Jobs(ctx, "")
	if err != nil {
		return api.JobPage{}, explain(err)
	}
	snapshot := fnv.New64a()
	jobs = slices.DeleteFunc(jobs, func(j ledger.Job) bool {
		fmt.Fprint(snapshot, j.ID, j.Revision, j.Enabled)
		ofAnotherAgent := q.AgentID != "" && !strings.EqualFold(q.AgentID, cmp.Or(j.AgentID, "main"))
		return ofAnotherAgent || !j.Enabled && !stoppedUnasked(j.Job) && !q.All
	})
	page := api.JobPage{SnapshotRevision: fmt.Sprintf("%x", snapshot.Sum64())}
	jobs, page.Offsets = cut(jobs, len(jobs), q.Offset, cmp.Or(q.Limit, len(jobs)))
	page.Jobs, err = s.viewJobs(ctx, jobs...)
	return page, err
}

// cut returns a page of a list, which has total rows and may hold only the first of them.
func cut[T any](list []T, total, offset, limit int) ([]T, api.Offsets) {
	list = list[min(offset, len(list)):]
	list = list[:min(limit, len(list))]
	o := api.Offsets{Total: total, Offset: offset, Limit: limit, HasMore: offset+len(list) < total}
	if o.HasMore {
		o.NextOffset = new(offset + len(list))
	}
	return list, o
}

// CronStatus sums up the jobs.
func (s *Service) CronStatus(ctx context.Context) (api.CronStatus, error) {
	if err := Authorize(ctx, ReadJobs); err != nil {
		return api.CronStatus{}, err
	}
	page, err := s.Jobs(ctx, api.JobQuery{All: true})
	status := api.CronStatus{Enabled: true, GatewayRunning: s.Gateway.Running, Jobs: page.Total}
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
		case j.Enabled:
			status.EnabledJobs++
			if j.State.ConsecutiveErrors > 0 {
				status.Failing++
			}
			next := j.State.NextRunAt
			if status.NextWakeAt == nil || next < *status.NextWakeAt {
				status.NextWakeAt = &next
			}
		}
	}
	return status, err
}

// JobRuns returns a page of a job's runs. The job may have been removed.
func (s *Service) JobRuns(ctx context.Context, lookup string, q api.RunQuery) (api.RunPage, error) {
	if err := Authorize(ctx, ReadJobs); err != nil {
		return api.RunPage{}, err
	}
	q, err := checkRunQuery(q)
	if err != nil {
		return api.RunPage{}, err
	}
	job, err := s.jobOfRuns(ctx, lookup)
	if err != nil {
		return api.RunPage{}, err
	}
	// The plain query, which is the usual one, stops at the end of its page.
	readsAll := q.RunID != "" || q.Status != "" || q.Delivery != "" || q.Text != "" || q.OldestFirst
	entries := []api.Run{}
	for after := (ledger.Cursor{}); readsAll || len(entries)-q.Limit < q.Offset; {
		var tasks []task.Task
		if tasks, after, err = s.Ledger.JobRuns(ctx, job.ID, after, defaultPage); err != nil {
			return api.RunPage{}, explain(err)
		}
		for _, t := range tasks {
			run := runView(t, job.State.NextRunAt)
			if selects(q, run) {
				entries = append(entries, run)
			}
		}
		if after == (ledger.Cursor{}) {
			readsAll = true
			break
		}
	}
	total := len(entries)
	if !readsAll {
		total, err = s.Ledger.CountRuns(ctx, job.ID, q.Active)
	}
	if q.OldestFirst {
		slices.Reverse(entries)
	}
	var page api.RunPage
	page.Entries, page.Offsets = cut(entries, total, q.Offset, q.Limit)
	return answer(page, err)
}

// jobOfRuns is Job, but also finds the id of a removed job in its history.
func (s *Service) jobOfRuns(ctx context.Context, lookup string) (api.Job, error) {
	job, notFound := s.Job(ctx, lookup)
	lookup = strings.TrimSpace(lookup)
	if !api.HasCode(notFound, api.CodeNotFound) || lookup == "" {
		return job, notFound
	}
	own, _, ownErr := s.Ledger.JobRuns(ctx, task.JobID(lookup), ledger.Cursor{}, 1)
	recent, _, err := s.Ledger.Page(ctx, ledger.Filter{Runtime: task.Cron}, ledger.Cursor{}, api.MaxPage)
	for _, t := range append(own, recent...) {
		if t.SourceID != "" && (t.Label == lookup || strings.HasPrefix(t.SourceID, lookup)) {
			job.ID = task.JobID(t.SourceID)
			return job, nil
		}
	}
	return job, cmp.Or(explain(errors.Join(ownErr, err)), notFound)
}

func selects(q api.RunQuery, r api.Run) bool {
	return (q.Active || r.Status != "") && (q.RunID == "" || q.RunID == r.RunID || q.RunID == string(r.TaskID)) &&
		(q.Status == "" || q.Status == r.Status) && (q.Delivery == "" || q.Delivery == r.Delivery) &&
		(q.Text == "" || strings.Contains(strings.ToLower(r.Summary+"\n"+r.Error), q.Text))
}

func runView(t task.Task, next task.Time) api.Run {
	detail := t.RunDetail()
	r := api.Run{
		At: cmp.Or(t.EndedAt, t.LastActive()), JobID: task.JobID(t.SourceID), JobName: t.Label, Action: "finished",
		Status: t.RunStatus(), Completion: "failed", Summary: t.Result(), Error: t.SkipReason(),
		RunID: t.RunID, TaskID: t.ID, TaskStatus: t.Status, SessionKey: t.ChildSessionKey,
		DueAt: detail.DueAt, SkippedCount: detail.Count, SkippedThrough: detail.Through,
		RunAt: cmp.Or(t.StartedAt, t.CreatedAt), NextRunAt: next,
		Delivery: t.RunDelivery(), Delivered: t.RunDelivery() == task.RunDelivered, DeliveryError: t.DeliveryError,
		Usage: api.RunUsage{
			InputTokens:  t.TreeUsage.InputTokens,
			OutputTokens: t.TreeUsage.OutputTokens,
			TotalTokens:  t.TreeUsage.Tokens(),
		},
	}
	r.DurationMs = r.At.Sub(r.RunAt).Milliseconds()
	switch {
	case t.Status.Active():
		r.Action, r.Completion, r.Summary = "started", "unknown", describe.Why(t, 300)
	case r.Status != task.RunOK:
	case detail.BestEffort, r.Delivered, r.Delivery == task.RunNotRequested:
		r.Completion = "succeeded"
	case r.Delivery == task.RunUnknown:
		r.Completion = "unknown"
	}
	return r
}

// checkRunQuery returns a query with its defaults, and its words as selects compares them.
func checkRunQuery(q api.RunQuery) (api.RunQuery, error) {
	if q.Limit < 0 || q.Limit > api.MaxPage || q.Offset < 0 {
		return q, invalid("the limit must be from 1 to %d, and the offset 0 or more", api.MaxPage)
	}
	var statusErr, deliveryErr error
	q.Status, statusErr = chooseIfSet("the status", q.Status, task.RunOK, task.RunError, task.RunSkipped)
	q.Delivery, deliveryErr = chooseIfSet("the delivery status", q.Delivery, task.RunDelivered, task.RunNotDelivered,
		task.RunUnknown, task.RunNotRequested)
	q.Limit, q.Text = cmp.Or(q.Limit, defaultRuns), strings.ToLower(q.Text)
	return q, cmp.Or(statusErr, deliveryErr)
}
