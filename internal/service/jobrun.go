package service

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/flow/flowfile"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/task"
)

// FireJob gives the runs that are not skipped their work, and stores them as the job
// moves on to next.
func (s *Service) FireJob(ctx context.Context, j ledger.Job, runs []ledger.Run, next task.Time) (err error) {
	var drafts []*admission.Draft
	var stored []task.Task
	defer func() { s.tidyRuns(ctx, drafts, stored) }()
	if err := s.settleRuns(ctx, j.ID); err != nil {
		return err
	}
	lastMissed := -1
	for i, run := range runs {
		if run.Detail.Missed {
			lastMissed = i
		}
	}
	for i, run := range runs {
		if run.Skip != "" && i != lastMissed { // The alert of missed runs goes with the last.
			continue
		}
		d, err := s.completeRun(ctx, j, &runs[i])
		drafts = append(drafts, d)
		if err != nil {
			return err
		}
	}
	seam.At(seam.JobDue)
	stored, err = s.Ledger.Fire(ctx, j, runs, next)
	seam.At(seam.JobAdvanced)
	return err
}

// tidyRuns deletes the files of the runs that the ledger skipped or refused.
func (s *Service) tidyRuns(ctx context.Context, drafts []*admission.Draft, stored []task.Task) {
	active := map[task.ID]bool{}
	for _, t := range stored {
		active[t.ID] = t.Status.Active()
	}
	for _, d := range drafts {
		if d != nil && !active[d.Task.ID] {
			s.Admission.DiscardFiles(ctx, d)
		}
	}
}

// RunJob runs a job now. Its schedule does not move.
func (s *Service) RunJob(ctx context.Context, lookup string, in api.RunJob) (api.JobStarted, error) {
	if err := Authorize(ctx, ChangeJobs); err != nil {
		return api.JobStarted{}, err
	}
	mode, modeErr := Choose("the mode", cmp.Or(in.Mode, "force"), "force", "due", "if-enabled")
	id, idErr := input.IDOrNew("taskId", in.TaskID)
	j, err := s.findJob(ctx, lookup)
	err = cmp.Or(modeErr, idErr, err)
	switch {
	case err != nil:
		return api.JobStarted{}, err
	case j.State.ApprovalTaskID != "":
		return api.JobStarted{}, conflict("errand tasks show "+j.State.ApprovalTaskID.Short(),
			"an agent asked for the %s, and nobody has approved it yet", describe.Job(j.Job))
	case mode == "due":
		// What is due, the scheduler has started or is starting.
		return api.JobStarted{OK: true, Ran: new(false), Reason: "not-due"}, nil
	case mode == "if-enabled" && !j.Enabled:
		return api.JobStarted{OK: true, Ran: new(false), Reason: "disabled"}, nil
	}
	t, err := s.runNow(ctx, j, id)
	started := api.JobStarted{OK: true, Enqueued: t.RunStatus() != task.RunSkipped, RunID: t.RunID, TaskID: t.ID}
	if !started.Enqueued {
		started.Ran, started.Reason = new(false), t.SkipReason()
	}
	return answer(started, err)
}

func (s *Service) runNow(ctx context.Context, j ledger.Job, id task.ID) (t task.Task, err error) {
	defer s.Admission.Lock(id)()
	if earlier, found, err := s.Ledger.Existing(ctx, id, ""); found || err != nil {
		return earlier, err
	}
	if err := s.settleRuns(ctx, j.ID); err != nil {
		return t, err
	}
	var run ledger.Run
	run.Task.ID = id
	d, err := s.completeRun(ctx, j, &run)
	if err == nil {
		t, err = s.Ledger.RunNow(ctx, j, run)
	}
	s.tidyRuns(ctx, []*admission.Draft{d}, []task.Task{t})
	return t, err
}

// settleRuns records what has become of a job's active runs. Just after a start, a reboot or a
// sleep, the ledger still shows as going a run that is over, and the next would be skipped for it.
func (s *Service) settleRuns(ctx context.Context, job task.JobID) error {
	work, err := s.Ledger.UnfinishedRuns(ctx, job)
	if err != nil {
		return err
	}
	for _, run := range work {
		if run.Status != task.Running || run.RunDetail().Payload != task.PayloadFlow {
			continue
		}
		steps, err := s.Ledger.Children(ctx, run.ID)
		if err != nil {
			return err
		}
		work = append(work, steps...)
	}
	return s.Engine.Settle(ctx, work)
}

// completeRun gives a run its destination, its files and, unless it is skipped or has failed, its
// work. If the job cannot run as things stand, that is the run's failure. The error is for what may
// pass, such as a full disk.
func (s *Service) completeRun(ctx context.Context, j ledger.Job, run *ledger.Run) (*admission.Draft, error) {
	var d *admission.Draft
	p, err := s.privateOf(ctx, j.Job)
	p.Spec.Payload.TimeoutSeconds = j.Payload.TimeoutSeconds // Migrations change only the ledger's copy.
	if err == nil && run.Skip == "" && run.Failure == "" {
		if err = s.checkAgentMayRun(j); err == nil {
			d, run.Event, err = s.prepareRun(ctx, j.ID, p, run.Task.ID)
		}
	}
	switch {
	case api.HasCode(err, api.CodeInvalid):
		d, run.Failure = nil, plain.Text(append(s.Secrets(), p.Secrets...).Hide(err.Error()))
	case err != nil:
		return nil, err
	}
	if d == nil {
		if d, err = s.recordRun(ctx, api.Common{TaskID: run.Task.ID}, p); err != nil {
			return nil, err
		}
		// Without its secrets, a job can still be heard from in a chat.
		spec := p.Spec
		if spec.Delivery.Mode == "" && j.Delivery.Mode != task.DeliverWebhook {
			spec = j.JobSpec
		}
		_ = s.addressRun(ctx, d, spec) // That may be the failure.
	}
	run.Admission, run.Detail.BestEffort = d.Admission, j.Delivery.BestEffort
	run.Detail.HasAgentSteps = slices.ContainsFunc(d.Children, func(step *admission.Draft) bool {
		return step.Task.AgentID != ""
	})
	run.Detail.Deliver = j.Delivery.Mode != task.DeliverNone
	if run.Detail.Deliver {
		run.Detail.SessionKey = j.SessionKey
	}
	return d, s.Admission.SaveFiles(ctx, d)
}

// checkAgentMayRun applies the exec setting, as it is now, to a job that an agent added.
func (s *Service) checkAgentMayRun(j ledger.Job) error {
	agent, _ := s.Config().Agent(j.AgentID)
	if j.State.WakeDepth > 0 && j.Payload.Kind.StartsProcesses() && agent.Exec == config.ExecDeny {
		return invalid(`the agent that added the job may no longer start processes (exec = "deny" under [agents.%s])`,
			j.AgentID)
	}
	return nil
}

// prepareRun returns the draft of one run of a job and, for a system event, the event.
func (s *Service) prepareRun(
	ctx context.Context, job task.JobID, p privateJob, id task.ID,
) (d *admission.Draft, event *ledger.SystemEvent, err error) {
	id = cmp.Or(id, task.ID(uuid.NewString()))
	payload, common := p.Spec.Payload, api.Common{TaskID: id, On: p.Spec.On}
	env := s.Environ()
	if payload.Path != "" {
		env = proc.Setenv(env, "PATH", payload.Path)
	}
	if payload.TZ != "" {
		env = proc.Setenv(env, "TZ", payload.TZ)
	}
	for name, value := range payload.Env {
		env = append(proc.Setenv(env, name, ""), name+"="+value) // An empty value counts too.
	}
	switch payload.Kind {
	case task.PayloadSystemEvent:
		if d, err = s.recordRun(ctx, common, p); err == nil {
			event, err = s.prepareEvent(ctx, p.Spec, plain.Text(d.Hide(payload.Text)))
		}
	case task.PayloadFlow:
		d, err = s.prepareFlowRun(ctx, api.RunFlow{
			Common: common, File: payload.File, Dir: task.OSString(payload.Dir), Umask: payload.Umask,
			Env: task.OSStrings(env), PassEnv: ownVariables(payload),
		}, p)
	default:
		d, err = s.prepareWork(ctx, job, p, api.Submit{Common: common, Env: task.OSStrings(env)})
	}
	if err == nil {
		err = s.addressRun(ctx, d, p.Spec)
	}
	return d, event, err
}

func (s *Service) recordRun(ctx context.Context, c api.Common, p privateJob) (*admission.Draft, error) {
	return s.Admission.Record(ctx, admission.Spec{
		Submit:  api.Submit{Common: c},
		Runtime: task.Cron,
		Secrets: p.Secrets,
	})
}

// ownVariables names those that a job has wherever it runs.
func ownVariables(p task.Payload) []string {
	names := slices.Sorted(maps.Keys(p.Env))
	if p.Path != "" {
		names = append(names, "PATH")
	}
	if p.TZ != "" {
		names = append(names, "TZ")
	}
	return names
}

func (s *Service) prepareEvent(ctx context.Context, spec task.JobSpec, text string) (*ledger.SystemEvent, error) {
	ref, err := s.Admission.ChatSession(spec.SessionKey, spec.AgentID)
	if err != nil {
		return nil, err
	}
	stored, found, err := session.Find(ctx, s.Ledger.Reader, ref.Key)
	if found && stored.Kind != task.SessionChat {
		return nil, invalid("the session %s belongs to a task, and takes no system events; schedule a message instead",
			ref.Key)
	}
	if err != nil {
		return nil, err
	}
	item := session.Item{Role: task.RoleSystem, Text: text, Urgency: session.AtOnce}
	item.Route, err = s.eventRoute(ctx, spec, stored.LastRoute)
	// An agent whose heartbeat is off would never take the event.
	agent, _ := s.Config().Agent(ref.AgentID) // conversation has checked it.
	if spec.WakeMode == task.WakeAtHeartbeat && agent.HeartbeatEvery.Duration > 0 {
		item.Urgency = session.AtHeartbeat
	}
	return &ledger.SystemEvent{To: ref, Text: item.Text, Urgency: int(item.Urgency), Route: item.Route}, err
}

func (s *Service) prepareFlowRun(ctx context.Context, in api.RunFlow, p privateJob) (d *admission.Draft, err error) {
	if info, err := os.Stat(in.File); err == nil && !info.Mode().IsRegular() {
		return nil, invalid("the flow file %s is not a regular file, which each run could read", in.File)
	}
	if in.Source, err = flowfile.Read(in.File); err != nil {
		return nil, invalid("%v", err)
	}
	spec := admission.Spec{Secrets: p.Secrets}
	spec.Common, spec.Env = in.Common, in.Env
	spec.Request = task.Request{Dir: in.Dir, Umask: in.Umask, PassEnv: in.PassEnv}
	return s.flows().Draft(ctx, spec, in.File, in.Source)
}

func (s *Service) prepareWork(
	ctx context.Context, job task.JobID, p privateJob, in api.Submit,
) (*admission.Draft, error) {
	payload := p.Spec.Payload
	in.Request = task.Request{
		Command: task.OSStrings(payload.Argv), Agent: payload.Agent, Approve: payload.Approve, Prompt: payload.Message,
		Dir: task.OSString(payload.Dir), TimeoutMs: payload.Timeout().Milliseconds(), PassEnv: ownVariables(payload),
		Model: payload.Model, Effort: payload.Effort, ReadOnly: payload.ReadOnly, Umask: payload.Umask,
	}
	line := describe.ShellLine(payload.Argv)
	if line != describe.Command(payload.Argv) {
		in.Command = []task.OSString{task.OSString(line + "\n")} // This finds the shell whatever PATH is.
	}
	if payload.Kind != task.PayloadCommand && in.TimeoutMs == 0 {
		in.TimeoutMs = config.MaxDuration.Milliseconds() // Zero would get an agent's default.
	}
	if payload.Kind != task.PayloadAgentTurn {
		return s.Admission.Work(ctx, admission.Spec{Submit: in, Secrets: p.Secrets})
	}
	in.AgentID = cmp.Or(p.Spec.AgentID, config.MainAgent)
	ref := ledger.SessionRef{
		Key:  strings.ToLower(fmt.Sprintf("agent:%s:cron:%s:run:%s", in.AgentID, job, in.TaskID)),
		Kind: task.SessionTask,
	}
	name, named := strings.CutPrefix(p.Spec.SessionTarget, task.TargetNamed)
	if named {
		var err error
		if ref, err = s.Admission.ChatSession(name, in.AgentID); err != nil {
			return nil, err
		}
		if stored, found, err := session.Find(ctx, s.Ledger.Reader, ref.Key); err != nil ||
			found && stored.Kind != ref.Kind {
			return nil, cmp.Or(err, invalid("the session %s belongs to a task; name another", ref.Key))
		}
	}
	d, err := s.Admission.Work(ctx, admission.Spec{Submit: in, Secrets: p.Secrets, AgentSession: &ref})
	if err != nil {
		return nil, err
	}
	if named {
		d.Task.RequesterSessionKey = ref.Key
	}
	return d, nil
}
