package cron

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// This file shows runs as the API has them.

const (
	defaultRunsShown = 50
	// maxRunsSearched is how far back AllRuns looks.
	maxRunsSearched = 10_000

	// isCronTask has a concatenation that keeps a planner off the index on runtime, which is too broad.
	isCronTask = `t.runtime || '' = 'cron'`
	// isSkipped is the condition under which a task's RunStatus is RunSkipped.
	isSkipped = `(t.status = 'cancelled' AND COALESCE(t.started_at, 0) = 0)`
)

// Runs returns a page of a job's runs. The job may have been removed.
func (c *Jobs) Runs(ctx context.Context, name string, q api.RunQuery) (api.RunPage, error) {
	q, err := checkRunQuery(q)
	if err != nil {
		return api.RunPage{}, err
	}
	j, err := c.getOrRemoved(ctx, name)
	if err != nil {
		return api.RunPage{}, err
	}
	// The plain query, which is the usual one, stops reading at the end of its page.
	isPlain := q.RunID == "" && q.Status == "" && q.Delivery == "" && q.Text == "" && !q.OldestFirst
	entries := []api.Run{}
	for after := (ledger.Cursor{}); !isPlain || len(entries)-q.Limit < q.Offset; {
		var tasks []task.Task
		if tasks, after, err = c.runTasks(ctx, j.ID, after, defaultRunsShown); err != nil {
			return api.RunPage{}, err
		}
		entries = appendMatching(entries, tasks, q, j.State.NextRunAt)
		if after == (ledger.Cursor{}) {
			return runPage(entries, len(entries), q), nil
		}
	}
	counted := `t.ended_at`
	if q.Active {
		counted = `*`
	}
	total, err := c.Ledger.Number(ctx,
		`SELECT COUNT(`+counted+`) FROM task_runs t WHERE t.source_id = $1 AND `+isCronTask, j.ID)
	return runPage(entries, int(total), q), err
}

// HistoryQuery selects a page of a job's skipped runs, or else of all its others. A job can skip far more
// often than it runs, and in one list the skips would bury its failures.
type HistoryQuery struct {
	Skipped       bool
	Limit, Offset int
}

// History is a page of a job's runs, newest first, with the number that there are of each sort.
type History struct {
	JobID task.JobID
	api.RunPage
	Ran, Skipped int
}

// History returns a page of a job's runs, active ones included. The job may have been removed.
func (c *Jobs) History(ctx context.Context, name string, q HistoryQuery) (History, error) {
	checked, queryErr := checkRunQuery(api.RunQuery{Active: true, Limit: q.Limit, Offset: q.Offset})
	j, err := c.getOrRemoved(ctx, name)
	if err = cmp.Or(queryErr, err); err != nil {
		return History{}, err
	}
	h, _, err := sqldb.First(ctx, c.Ledger.Reader,
		func(h *History) []any { return []any{sqldb.Number(&h.Ran), sqldb.Number(&h.Skipped)} },
		`SELECT COUNT(*) FILTER (WHERE NOT `+isSkipped+`), COUNT(*) FILTER (WHERE `+isSkipped+`)
		FROM task_runs t WHERE t.source_id = $1 AND `+isCronTask, j.ID)
	if err != nil {
		return History{}, err
	}
	condition, total := `NOT `+isSkipped, h.Ran
	if q.Skipped {
		condition, total = isSkipped, h.Skipped
	}
	var where sqldb.Where
	where.Add(`t.source_id = %s AND `+isCronTask+` AND `+condition, j.ID)
	tasks, _, err := c.Ledger.PageWhere(ctx, where, ledger.Cursor{}, min(checked.Offset+checked.Limit, total))
	h.JobID, h.RunPage = j.ID, runPage(appendMatching(nil, tasks, checked, j.State.NextRunAt), total, checked)
	return h, err
}

// getOrRemoved is Get, but of a job that is gone and has left runs it returns the id alone.
func (c *Jobs) getOrRemoved(ctx context.Context, name string) (api.Job, error) {
	j, err := c.Get(ctx, name)
	if errors.Is(err, ledger.ErrNotFound) {
		j.ID, err = c.findRemovedJob(ctx, strings.TrimSpace(name), err)
	}
	return j, err
}

// AllRuns is Runs for every job at once.
func (c *Jobs) AllRuns(ctx context.Context, q api.RunQuery) (api.RunPage, error) {
	q, err := checkRunQuery(q)
	if err != nil {
		return api.RunPage{}, err
	}
	entries := []api.Run{}
	var after ledger.Cursor
	for range maxRunsSearched / api.MaxPage {
		var tasks []task.Task
		if tasks, after, err = c.Ledger.Page(ctx, ledger.Filter{Runtime: task.Cron}, after, api.MaxPage); err != nil {
			return api.RunPage{}, err
		}
		tasks = slices.DeleteFunc(tasks, func(t task.Task) bool { return t.Kind != task.KindRun })
		entries = appendMatching(entries, tasks, q, 0)
		if after == (ledger.Cursor{}) {
			break
		}
	}
	return runPage(entries, len(entries), q), nil
}

// AsRun returns a task as an entry in its job's history, and the job as it is now. That is nil if
// it has been removed.
func (c *Jobs) AsRun(ctx context.Context, t task.Task) (api.Run, *api.Job, error) {
	j, found, err := findJob(ctx, c.Ledger.Reader, task.JobID(t.SourceID))
	if !found {
		return runViewOf(t, 0), nil, err
	}
	view, err := c.view(ctx, j)
	return runViewOf(t, view.State.NextRunAt), &view, err
}

// runTasks returns a page of the tasks of a job's runs, newest first.
func (c *Jobs) runTasks(
	ctx context.Context, id task.JobID, after ledger.Cursor, limit int,
) ([]task.Task, ledger.Cursor, error) {
	var where sqldb.Where
	where.Add(`t.source_id = %s AND `+isCronTask, id)
	return c.Ledger.PageWhere(ctx, where, after, limit)
}

// findRemovedJob looks for a job's id in the runs that it has left, and otherwise returns notFound.
func (c *Jobs) findRemovedJob(ctx context.Context, name string, notFound error) (task.JobID, error) {
	if name == "" {
		return "", notFound
	}
	own, _, ownErr := c.runTasks(ctx, task.JobID(name), ledger.Cursor{}, 1)
	recent, _, err := c.Ledger.Page(ctx, ledger.Filter{Runtime: task.Cron}, ledger.Cursor{}, api.MaxPage)
	for _, t := range append(own, recent...) {
		if t.SourceID != "" && (t.Label == name || strings.HasPrefix(t.SourceID, name)) {
			return task.JobID(t.SourceID), nil
		}
	}
	return "", cmp.Or(ownErr, err, notFound)
}

// checkRunQuery returns a query with its defaults, and its words as appendMatching compares them.
func checkRunQuery(q api.RunQuery) (api.RunQuery, error) {
	if q.Limit < 0 || q.Limit > api.MaxPage || q.Offset < 0 {
		return q, input.Invalid("the limit must be from 1 to %d, and the offset 0 or more", api.MaxPage)
	}
	var statusErr, deliveryErr error
	q.Status, statusErr = input.ChooseIfSet("the status", q.Status, task.RunOK, task.RunError, task.RunSkipped)
	q.Delivery, deliveryErr = input.ChooseIfSet("the delivery status", q.Delivery,
		task.RunDelivered, task.RunNotDelivered, task.RunUnknown, task.RunNotRequested)
	q.Limit, q.Text = cmp.Or(q.Limit, defaultRunsShown), strings.ToLower(q.Text)
	return q, cmp.Or(statusErr, deliveryErr)
}

func appendMatching(entries []api.Run, tasks []task.Task, q api.RunQuery, nextRunAt task.Time) []api.Run {
	for _, t := range tasks {
		r := runViewOf(t, nextRunAt)
		matches := (q.Active || r.Status != "") &&
			(q.RunID == "" || q.RunID == r.RunID || q.RunID == string(r.TaskID)) &&
			(q.Status == "" || q.Status == r.Status) &&
			(q.Delivery == "" || q.Delivery == r.Delivery) &&
			(q.Text == "" || strings.Contains(strings.ToLower(r.Summary+"\n"+r.Error), q.Text))
		if matches {
			entries = append(entries, r)
		}
	}
	return entries
}

func runPage(newestFirst []api.Run, total int, q api.RunQuery) (page api.RunPage) {
	if q.OldestFirst {
		slices.Reverse(newestFirst)
	}
	page.Entries, page.Offsets = pageOf(newestFirst, total, q.Offset, q.Limit)
	return page
}

func runViewOf(t task.Task, next task.Time) api.Run {
	detail := t.RunDetail()
	r := api.Run{
		At: cmp.Or(t.EndedAt, t.LastActive()), JobID: task.JobID(t.SourceID), JobName: t.Label, Action: "finished",
		Status: t.RunStatus(), Completion: "failed", Summary: t.Result(), Error: t.SkipReason(),
		RunID: t.RunID, TaskID: t.ID, TaskStatus: t.Status, SessionKey: t.ChildSessionKey,
		DueAt: detail.DueAt, SkippedCount: detail.Count, SkippedThrough: detail.Through,
		Webhook: detail.Webhook, WebhookID: detail.DeliveryID,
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
