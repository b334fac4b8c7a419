package importer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/plain"
	"github.com/errand-run/errand/task"
)

// jobsFile is where OpenClaw kept its jobs before the shared file.
const jobsFile = "cron/jobs.json"

// maxJobsFile is far more than the jobs of any installation.
const maxJobsFile = 64 << 20

// StoreJob keeps a job, disabled, and reports whether it is new. An invalid one is an
// *api.Error with api.CodeInvalid.
type StoreJob func(context.Context, task.Job) (added bool, err error)

// storedJob is a job as OpenClaw has it, where that differs from a task.Job.
type storedJob struct {
	task.JobSpec
	ID        string          `json:"id"`
	CreatedAt task.Time       `json:"createdAtMs"`
	Trigger   json.RawMessage `json:"trigger"`
	Pacing    json.RawMessage `json:"pacing"`
	// FailureAlert is false, or an object.
	FailureAlert json.RawMessage `json:"failureAlert"`
	State        lastOutcome     `json:"state"`
}

type lastOutcome struct {
	At         task.Time      `json:"lastRunAtMs"`
	Status     task.RunStatus `json:"lastRunStatus"`
	Error      string         `json:"lastError"`
	DurationMs int64          `json:"lastDurationMs"`
}

func isSet(value json.RawMessage) bool {
	text := string(value)
	return text != "" && text != "null" && text != "false"
}

// ImportJobs adds the jobs in the files at paths to a report. What is wrong with a file
// or a job goes there too; the error is the ledger's or the context's.
func ImportJobs(ctx context.Context, store StoreJob, paths []string, report *Report) error {
	for _, path := range paths {
		var failure error
		err := eachJob(ctx, path, func(name string, job, state []byte, unusable string) error {
			failure = importJob(ctx, store, name, job, state, unusable, report)
			return failure
		})
		if failure = cmp.Or(failure, ctx.Err()); failure != nil {
			return fmt.Errorf("import %s: %w", path, failure)
		}
		if isJobsFile(path) {
			report.Sources = append(report.Sources, Source{Path: path})
		}
		for i, source := range report.Sources {
			if source.Path == path && source.Error == "" && err != nil {
				report.Sources[i].Error = plain.Line(err.Error())
			}
		}
	}
	return nil
}

func isJobsFile(path string) bool { return filepath.Ext(path) == ".json" }

func eachJob(ctx context.Context, path string, visit func(name string, job, state []byte, unusable string) error) error {
	if isJobsFile(path) {
		jobs, err := readJobsFile(path)
		for i := 0; err == nil && i < len(jobs); i++ {
			err = visit(fmt.Sprintf("number %d", i+1), jobs[i], nil, "")
		}
		return err
	}
	src, err := openSource(ctx, path)
	if err != nil {
		return err
	}
	defer src.close()
	jobs, err := findTable(ctx, src.tx, "cron_jobs", "job_id")
	if jobs == nil {
		return err
	}
	damage, err := jobs.each(ctx, func(r *row) error {
		if err := src.checkUnchanged(); err != nil {
			return err
		}
		if r.unusable != "" {
			return visit(r.name(), nil, nil, r.unusable)
		}
		return visit(r.name(), []byte(r.text("job_json")), []byte(r.text("state_json")), "")
	})
	return cmp.Or(err, damage)
}

func readJobsFile(path string) ([]json.RawMessage, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, explainPath(err)
	}
	defer f.Close()
	var file struct {
		Jobs []json.RawMessage `json:"jobs"`
	}
	text := transform.NewReader(io.LimitReader(f, maxJobsFile), unicode.BOMOverride(transform.Nop))
	if err := json.NewDecoder(text).Decode(&file); err != nil {
		return nil, fmt.Errorf("it is not a list of jobs in JSON, of at most 64 MiB: %w", err)
	}
	if file.Jobs == nil {
		return nil, errors.New("it has no list of jobs, as OpenClaw's " + jobsFile + " has; check the path")
	}
	return file.Jobs, nil
}

func importJob(ctx context.Context, store StoreJob, name string, data, state []byte, unusable string, report *Report) error {
	var stored storedJob
	if err := json.Unmarshal(data, &stored); err != nil {
		unusable = cmp.Or(unusable, "its JSON cannot be read: "+err.Error())
	}
	_ = json.Unmarshal(state, &stored.State) // A job is worth having without its last outcome.
	if stored.ID != "" {
		name = strings.TrimSuffix(plain.Fit(stored.ID, 40)+" ("+plain.Fit(stored.Name, 40)+")", " ()")
	}
	added, dropped := false, lacking(data)
	if unusable = cmp.Or(unusable, stored.whyUnusable()); unusable == "" {
		var err error
		if added, err = store(ctx, stored.job(dropped)); api.HasCode(err, api.CodeInvalid) || errors.Is(err, ledger.ErrConflict) {
			unusable = err.Error()
		} else if err != nil {
			return err
		}
	}
	switch {
	case unusable != "":
		report.Jobs.Skipped++
		report.Skipped = append(report.Skipped, Problem{"job", name, plain.Line(unusable)})
	case !added:
		report.Jobs.AlreadyThere++
	default:
		if report.Jobs.Imported++; dropped != "" {
			report.Jobs.Repaired++
			report.Damaged = append(report.Damaged, Problem{"job", name, dropped})
		}
	}
	return nil
}

func (s storedJob) whyUnusable() string {
	switch {
	case strings.TrimSpace(s.ID) == "":
		return "it has no id"
	case strings.HasPrefix(s.DeclarationKey, "heartbeat:"):
		return "it is OpenClaw's own heartbeat; set heartbeat_every for the agent in errand.toml"
	case isSet(s.Trigger):
		return "it runs only when a trigger script says so, and errand has no scripts"
	case isSet(s.Pacing):
		return "it paces itself, and errand has no pacing"
	}
	return ""
}

// lacking says which of a job's settings errand has no place for, or returns "".
func lacking(data []byte) string {
	var job struct{ Payload, Delivery map[string]json.RawMessage }
	_ = json.Unmarshal(data, &job) // importJob reports it.
	var names []string
	for _, name := range []string{
		"fallbacks", "lightContext", "toolsAllow", "input", "noOutputTimeoutSeconds", "outputMaxBytes", "failureDestination",
	} {
		if isSet(job.Payload[name]) || isSet(job.Delivery[name]) {
			names = append(names, name)
		}
	}
	if names == nil {
		return ""
	}
	return "errand has no setting for its " + strings.Join(names, ", ") + ", and would run it without"
}

func (s storedJob) job(dropped string) task.Job {
	j := task.Job{ID: task.JobID(s.ID), JobSpec: s.JobSpec, CreatedAt: s.CreatedAt}
	// The id becomes a part of paths and of session keys.
	if len(s.ID) > 64 || strings.Trim(s.ID, "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
		j.ID = task.JobID(uuid.NewSHA1(uuid.Nil, []byte(s.ID)).String())
	}
	j.State = task.JobState{
		LastRunAt: s.State.At, LastRunStatus: s.State.Status, LastDurationMs: s.State.DurationMs, LastError: plain.Fit(s.State.Error, 500),
	}
	if j.FailureAlert.Disabled = string(s.FailureAlert) == "false"; isSet(s.FailureAlert) {
		_ = json.Unmarshal(s.FailureAlert, &j.FailureAlert) // Else it has the default.
	}
	if j.FailureAlert.Channel == task.ChannelLast {
		j.FailureAlert.Origin = task.Origin{}
	}
	if j.Schedule.Kind == task.ScheduleEvery {
		j.Schedule.Anchor = cmp.Or(j.Schedule.Anchor, s.CreatedAt)
	}
	if j.Schedule.Kind != task.ScheduleAt {
		j.DeleteAfterRun = nil
	}
	if j.Payload.Kind == task.PayloadSystemEvent {
		j.Delivery = task.JobDelivery{}
	}
	if dropped != "" {
		j.Description = strings.TrimSpace(j.Description + "\nImported from OpenClaw; " + dropped + ".")
	}
	return j
}
