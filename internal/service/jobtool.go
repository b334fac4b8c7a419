package service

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
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// CronTool returns the tool with which an agent keeps the jobs of its session.
func (s *Service) CronTool() agent.Tool {
	return agent.NewTool("cron",
		"Schedule a reminder or other work, once or repeatedly. Its results come to this conversation.", s.useCron)
}

type cronArgs struct {
	Action string `json:"action" enum:"add,list,update,remove,run,runs"`
	JobID  string `json:"jobId,omitempty"`
	Name   string `json:"name,omitempty"`

	At    string `json:"at,omitempty" doc:"Once: a time in ISO 8601, or a period from now such as 20m."`
	Every string `json:"every,omitempty" doc:"A period, such as 1h."`
	Cron  string `json:"cron,omitempty" doc:"A cron expression."`
	TZ    string `json:"tz,omitempty" doc:"The IANA zone of cron or at, if not yours."`

	Event   string `json:"systemEvent,omitempty" doc:"A reminder, which wakes you here."`
	Message string `json:"message,omitempty" doc:"Or a whole job for a fresh session, whose answer is sent here."`
	Command string `json:"command,omitempty" doc:"Or a shell line, whose output is sent here."`
	ACP     string `json:"acp,omitempty" doc:"The coding agent that is to take the message."`
	Model   string `json:"model,omitempty" doc:"For a message, if the user names one."`
	Effort  string `json:"effort,omitempty" doc:"For a message, such as low or high."`
	Flow    string `json:"flow,omitempty" doc:"Or the path of a flow file."`
	Enabled *bool  `json:"enabled,omitempty"`

	// Models that know OpenClaw's tool send its forms.
	ID       string         `json:"id,omitempty" hidden:"true"`
	Job      *cronArgs      `json:"job,omitempty" hidden:"true"`
	Patch    *cronArgs      `json:"patch,omitempty" hidden:"true"`
	Schedule *task.Schedule `json:"schedule,omitempty" hidden:"true"`
	Payload  *task.Payload  `json:"payload,omitempty" hidden:"true"`
}

// jobForAgent is a job as an agent sees it.
type jobForAgent struct {
	JobID    task.JobID    `json:"jobId"`
	Name     string        `json:"name"`
	Status   api.JobStatus `json:"status"`
	Schedule string        `json:"schedule"`
	Does     string        `json:"does"`
	NextRuns []string      `json:"nextRuns,omitempty"`
	Note     string        `json:"note,omitempty"`
}

func forAgent(j api.Job) jobForAgent {
	view := jobForAgent{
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

func (s *Service) useCron(ctx context.Context, c *agent.Call, a cronArgs) (agent.Result, error) {
	action, err := Choose("action", a.Action, "add", "list", "update", "remove", "run", "runs")
	owner, ownerErr := s.ownerOfJobs(ctx, c.Session())
	if err = cmp.Or(err, ownerErr); err != nil {
		return agent.Result{}, err
	}
	jobs, err := s.Ledger.Jobs(ctx, owner)
	if err != nil {
		return agent.Result{}, err
	}
	var j ledger.Job
	switch action {
	case "list":
		views, err := s.viewJobs(ctx, jobs...)
		list := make([]jobForAgent, len(views))
		for i, view := range views {
			list[i] = forAgent(view)
		}
		return jsonResult(map[string][]jobForAgent{"jobs": list}, err)
	case "add":
		j.JobSpec = task.JobSpec{AgentID: c.Agent().ID, SessionKey: owner}
		return s.putForAgent(ctx, c, j, *cmp.Or(a.Job, &a))
	}
	if j, err = ownJob(jobs, cmp.Or(a.JobID, a.ID, a.Name)); err != nil {
		return agent.Result{}, err
	}
	switch action {
	case "update":
		return s.putForAgent(ctx, c, j, *cmp.Or(a.Patch, a.Job, &a))
	case "remove":
		return jsonResult(s.RemoveJob(ctx, string(j.ID)))
	case "run":
		// A job that is disabled may be one that a person would not approve.
		return jsonResult(s.RunJob(ctx, string(j.ID), api.RunJob{TaskID: c.ID(), Mode: "if-enabled"}))
	}
	const shown = 10
	page, err := s.JobRuns(ctx, string(j.ID), api.RunQuery{Active: true, Limit: shown})
	for i, run := range page.Entries {
		page.Entries[i].Summary = plain.Cut(run.Summary, maxLabel)
	}
	return jsonResult(page, err)
}

func jsonResult[T any](value T, err error) (agent.Result, error) {
	if err != nil {
		return agent.Result{}, err
	}
	return agent.JSON(value)
}

// ownerOfJobs returns the session whose jobs a turn deals with: its own or, in the run
// of a session's job, that one.
func (s *Service) ownerOfJobs(ctx context.Context, stored session.Session) (string, error) {
	if stored.TaskID == "" {
		return stored.Key, nil
	}
	t, err := s.Ledger.Task(ctx, stored.TaskID)
	if t.IsJobRun() {
		return cmp.Or(t.RunDetail().SessionKey, stored.Key), nil
	}
	return stored.Key, err
}

func ownJob(jobs []ledger.Job, name string) (found ledger.Job, err error) {
	name, matches := strings.TrimSpace(name), 0
	for _, j := range jobs {
		if name != "" && (j.Name == name || strings.HasPrefix(string(j.ID), name)) {
			found, matches = j, matches+1
		}
	}
	if matches != 1 {
		return found, fmt.Errorf("the jobId %.80q matches %d of this session's jobs; the action list shows them", name,
			matches)
	}
	return found, nil
}

// putForAgent adds a job that has no id, and edits any other.
func (s *Service) putForAgent(ctx context.Context, c *agent.Call, j ledger.Job, a cronArgs) (agent.Result, error) {
	in := api.PutJob{ID: cmp.Or(j.ID, task.JobID(c.ID())), JobSpec: j.JobSpec, Enabled: a.Enabled}
	in.Name = cmp.Or(a.Name, in.Name)
	if err := cmp.Or(s.applySchedule(&in.JobSpec, a, c.Agent().Timezone.Location),
		applyPayload(&in.JobSpec, a, c)); err != nil {
		return agent.Result{}, err
	}
	by := byAgent{depth: c.Session().Turn.Depth + 1}
	var err error
	// An edit of a disabled job needs no approval, as enabling it does.
	if in.Payload.Kind.StartsProcesses() &&
		*cmp.Or(a.Enabled, new(j.ID == "" || j.Enabled || j.State.ApprovalTaskID != "")) {
		if by.approval, err = s.permitJob(ctx, c, in); err != nil {
			return agent.Result{}, err
		}
		if !j.Enabled {
			in.Enabled = new(true)
		}
	}
	_, asked, askedErr := s.Ledger.Existing(ctx, c.ID(), "")
	switch {
	case askedErr != nil:
		err = askedErr
	case j.ID == "":
		j, err = s.addJob(ctx, in, by)
	case !asked: // Or this call was made before a crash.
		j, err = s.editJob(ctx, j, in, by)
	}
	view, err := s.answerJob(ctx, j, err)
	return jsonResult(forAgent(view), err)
}

// permitJob applies the exec setting. It returns the task that asks a person, if one must be.
func (s *Service) permitJob(ctx context.Context, c *agent.Call, in api.PutJob) (*ledger.Admission, error) {
	question, err := c.Permit(fmt.Sprintf("add a job, due %s, in %s, with the %s", describe.Schedule(in.Schedule),
		in.Payload.Dir, describe.Payload(in.Payload)))
	switch {
	case question == "":
		return nil, err
	case in.Payload.Kind == task.PayloadFlow:
		return nil, errors.New(`a flow file can change after a person has approved it, so it needs exec = "allow"; ` +
			`schedule a command instead`)
	}
	spec := admission.Spec{Kind: task.KindJobApproval, SourceID: string(in.ID)}
	spec.Common = api.Common{TaskID: c.ID(), Requester: in.SessionKey}
	d, err := s.Admission.Question(ctx, spec, question, s.Config().Tasks.ApprovalTimeout.Duration)
	if err != nil {
		return nil, err
	}
	d.Gate = &ledger.Gate{Title: d.Request.Prompt, Timeout: d.Request.Timeout()}
	// It shows among the session's tasks, where /approve finds it.
	d.ListUnder(ledger.SessionRef{Key: in.SessionKey, AgentID: in.AgentID})
	route := cmp.Or(c.Route(), s.DefaultRoute())
	if route != nil {
		d.SendTo(&route.Origin)
	}
	return &d.Admission, nil
}

// applySchedule reads a time in the zone that the call names, or else the job's, or else the agent's.
func (s *Service) applySchedule(spec *task.JobSpec, a cronArgs, agentZone *time.Location) error {
	was, zone := spec.Schedule.Kind, cmp.Or(a.TZ, spec.Schedule.TZ)
	if zone == "" && agentZone != time.Local {
		zone = agentZone.String()
	}
	switch {
	case countSet(a.At, a.Every, a.Cron) > 1:
		return errors.New("give one of at, every and cron")
	case a.Schedule != nil:
		spec.Schedule = *a.Schedule
		if spec.Schedule.Kind != task.ScheduleEvery {
			spec.Schedule.TZ = cmp.Or(spec.Schedule.TZ, zone)
		}
	case a.At != "":
		at, err := schedule.ParseAt(a.At, zone, s.Ledger.Now().Time())
		if err != nil {
			return err
		}
		spec.Schedule = schedule.At(at, zone)
	case a.Every != "":
		period, err := config.ParseDuration(a.Every)
		if err != nil {
			return err
		}
		spec.Schedule = task.Schedule{Kind: task.ScheduleEvery, EveryMs: period.Milliseconds()}
	case a.Cron != "":
		spec.Schedule = task.Schedule{Kind: task.ScheduleCron, Expr: a.Cron, TZ: zone}
	case was == "":
		return errors.New("the job needs a schedule: at, every or cron")
	default:
		spec.Schedule.TZ = cmp.Or(a.TZ, spec.Schedule.TZ)
	}
	if spec.Schedule.Kind != was {
		spec.DeleteAfterRun = nil
	}
	return nil
}

func applyPayload(spec *task.JobSpec, a cronArgs, c *agent.Call) error {
	if p := a.Payload; p != nil {
		a.Event, a.Message, a.Command = p.Text, p.Message, describe.ShellLine(p.Argv)
		a.Model, a.Effort = p.Model, p.Effort
	}
	p, target := task.Payload{Dir: c.Dir()}, task.TargetCurrent
	n := countSet(a.Event, a.Message, a.Command, a.Flow)
	switch {
	case n == 0 && spec.Payload.Kind != "":
		spec.Payload.Model = cmp.Or(a.Model, spec.Payload.Model)
		spec.Payload.Effort = cmp.Or(a.Effort, spec.Payload.Effort)
		return nil
	case n != 1:
		return errors.New("give one of systemEvent, message, command and flow")
	case a.Event != "":
		p, target = task.Payload{Kind: task.PayloadSystemEvent, Text: a.Event}, task.TargetMain
	case a.Command != "":
		p.Kind, p.Argv = task.PayloadCommand, []string{"sh", "-c", a.Command}
	case filepath.IsAbs(a.Flow):
		p.Kind, p.File = task.PayloadFlow, a.Flow
	case a.Flow != "":
		p.Kind, p.File = task.PayloadFlow, filepath.Join(p.Dir, a.Flow)
	case a.ACP != "":
		p.Kind, p.Agent, p.Message = task.PayloadACP, a.ACP, a.Message
	default:
		p.Kind, p.Message = task.PayloadAgentTurn, a.Message
	}
	was := spec.Payload
	if p.Kind == was.Kind && p.Agent == was.Agent {
		p.Model, p.Effort, p.ReadOnly = was.Model, was.Effort, was.ReadOnly
	}
	p.Model, p.Effort = cmp.Or(a.Model, p.Model), cmp.Or(a.Effort, p.Effort)
	route := c.Route()
	if route != nil && spec.Payload.Kind == "" {
		spec.Delivery.Origin = route.Origin
	}
	if p.Kind == task.PayloadSystemEvent {
		spec.Delivery.Mode = task.DeliverNone
	} else if spec.Payload.Kind == "" || spec.Payload.Kind == task.PayloadSystemEvent {
		spec.Delivery.Mode = task.DeliverAnnounce
	}
	spec.Payload, spec.SessionTarget = p, target
	return os.MkdirAll(c.Dir(), 0o700) // The workspace is made on first use.
}

func countSet(values ...string) (n int) {
	for _, v := range values {
		if v != "" {
			n++
		}
	}
	return n
}
