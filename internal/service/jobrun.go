package service

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/flowfile"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/plain"
	"github.com/errand-run/errand/internal/proc"
	"github.com/errand-run/errand/internal/seam"
	"github.com/errand-run/errand/task"
)

// FireJob gives the runs that are not skipped their work, and stores them as the job
// moves on to next.
func (s *Service) FireJob(ctx context.Context, j ledger.Job, runs []ledger.Run, next task.Time) (err error) {
	var drafts []*draft
	var stored []task.Task
	defer func() { s.tidyRuns(ctx, drafts, stored) }()
	for i := range runs {
		if runs[i].Skip != "" {
			continue
		}
		d, err := s.completeRun(ctx, j, &runs[i])
		if drafts = append(drafts, d); err != nil {
			return err
		}
	}
	seam.At(seam.JobDue)
	stored, err = s.Ledger.Fire(ctx, j, runs, next)
	seam.At(seam.JobAdvanced)
	return err
}

// tidyRuns deletes the files of the runs that the ledger skipped or refused.
func (s *Service) tidyRuns(ctx context.Context, drafts []*draft, stored []task.Task) {
	active := map[task.ID]bool{}
	for _, t := range stored {
		active[t.ID] = t.Status.Active()
	}
	for _, d := range drafts {
		if d != nil && !active[d.Task.ID] {
			s.tidyFiles(ctx, d)
		}
	}
}

// RunJob runs a job now. Its schedule does not move.
func (s *Service) RunJob(ctx context.Context, lookup string, in api.RunJob) (api.JobStarted, error) {
	mode, modeErr := Choose("the mode", cmp.Or(in.Mode, "force"), "force", "due", "if-enabled")
	id, idErr := newID("taskId", in.TaskID)
	j, err := s.findJob(ctx, lookup)
	switch err = cmp.Or(modeErr, idErr, err); {
	case err != nil:
		return api.JobStarted{}, err
	case j.State.ApprovalTaskID != "":
		return api.JobStarted{}, conflict("errand tasks show "+j.State.ApprovalTaskID.Short(), "an agent asked for the %s, and nobody has approved it yet", describe.Job(j.Job))
	case mode == "due":
		// What is due, the scheduler has started or is starting.
		return api.JobStarted{OK: true, Ran: new(false), Reason: "not-due"}, nil
	case mode == "if-enabled" && !j.Enabled:
		return api.JobStarted{OK: true, Ran: new(false), Reason: "disabled"}, nil
	}
	t, err := s.runNow(ctx, j, id)
	started := api.JobStarted{OK: true, Enqueued: t.RunStatus() != task.RunSkipped, RunID: t.RunID, TaskID: t.ID}
	if !started.Enqueued {
		started.Ran, started.Reason = new(false), strings.TrimPrefix(t.Error, describe.Skipped)
	}
	return answer(started, err)
}

func (s *Service) runNow(ctx context.Context, j ledger.Job, id task.ID) (t task.Task, err error) {
	defer s.admitting.lock(id)()
	if earlier, found, err := s.Ledger.Existing(ctx, id, ""); found || err != nil {
		return earlier, err
	}
	var run ledger.Run
	run.Task.ID = id
	d, err := s.completeRun(ctx, j, &run)
	if err == nil {
		t, err = s.Ledger.RunNow(ctx, j, run)
	}
	s.tidyRuns(ctx, []*draft{d}, []task.Task{t})
	return t, err
}

// completeRun gives a run its work and its files. If the job cannot run as things
// stand, that is the run's failure. The error is for what may pass, such as a full disk.
func (s *Service) completeRun(ctx context.Context, j ledger.Job, run *ledger.Run) (*draft, error) {
	var d *draft
	p, err := s.privateOf(ctx, j.Job)
	if agent, _ := s.Config().Agent(j.AgentID); err == nil && j.State.WakeDepth > 0 && j.Payload.Kind.StartsProcesses() && agent.Exec == config.ExecDeny {
		err = invalid(`the agent that added the job may no longer start processes (exec = "deny" under [agents.%s])`, j.AgentID)
	}
	if err == nil {
		d, run.Event, err = s.prepareRun(ctx, j.ID, p, run.Task.ID)
	}
	if api.HasCode(err, api.CodeInvalid) {
		run.Failure = plain.Text(append(s.Secrets(), p.Secrets...).Hide(err.Error()))
		if d, err = s.newDraft(ctx, api.Common{TaskID: run.Task.ID}, task.Cron, nil, p.Secrets...); err == nil {
			_ = s.addressRun(ctx, d, p.Spec) // That may be the failure.
		}
	}
	if err != nil {
		return nil, err
	}
	run.Admission, run.Detail.BestEffort = d.Admission, j.Delivery.BestEffort
	if run.Detail.Deliver = j.Delivery.Mode != task.DeliverNone; run.Detail.Deliver {
		run.Detail.SessionKey = j.SessionKey
	}
	return d, s.storeFiles(ctx, d)
}

// prepareRun returns the draft of one run of a job and, for a system event, the event.
func (s *Service) prepareRun(ctx context.Context, job task.JobID, p privateJob, id task.ID) (d *draft, event *ledger.SystemEvent, err error) {
	ctx = FromTask(ctx, "") // A run is the job's, whoever asks for it.
	payload, common := p.Spec.Payload, api.Common{TaskID: id, On: p.Spec.On}
	env := s.Environ()
	if payload.Path != "" {
		env = proc.Setenv(env, "PATH", payload.Path)
	}
	for name, value := range payload.Env {
		env = append(proc.Setenv(env, name, ""), name+"="+value) // An empty value counts too.
	}
	switch payload.Kind {
	case task.PayloadSystemEvent:
		if d, err = s.newDraft(ctx, common, task.Cron, nil, p.Secrets...); err == nil {
			event, err = s.prepareEvent(ctx, p.Spec, plain.Text(d.secrets.Hide(payload.Text)))
		}
	case task.PayloadFlow:
		d, err = s.prepareFlowRun(ctx, api.RunFlow{Common: common, File: payload.File, Dir: task.OSString(payload.Dir), Env: task.OSStrings(env), PassEnv: ownVariables(payload)}, p)
	default:
		d, err = s.prepareWork(ctx, job, p, api.Submit{Common: common, Env: task.OSStrings(env)})
	}
	if err == nil {
		err = s.addressRun(ctx, d, p.Spec)
		d.askWhereLed()
	}
	return d, event, err
}

// ownVariables names those that a job has wherever it runs.
func ownVariables(p task.Payload) []string {
	names := slices.Sorted(maps.Keys(p.Env))
	if p.Path != "" {
		names = append(names, "PATH")
	}
	return names
}

func (s *Service) prepareEvent(ctx context.Context, spec task.JobSpec, text string) (*ledger.SystemEvent, error) {
	session, err := s.conversation(spec.SessionKey, spec.AgentID)
	if err != nil {
		return nil, err
	}
	stored, found, err := s.Ledger.FindSession(ctx, session.Key)
	if found && stored.Kind != task.SessionChat {
		return nil, invalid("the session %s belongs to a task, and takes no system events; schedule a message instead", session.Key)
	}
	item := ledger.Item{Role: task.RoleSystem, Text: text, Urgency: ledger.AtOnce, Route: cmp.Or(stored.LastRoute, s.DefaultRoute())}
	if d := spec.Delivery; d.Channel != task.ChannelLast && d.Channel != "" {
		item.Route = &task.Route{Origin: d.Origin, Group: stored.LastRoute != nil && stored.LastRoute.Group} // Where an agent was asked for it.
	}
	if spec.WakeMode == task.WakeAtHeartbeat {
		item.Urgency = ledger.AtHeartbeat
	}
	return &ledger.SystemEvent{To: session, Item: item}, err
}

func (s *Service) prepareFlowRun(ctx context.Context, in api.RunFlow, p privateJob) (d *draft, err error) {
	if info, err := os.Stat(in.File); err == nil && !info.Mode().IsRegular() {
		return nil, invalid("the flow file %s is not a regular file, which each run could read", in.File)
	}
	if in.Source, err = flowfile.Read(in.File); err != nil {
		return nil, invalid("%v", err)
	}
	file, err := parseFlow(in)
	if err != nil {
		return nil, err
	}
	return s.prepareFlow(ctx, in, file, nil, p.Secrets)
}

func (s *Service) prepareWork(ctx context.Context, job task.JobID, p privateJob, in api.Submit) (*draft, error) {
	payload := p.Spec.Payload
	in.Request = task.Request{
		Command: task.OSStrings(payload.Argv), Agent: payload.Agent, Approve: payload.Approve, Prompt: payload.Message,
		Dir: task.OSString(payload.Dir), TimeoutMs: payload.Timeout().Milliseconds(), PassEnv: ownVariables(payload),
		Model: payload.Model, Effort: payload.Effort, ReadOnly: payload.ReadOnly,
	}
	if line := describe.ShellLine(payload.Argv); line != describe.Command(payload.Argv) {
		in.Command = []task.OSString{task.OSString(line + "\n")} // This finds the shell whatever PATH is.
	}
	if payload.Kind != task.PayloadCommand && in.TimeoutMs == 0 {
		in.TimeoutMs = config.MaxDuration.Milliseconds() // Zero would get an agent's default.
	}
	if payload.Kind != task.PayloadAgentTurn {
		return s.prepare(ctx, in, p.Secrets)
	}
	in.AgentID = cmp.Or(p.Spec.AgentID, config.MainAgent)
	d, err := s.prepare(ctx, in, p.Secrets)
	if err != nil {
		return nil, err
	}
	d.asSubagent(d.Task.AgentID, strings.ToLower(fmt.Sprintf("agent:%s:cron:%s:run:%s", d.Task.AgentID, job, d.Task.ID)))
	if name, named := strings.CutPrefix(p.Spec.SessionTarget, task.TargetNamed); named {
		session, err := s.conversation(name, d.Task.AgentID)
		if err != nil {
			return nil, err
		}
		if stored, found, err := s.Ledger.FindSession(ctx, session.Key); err != nil || found && stored.Kind != session.Kind {
			return nil, cmp.Or(err, invalid("the session %s belongs to a task; name another", session.Key))
		}
		// As with errand agent, the session is the task's own, and outlasts it.
		d.Session, d.Task.ChildSessionKey, d.Task.RequesterSessionKey = &session, session.Key, session.Key
	}
	return d, nil
}

// addressRun fixes where a run reports. One that delivers nothing still has [notify]
// for its job's alerts and for approvals.
func (s *Service) addressRun(ctx context.Context, d *draft, spec task.JobSpec) error {
	delivery := spec.Delivery
	switch {
	case delivery.Mode == task.DeliverWebhook:
		return cmp.Or(checkSizes(sized{"the webhook URL", len(delivery.To), maxURL}), d.sendToWebhook(delivery.To))
	case delivery.Mode == task.DeliverAnnounce && delivery.Channel != task.ChannelLast:
		d.sendTo(&delivery.Origin)
		return nil
	case delivery.Mode == task.DeliverAnnounce:
		last, err := s.lastRoute(ctx, spec)
		if last != nil {
			d.sendTo(&last.Origin)
		}
		if err != nil || d.Destination != "" || spec.SessionKey != "" {
			return err
		}
	}
	if route := s.DefaultRoute(); route != nil {
		d.sendTo(&route.Origin)
	}
	return nil
}
