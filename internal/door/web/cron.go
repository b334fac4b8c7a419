package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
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

// job is a job with its latest runs, oldest first.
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
		return 0, refusal(http.StatusBadRequest, "from must be a whole number")
	}
	return int(offset), nil
}

func offsetPager(path string, at api.Offsets) templ.Component {
	next := ""
	if at.NextOffset != nil {
		next = path + "?from=" + strconv.Itoa(*at.NextOffset)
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
			runs, runsErr := u.Service.JobRuns(ctx, string(j.ID), api.RunQuery{Active: true, Limit: recentRuns})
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

func (u *UI) jobPage(r *http.Request) (page, error) {
	offset, offsetErr := offsetIn(r)
	j, err := u.Service.Job(r.Context(), r.PathValue("id"))
	draw := func(ctx context.Context) (parts, error) {
		runs, runsErr := u.Service.JobRuns(ctx, string(j.ID), api.RunQuery{
			Active: true,
			Limit:  shownRuns,
			Offset: offset,
		})
		j, err := u.Service.Job(ctx, string(j.ID))
		return parts{"head": jobHead(j), "runs": runList(j.ID, runs)}, cmp.Or(err, runsErr)
	}
	return page{title: jobName(j), section: "Cron", layout: jobLayout, feeds: jobFeed(draw)}, cmp.Or(offsetErr, err)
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
	return capital(plain.Fit(cron.Trouble(j, task.TimeOf(time.Now())), 300))
}

func runWord(r api.Run) string {
	if r.Status == task.RunSkipped {
		return "Skipped"
	}
	return heading(r.TaskStatus)
}

func (u *UI) addJobActions() {
	s := u.Service
	u.addAction("/ui/cron/{id}/run", func(ctx context.Context, id string, _ url.Values) (outcome, error) {
		started, err := s.RunJob(ctx, id, api.RunJob{TaskID: actionID(ctx)})
		if err == nil && started.Ran != nil && !*started.Ran {
			err = refusal(http.StatusConflict, "nothing was started: "+started.Reason)
		}
		return outcome{Message: "Started a run"}, err
	})
	u.addAction("/ui/cron/{id}/enable", func(ctx context.Context, id string, _ url.Values) (outcome, error) {
		j, err := s.EnableJob(ctx, id)
		return outcome{Message: "Enabled “" + jobName(j) + "”"}, err
	})
	u.addAction("/ui/cron/{id}/disable", func(ctx context.Context, id string, _ url.Values) (outcome, error) {
		j, err := s.DisableJob(ctx, id)
		return outcome{Message: "Disabled “" + jobName(j) + "”"}, err
	})
}
