package cron

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// toolRunsShown is how many of a job's runs the tool lists.
const toolRunsShown = 10

// Tool returns the tool with which an agent keeps the jobs of its session.
func (c *Jobs) Tool() agent.Tool {
	return agent.NewTool("cron",
		"Schedule a reminder or other work, once or repeatedly. Its results come to this conversation.", c.useTool)
}

type toolArgs struct {
	Action string `json:"action" enum:"add,list,update,remove,run,runs"`
	JobID  string `json:"jobId,omitempty"`
	Name   string `json:"name,omitempty"`

	At    string `json:"at,omitempty" doc:"Once: a time in ISO 8601, or a period from now such as 20m."`
	Every string `json:"every,omitempty" doc:"A period, such as 1h."`
	Cron  string `json:"cron,omitempty" doc:"A cron expression."`
	TZ    string `json:"tz,omitempty" doc:"The IANA zone of cron or at, if not yours."`

	Event   string            `json:"systemEvent,omitempty" doc:"A reminder, which wakes you here."`
	Message string            `json:"message,omitempty" doc:"Or a whole job for a fresh session, whose answer is sent here."`
	Command string            `json:"command,omitempty" doc:"Or a shell line, whose output is sent here."`
	ACP     string            `json:"acp,omitempty" doc:"The coding agent that is to take the message."`
	Model   string            `json:"model,omitempty" doc:"For a message, if the user names one."`
	Effort  string            `json:"effort,omitempty" doc:"For a message, such as low or high."`
	Flow    string            `json:"flow,omitempty" doc:"Or the path of a flow file."`
	Params  map[string]string `json:"params,omitempty" doc:"With flow, the values of its parameters."`
	Enabled *bool             `json:"enabled,omitempty"`

	// Models that know OpenClaw's tool send its forms.
	ID       string         `json:"id,omitempty" hidden:"true"`
	Job      *toolArgs      `json:"job,omitempty" hidden:"true"`
	Patch    *toolArgs      `json:"patch,omitempty" hidden:"true"`
	Schedule *task.Schedule `json:"schedule,omitempty" hidden:"true"`
	Payload  *task.Payload  `json:"payload,omitempty" hidden:"true"`
}

// toolJob is a job as an agent sees it.
type toolJob struct {
	JobID    task.JobID    `json:"jobId"`
	Name     string        `json:"name"`
	Status   api.JobStatus `json:"status"`
	Schedule string        `json:"schedule"`
	Does     string        `json:"does"`
	NextRuns []string      `json:"nextRuns,omitempty"`
	Note     string        `json:"note,omitempty"`
}

func toolJobOf(j api.Job) toolJob {
	view := toolJob{
		JobID:    j.ID,
		Name:     j.Name,
		Status:   j.Status,
		Schedule: describe.Schedule(j.Schedule),
		Does:     plain.Cut(describe.Payload(j.Payload), 300),
	}
	for _, at := range j.NextRuns {
		view.NextRuns = append(view.NextRuns, describe.JobTime(j.Schedule, at))
	}
	view.Note = j.State.LastError
	switch {
	case j.State.ApprovalTaskID != "":
		view.Note = "It is enabled once a person has approved task " + j.State.ApprovalTaskID.Short() + "."
	case j.State.AutoDisabled != nil:
		view.Note = "It is paused: " + j.State.AutoDisabled.Reason
	case j.State.Missed != nil:
		view.Note = "It missed a run: " + j.State.Missed.Reason
	}
	return view
}

func (c *Jobs) useTool(ctx context.Context, call *agent.Call, args toolArgs) (agent.Result, error) {
	action, err := input.Choose("action", args.Action, "add", "list", "update", "remove", "run", "runs")
	if err != nil {
		return agent.Result{}, err
	}
	if call.IsSandboxedTask() && action != "list" && action != "runs" {
		return agent.Result{}, errors.New("you are in a sandbox, and cannot change or run jobs; say what is needed")
	}
	owner, err := c.ownerSession(ctx, call.Session())
	if err != nil {
		return agent.Result{}, err
	}
	var j job
	if action == "add" {
		j.AgentID, j.SessionKey = call.Agent().ID, owner
		return toolResult(c.putForAgent(ctx, call, j, *cmp.Or(args.Job, &args)))
	}
	jobs, err := selectJobs(ctx, c.Ledger.Reader, `WHERE session_key = $1 ORDER BY created_at, job_id`, owner)
	if err != nil {
		return agent.Result{}, err
	}
	if action == "list" {
		views, err := c.views(ctx, jobs)
		list := make([]toolJob, len(views))
		for i, view := range views {
			list[i] = toolJobOf(view)
		}
		return toolResult(map[string][]toolJob{"jobs": list}, err)
	}

	if j, err = pickJob(jobs, cmp.Or(args.JobID, args.ID, args.Name)); err != nil {
		return agent.Result{}, err
	}
	switch action {
	case "update":
		return toolResult(c.putForAgent(ctx, call, j, *cmp.Or(args.Patch, args.Job, &args)))
	case "remove":
		return toolResult(c.Remove(ctx, string(j.ID)))
	case "run":
		// A job that is disabled may be one that a person would not approve.
		return toolResult(c.RunNow(ctx, string(j.ID), api.RunJob{TaskID: call.ID(), Mode: "if-enabled"}))
	}
	page, err := c.Runs(ctx, string(j.ID), api.RunQuery{Active: true, Limit: toolRunsShown})
	for i, run := range page.Entries {
		page.Entries[i].Summary = plain.Cut(run.Summary, input.MaxLabel)
	}
	return toolResult(page, err)
}

func toolResult[T any](value T, err error) (agent.Result, error) {
	if err != nil {
		return agent.Result{}, err
	}
	return agent.JSON(value)
}

// ownerSession returns the session whose jobs a turn deals with. That is its own, unless the turn is
// the run of another session's job.
func (c *Jobs) ownerSession(ctx context.Context, s session.Session) (string, error) {
	if s.TaskID == "" {
		return s.Key, nil
	}
	t, err := c.Ledger.Task(ctx, s.TaskID)
	if t.IsJobRun() {
		return cmp.Or(t.RunDetail().SessionKey, s.Key), nil
	}
	return s.Key, err
}

// pickJob returns the one job that has a name, or an id that starts with it.
func pickJob(jobs []job, name string) (picked job, err error) {
	name, matches := strings.TrimSpace(name), 0
	for _, j := range jobs {
		if name != "" && (j.Name == name || strings.HasPrefix(string(j.ID), name)) {
			picked = j
			matches++
		}
	}
	if matches != 1 {
		err = fmt.Errorf("the jobId %.80q matches %d of this session's jobs; the action list shows them", name, matches)
	}
	return picked, err
}

// putForAgent adds a job that has no id, and edits any other.
func (c *Jobs) putForAgent(ctx context.Context, call *agent.Call, j job, args toolArgs) (toolJob, error) {
	in := request{wakeDepth: call.Session().Turn.Depth + 1}
	in.PutJob = api.PutJob{ID: cmp.Or(j.ID, task.JobID(call.ID())), JobSpec: j.JobSpec, Enabled: args.Enabled}
	in.Name = cmp.Or(args.Name, in.Name)
	err := cmp.Or(
		args.applySchedule(&in.JobSpec, call.Agent().Timezone.Name(), c.Ledger.Now().Time()),
		args.applyPayload(&in.JobSpec, call))
	if err != nil {
		return toolJob{}, err
	}

	// A job that stays disabled needs no approval until it is enabled.
	isToRun := j.ID == "" || j.Enabled || j.State.ApprovalTaskID != ""
	if args.Enabled != nil {
		isToRun = *args.Enabled
	}
	if isToRun && in.Payload.Kind.StartsProcesses() {
		if in.approval, err = c.draftApproval(ctx, call, in.PutJob); err != nil {
			return toolJob{}, err
		}
		if !j.Enabled {
			in.Enabled = new(true)
		}
	}

	// A call that is repeated after a crash may have stored its edit, and its approval task, already.
	_, isRepeat, err := c.Ledger.Existing(ctx, call.ID(), "")
	if err == nil && j.ID == "" {
		j, err = c.add(ctx, in)
	} else if err == nil && !isRepeat {
		j, err = c.edit(ctx, j, in)
	}
	if err != nil {
		return toolJob{}, err
	}
	view, err := c.view(ctx, j)
	return toolJobOf(view), err
}

func (a toolArgs) applySchedule(spec *task.JobSpec, zone string, now time.Time) error {
	if a.Schedule != nil {
		s := *a.Schedule
		if s.Kind.IsTrigger() {
			return errors.New("the schedule's kind must be at, every or cron")
		}
		if s.Kind != task.ScheduleEvery {
			s.TZ = cmp.Or(s.TZ, a.TZ, spec.Schedule.TZ, zone)
		}
		setSchedule(spec, s)
		return nil
	}
	options := ScheduleOptions{At: a.At, Every: a.Every, Cron: a.Cron}
	options.CallerZone = func() (string, error) { return zone, nil }
	if a.Every == "" { // Models often give a zone with a period too, where it changes nothing.
		options.TZ = a.TZ
	}
	return options.Apply(spec, now)
}

func (a toolArgs) applyPayload(spec *task.JobSpec, call *agent.Call) error {
	if a.Payload != nil {
		a.Event, a.Message, a.Command = a.Payload.Text, a.Payload.Message, describe.ShellLine(a.Payload.Argv)
		a.Model, a.Effort = a.Payload.Model, a.Payload.Effort
	}
	if a.Flow != "" && !filepath.IsAbs(a.Flow) {
		a.Flow = filepath.Join(call.Dir(), a.Flow)
	}
	options := PayloadOptions{Model: a.Model, Effort: a.Effort, Params: a.Params}
	if countSet(a.Event, a.Message, a.Command, a.Flow) == 0 {
		return options.Apply(spec)
	}
	options.SystemEvent, options.Command, options.Flow = a.Event, a.Command, a.Flow
	if a.Message != "" {
		options.Message, options.ACP = a.Message, a.ACP
	}

	// An agent's new work runs in its workspace, without the variables or the approval policy that a
	// person gave the old.
	was, delivery := spec.Payload, spec.Delivery
	spec.Payload = task.Payload{
		Kind: was.Kind, Agent: was.Agent, Model: was.Model, Effort: was.Effort, ReadOnly: was.ReadOnly, Dir: call.Dir(),
	}
	if was.IsSandboxed() || call.IsConfined() && (a.Message == "" || a.ACP != "") {
		spec.Payload.Sandbox = new(true)
	}
	if err := options.Apply(spec); err != nil {
		return err
	}

	// The job answers where it was first asked for.
	route := call.Route()
	if route != nil && was.Kind == "" {
		delivery.Origin = route.Origin
	}
	spec.SessionTarget = task.TargetCurrent
	if a.Event != "" {
		spec.SessionTarget, delivery.Mode = task.TargetMain, task.DeliverNone
	} else if was.Kind == "" || was.Kind == task.PayloadSystemEvent {
		delivery.Mode = task.DeliverAnnounce
	}
	spec.Delivery = delivery
	return os.MkdirAll(call.Dir(), 0o700) // The workspace is made on first use.
}
