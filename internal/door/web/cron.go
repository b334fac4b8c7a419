package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

const shownJobs, shownRuns, recentRuns = 30, 50, 8

// job is a job with its latest runs that were not skipped, oldest first.
type job struct {
	api.Job
	recent []api.Run
}

func jobURL(id task.JobID) string { return "/ui/cron/" + url.PathEscape(string(id)) }

func jobName(j api.Job) string {
	return cmp.Or(plain.Fit(cmp.Or(j.DisplayName, j.Name), 100), j.ID.Short())
}

func offsetIn(r *http.Request) (int, error) {
	offset, err := strconv.ParseUint(cmp.Or(r.URL.Query().Get("from"), "0"), 10, 31)
	if err != nil {
		return 0, invalid("from must be a whole number")
	}
	return int(offset), nil
}

func offsetPager(path string, at api.Offsets) templ.Component {
	next := ""
	if at.NextOffset != nil {
		separator := cmp.Or(when(strings.Contains(path, "?"), "&"), "?")
		next = path + separator + "from=" + strconv.Itoa(*at.NextOffset)
	}
	return pager(when(at.Offset > 0, path), next)
}

func jobFeed(draw func(context.Context) (parts, error)) []feed {
	return []feed{{draw: draw, topics: on(ledger.TopicEvents, cron.TopicJobs), gap: 100 * time.Millisecond}}
}

func (u *UI) cronPage(r *http.Request) (page, error) {
	offset, err := offsetIn(r)
	draw := func(ctx context.Context) (parts, error) {
		found, err := u.Service.Jobs(ctx, api.JobQuery{All: true, Limit: shownJobs, Offset: offset})
		var jobs []job
		for _, j := range found.Jobs {
			runs, runsErr := u.Service.JobHistory(ctx, string(j.ID), cron.HistoryQuery{Limit: recentRuns})
			if api.HasCode(runsErr, api.CodeNotFound) {
				continue // It has just been removed.
			}
			slices.Reverse(runs.Entries)
			jobs, err = append(jobs, job{j, runs.Entries}), cmp.Or(err, runsErr)
		}
		return parts{"jobs": jobList(jobs, found.Offsets)}, err
	}
	return page{title: "Cron", section: "Cron", layout: cronLayout, feeds: jobFeed(draw)}, err
}

// jobPage outlasts its job, which a one-shot's success removes, for as long as a run of that is on record.
func (u *UI) jobPage(r *http.Request) (page, error) {
	offset, offsetErr := offsetIn(r)
	q := cron.HistoryQuery{Skipped: r.URL.Query().Has("skipped"), Limit: shownRuns, Offset: offset}
	j, _, err := u.jobOrRemains(r.Context(), r.PathValue("id"))
	id, title := string(j.ID), jobName(j)
	draw := func(ctx context.Context) (parts, error) {
		current, isGone, err := u.jobOrRemains(ctx, id)
		history, historyErr := u.Service.JobHistory(ctx, id, q)
		if api.HasCode(cmp.Or(err, historyErr), api.CodeNotFound) { // It was removed just now, and never ran.
			return parts{"head": goneJobHead(j), "runs": templ.NopComponent}, nil
		}
		head := jobHead(current)
		if isGone {
			head = goneJobHead(current)
		}
		return parts{"head": head, "runs": runList(history, q.Skipped)}, cmp.Or(err, historyErr)
	}
	return page{title: title, section: "Cron", layout: jobLayout, feeds: jobFeed(draw)}, cmp.Or(offsetErr, err)
}

// jobOrRemains returns a job or, if it is gone, the id and the name that its runs have.
func (u *UI) jobOrRemains(ctx context.Context, lookup string) (j api.Job, isGone bool, err error) {
	j, err = u.Service.Job(ctx, lookup)
	if !api.HasCode(err, api.CodeNotFound) {
		return j, false, err
	}
	runs, err := u.Service.JobRuns(ctx, lookup, api.RunQuery{Active: true, Limit: 1})
	for _, run := range runs.Entries {
		j.ID, j.Name = run.JobID, run.JobName
	}
	return j, true, err
}

// jobState gives a job's status a mark, and the word that tasks have for it.
func jobState(j api.Job) (mark, word string) {
	word = describe.JobStatus(j)
	switch word {
	case string(task.RunOK):
		return "succeeded", "Succeeded"
	case string(task.RunError):
		return "failed", "Failed"
	}
	marks := map[string]string{
		"running": "running",
		"idle":    "queued",
		"waiting": "waiting",
		"paused":  "blocked",
		"broken":  "failed",
	}
	return cmp.Or(marks[word], "cancelled"), heading(word)
}

func troubleOf(j api.Job) string {
	if j.State.ApprovalTaskID != "" {
		return "An agent asked for it, and it waits for your approval"
	}
	return capital(plain.Fit(cron.Trouble(j, task.TimeOf(time.Now())), 300))
}

func runWord(r api.Run) string {
	if r.Status == task.RunSkipped {
		return "Skipped"
	}
	return heading(r.TaskStatus)
}

func quotedName(j api.Job) string { return quoted(jobName(j)) }

// revisionURL is the address of an action on a job as it is shown.
func revisionURL(j api.Job, action string) string {
	return jobURL(j.ID) + "/" + action + "?revision=" + url.QueryEscape(j.Revision)
}

// errNoRevision stands where an action would apply to whatever the job has become.
var errNoRevision = invalid("the action names no revision of the job; reload the page")

func (u *UI) addJobActions() {
	s := u.Service
	u.mux.HandleFunc("GET "+jobTimesPath, u.serveJobTimes)
	u.addAction(newJobPath, u.addJob)
	u.addAction("/ui/cron/{id}/edit", u.editJob)
	u.addAction("/ui/cron/{id}/run", u.runJob)
	u.addAction("/ui/cron/{id}/enable", func(ctx context.Context, id string, form url.Values) (outcome, error) {
		if form.Get("revision") == "" {
			return outcome{}, errNoRevision
		}
		j, err := s.EnableJobRevision(ctx, id, form.Get("revision"))
		return outcome{Message: "Enabled " + quotedName(j)}, withoutFlags(err)
	})
	u.addAction("/ui/cron/{id}/disable", func(ctx context.Context, id string, _ url.Values) (outcome, error) {
		j, err := s.DisableJob(ctx, id)
		return outcome{Message: "Disabled " + quotedName(j)}, err
	})
	u.addAction("/ui/cron/{id}/remove", func(ctx context.Context, id string, _ url.Values) (outcome, error) {
		j, err := s.Job(ctx, id)
		if err == nil {
			_, err = s.RemoveJob(ctx, string(j.ID))
		}
		return outcome{Message: "Removed " + quotedName(j), Open: "/ui/cron"}, err
	})
}

func (u *UI) runJob(ctx context.Context, id string, form url.Values) (outcome, error) {
	if form.Get("revision") == "" {
		return outcome{}, errNoRevision
	}
	j, err := u.Service.Job(ctx, id)
	if err != nil {
		return outcome{}, err
	}
	started, err := u.Service.RunJobRevision(ctx, id, form.Get("revision"), api.RunJob{TaskID: actionID(ctx)})
	if err == nil && started.Ran != nil && !*started.Ran {
		err = refusal(http.StatusConflict, "no run of "+quotedName(j)+" was started: "+started.Reason)
	}
	return outcome{Message: "Started a run of " + quotedName(j)}, err
}
