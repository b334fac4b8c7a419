package importer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

// OpenClaw's limit on a command, and the failures in a row after which it disables a job of any kind.
const (
	commandTimeoutSeconds = 600.0
	pauseAfter            = 10
)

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
	OldStatus  task.RunStatus `json:"lastStatus"`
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
		failure = cmp.Or(failure, ctx.Err())
		if failure != nil {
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

func eachJob(ctx context.Context, path string, visit func(
	name string, job, state []byte, unusable string,
) error) error {
	if isJobsFile(path) {
		jobs, err := readJobsFile(path)
		states := readJobStates(path)
		for i := 0; err == nil && i < len(jobs); i++ {
			var job object
			_ = json.Unmarshal(jobs[i], &job) // visit reports it.
			state := states.object(cmp.Or(job.text("id"), job.text("jobId")))["state"]
			err = visit(fmt.Sprintf("number %d", i+1), jobs[i], state, "")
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

// readJob reads a job in any of OpenClaw's forms, and says which of its settings are dropped.
func readJob(data, state []byte) (stored storedJob, dropped string, err error) {
	var job object
	if err := json.Unmarshal(data, &job); err != nil || job == nil {
		return stored, "", errors.New("it is not a JSON object")
	}
	upgradeJob(job)
	if job.text("id") == "" {
		// The same job gets the same id at each import.
		job.setText("id", uuid.NewSHA1(uuid.Nil, job.json()).String())
	}
	if len(state) == 0 {
		state = job["state"]
	}
	delete(job, "state")
	_ = json.Unmarshal(state, &stored.State) // A job is worth having without its last outcome.
	err = json.Unmarshal(job.json(), &stored)
	return stored, unsupportedSettings(job), err
}

func importJob(
	ctx context.Context, store StoreJob, name string, data, state []byte, unusable string, report *Report,
) error {
	stored, dropped, err := readJob(data, state)
	if err != nil {
		unusable = cmp.Or(unusable, "its JSON cannot be read: "+err.Error())
	}
	if stored.ID != "" {
		name = strings.TrimSuffix(plain.Fit(stored.ID, 40)+" ("+plain.Fit(stored.Name, 40)+")", " ()")
	}
	added := false
	unusable = cmp.Or(unusable, stored.whyUnusable())
	if unusable == "" {
		var err error
		if added, err = store(ctx, stored.job(dropped)); api.HasCode(err, api.CodeInvalid) ||
			errors.Is(err, ledger.ErrConflict) {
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
		report.Jobs.Imported++
		if dropped != "" {
			report.Jobs.Repaired++
			report.Damaged = append(report.Damaged, Problem{"job", name, dropped})
		}
	}
	return nil
}

func (s storedJob) whyUnusable() string {
	switch {
	case strings.HasPrefix(s.DeclarationKey, "heartbeat:"):
		return "it is OpenClaw's own heartbeat; set heartbeat_every for the agent in errand.toml"
	case isSet(s.Trigger):
		return "it runs only when a trigger script says so, and errand has no scripts"
	case isSet(s.Pacing):
		return "it paces itself, and errand has no pacing"
	}
	return ""
}

// unsupportedSettings says which of a job's settings errand has no place for, or returns "".
func unsupportedSettings(job object) string {
	payload, delivery := job.object("payload"), job.object("delivery")
	var names []string
	for _, name := range []string{
		"fallbacks", "lightContext", "toolsAllow", "input", "noOutputTimeoutSeconds", "outputMaxBytes",
		"failureDestination", "completionDestination", "notify",
	} {
		if isSet(job[name]) || isSet(payload[name]) || isSet(delivery[name]) {
			names = append(names, name)
		}
	}
	if alertsByWebhook(job.object("failureAlert")) {
		names = append(names, "failureAlert webhook")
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
		LastRunAt: s.State.At, LastRunStatus: cmp.Or(s.State.Status, s.State.OldStatus),
		LastDurationMs: s.State.DurationMs, LastError: plain.Fit(s.State.Error, 500),
	}
	j.FailureAlert = s.failureAlert()
	j.PauseAfter = pauseAfter
	if j.Payload.Kind == task.PayloadCommand {
		j.Payload.TimeoutSeconds = cmp.Or(j.Payload.TimeoutSeconds, new(commandTimeoutSeconds))
	}
	if j.Schedule.Kind == task.ScheduleEvery {
		j.Schedule.Anchor = cmp.Or(j.Schedule.Anchor, s.CreatedAt)
	}
	// OpenClaw deletes a one-shot only if the job says so.
	j.DeleteAfterRun = cmp.Or(j.DeleteAfterRun, new(false))
	if j.Schedule.Kind != task.ScheduleAt {
		j.DeleteAfterRun = nil
	}
	// OpenClaw's main session is also its owner's direct chat. In errand that is a job with no session.
	agent, rest := sessionkey.Split(strings.ToLower(j.SessionKey))
	if rest == "main" {
		j.AgentID, j.SessionKey = cmp.Or(j.AgentID, agent), ""
	}
	if j.Payload.Kind == task.PayloadSystemEvent {
		j.Delivery = task.JobDelivery{}
	}
	if dropped != "" {
		j.Description = strings.TrimSpace(j.Description + "\nImported from OpenClaw; " + dropped + ".")
	}
	return j
}

func alertsByWebhook(alert object) bool { return alert.word("mode") == string(task.DeliverWebhook) }

func (s storedJob) failureAlert() task.FailureAlert {
	alert := task.FailureAlert{Disabled: string(s.FailureAlert) == "false"}
	var stored object
	if json.Unmarshal(s.FailureAlert, &stored) != nil || stored == nil {
		return alert
	}
	upgradeAddress(stored)
	_ = json.Unmarshal(stored.json(), &alert) // What cannot be read has the default.
	if alert.Channel == task.ChannelLast && alert.To == "" || alertsByWebhook(stored) {
		alert.Origin = task.Origin{}
	}
	return alert
}
