package service

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// completeJob fills in a job's defaults, and refuses one that could not run as things stand.
func (s *Service) completeJob(ctx context.Context, id task.JobID, p *privateJob) (err error) {
	spec := &p.Spec
	if err := cmp.Or(checkJobSize(*spec), normalJob(id, spec)); err != nil {
		return err
	}
	if spec.SessionKey != "" || spec.AgentID != "" {
		session, err := s.Admission.ChatSession(spec.SessionKey, spec.AgentID)
		if err != nil {
			return err
		}
		spec.AgentID = session.AgentID
		if spec.SessionKey != "" {
			spec.SessionKey = session.Key
		}
	}
	if d := &spec.Delivery; d.Mode == task.DeliverAnnounce {
		if d.Origin, err = s.resolveFor(ctx, *spec, d.Origin); err != nil {
			return err
		}
	}
	if spec.FailureAlert.Origin, err = s.resolveFor(ctx, *spec, spec.FailureAlert.Origin); err != nil {
		return err
	}
	if spec.FailureAlert.Channel == task.ChannelLast {
		spec.FailureAlert.Channel = ""
	}
	dir := spec.Payload.Dir
	if dir != "" {
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return invalid("the job's directory %s does not exist; make it, or give another with --cwd", dir)
		}
	}
	d, _, err := s.prepareRun(ctx, id, *p, "")
	if err != nil {
		return err
	}
	return s.Admission.CheckModelOffered(ctx, d)
}

func checkJobSize(spec task.JobSpec) error {
	whole, err := json.Marshal(spec)
	if err != nil {
		return invalid("the job holds a value that is not valid: %v", err)
	}
	return checkSizes(sized{"the job", len(whole), maxJob}, sized{"the name", len(spec.Name), maxName},
		sized{"the display name", len(spec.DisplayName), maxName}, sized{
			"the description", len(spec.Description), maxText,
		},
		sized{"the declaration key", len(spec.DeclarationKey), maxName}, sized{
			"the system event", len(spec.Payload.Text), maxResult,
		})
}

// normalJob is the part of completeJob that does not depend on the config.
func normalJob(id task.JobID, spec *task.JobSpec) error {
	if err := cmp.Or(normalSchedule(id, &spec.Schedule), checkPayload(spec.Payload), normalTarget(spec),
		normalDelivery(spec)); err != nil {
		return err
	}
	if err := normalModelChoice(&spec.Payload); err != nil {
		return err
	}
	var missedErr, overlapErr, wakeErr, onErr error
	if spec.On != "" {
		if spec.On, onErr = config.Label(spec.On); onErr != nil {
			return invalid("%v", onErr)
		}
	}
	spec.Missed, missedErr = Choose("the policy for missed runs", cmp.Or(spec.Missed, task.MissedOnce),
		task.MissedPolicies()...)
	spec.Overlap, overlapErr = Choose("the policy for overlaps", cmp.Or(spec.Overlap, task.OverlapSkip),
		task.OverlapPolicies()...)
	spec.WakeMode, wakeErr = Choose("the wake mode", cmp.Or(spec.WakeMode, task.WakeNow), task.WakeNow,
		task.WakeAtHeartbeat)
	spec.PauseAfter = cmp.Or(spec.PauseAfter, schedule.DefaultPauseAfter(spec.Payload.Kind))
	spec.Name = plain.Line(spec.Name)
	oneShot := spec.Schedule.Kind == task.ScheduleAt
	switch {
	case spec.PauseAfter < 0 || spec.FailureAlert.After < 0:
		return invalid("a number of failures must be positive")
	case oneShot:
		spec.DeleteAfterRun = cmp.Or(spec.DeleteAfterRun, new(true))
	case spec.DeleteAfterRun != nil && *spec.DeleteAfterRun:
		return invalid("only a job with --at is deleted after its run")
	default:
		spec.DeleteAfterRun = nil
	}
	return cmp.Or(missedErr, overlapErr, wakeErr)
}

func normalSchedule(id task.JobID, s *task.Schedule) error {
	if _, err := schedule.Of(id, *s); err != nil {
		return invalid("%v", err)
	}
	own := task.Schedule{Kind: s.Kind}
	switch s.Kind {
	case task.ScheduleAt:
		at, _ := time.Parse(time.RFC3339, s.At)
		s.At = at.UTC().Format("2006-01-02T15:04:05.000Z")
		own.At, own.TZ = s.At, s.TZ
	case task.ScheduleEvery:
		own.EveryMs, own.Anchor = s.EveryMs, s.Anchor
	default:
		s.Expr = plain.Line(s.Expr)
		own.Expr, own.TZ, own.StaggerMs = s.Expr, s.TZ, s.StaggerMs
	}
	zone, err := schedule.Zone(s.TZ)
	if err != nil {
		return invalid("%v", err)
	}
	if own != *s {
		return invalid("the schedule has a setting of another kind than %s; a zone is for --cron and --at, "+
			"and a stagger for --cron", s.Kind)
	}
	if s.TZ != "" {
		s.TZ = zone.String()
	}
	return nil
}

// completeNewSchedule gives a schedule that names no zone the gateway's for good, and refuses one
// that would be misread.
func completeNewSchedule(s *task.Schedule) error {
	err := schedule.CheckNew(s.Expr)
	if err == nil && s.Kind == task.ScheduleCron && (s.TZ == "" || s.TZ == "Local") {
		s.TZ, err = schedule.LocalZone()
	}
	if err != nil {
		return invalid("%v", err)
	}
	return nil
}

func checkPayload(p task.Payload) error {
	kinds := []task.PayloadKind{
		task.PayloadSystemEvent, task.PayloadAgentTurn, task.PayloadCommand, task.PayloadACP, task.PayloadFlow,
	}
	event := p.Kind == task.PayloadSystemEvent
	switch {
	case p.Kind == "":
		return invalid("the job has nothing to do; give --command, --message, --system-event or --flow")
	case !slices.Contains(kinds, p.Kind):
		return invalid("errand has no payload of the kind %.40q; it has %s", p.Kind, describe.Choices(kinds))
	case event && strings.TrimSpace(p.Text) == "":
		return invalid("the system event is empty; say what the agent should hear")
	case p.Kind == task.PayloadCommand && strings.TrimSpace(describe.ShellLine(p.Argv)) == "":
		return invalid("the command is empty")
	case p.Kind.PromptsAgent() && strings.TrimSpace(p.Message) == "":
		return invalid("the prompt is empty; say with --message what the agent should do")
	case p.Kind == task.PayloadACP && p.Agent == "":
		return invalid("the job names no coding agent; give one with --acp")
	case p.Kind != task.PayloadACP && (p.Agent != "" || p.Approve != ""):
		return invalid("an approval policy is for a coding agent; name one with --acp")
	case p.Kind == task.PayloadFlow && !filepath.IsAbs(p.File):
		return invalid("the flow file %.200q must be an absolute path", p.File)
	case !event && p.Text != "", p.Kind != task.PayloadCommand && p.Argv != nil,
		p.Kind != task.PayloadFlow && p.File != "",
		!p.Kind.PromptsAgent() && p.Message != "":
		return invalid("a job has one payload; this one has parts of another besides %s", p.Kind)
	case event && (p.Dir != "" || p.Env != nil || p.TimeoutSeconds != nil):
		return invalid("a system event runs nothing, so it takes no directory, variables or timeout")
	case p.Umask != nil && *p.Umask&^0o077 != 0:
		return invalid("the umask %#o must leave the owner's bits clear, as 022 and 077 do", *p.Umask)
	case p.Kind == task.PayloadFlow && p.TimeoutSeconds != nil:
		return invalid("a flow has no timeout of its own; give its steps one in the file")
	case p.TimeoutSeconds != nil && (*p.TimeoutSeconds < 0 || *p.TimeoutSeconds > config.MaxDuration.Seconds()):
		return invalid("the timeout must be from 0, for none, to 100 years")
	}
	for name := range p.Env {
		if name == "" || strings.Contains(name, "=") {
			return invalid("a variable needs a name without = in it")
		}
	}
	return nil
}

// normalModelChoice applies a request's rules for the model, the effort and read-only work.
func normalModelChoice(p *task.Payload) error {
	if !p.Kind.PromptsAgent() && (p.Model != "" || p.Effort != "") {
		return invalid("a model and an effort are for a job that gives an agent a --message; leave them out")
	}
	request := task.Request{
		Prompt: p.Message, Agent: p.Agent, Approve: p.Approve, ReadOnly: p.ReadOnly, Model: p.Model, Effort: p.Effort,
	}
	err := admission.CheckModelChoice(&request)
	p.Model, p.Effort = request.Model, request.Effort
	return err
}

func normalTarget(spec *task.JobSpec) error {
	usual := task.TargetIsolated
	if spec.Payload.Kind == task.PayloadSystemEvent {
		usual = task.TargetMain
	}
	spec.SessionTarget = cmp.Or(strings.ToLower(strings.TrimSpace(spec.SessionTarget)), usual)
	name, named := strings.CutPrefix(spec.SessionTarget, task.TargetNamed)
	target := spec.SessionTarget
	switch {
	case target == usual:
	case named && name == "",
		!named && target != task.TargetMain && target != task.TargetIsolated && target != task.TargetCurrent:
		return invalid("the session must be main, isolated, current or session:NAME, not %.80q", target)
	case usual == task.TargetMain:
		return invalid("a system event goes to the main session, or to the one that --session-key names; " +
			"use --message for a turn elsewhere")
	case target == task.TargetMain:
		return invalid("the main session takes only a --system-event; leave --session out")
	case named && spec.Payload.Kind != task.PayloadAgentTurn:
		return invalid("only a built-in agent's --message keeps a named session")
	}
	return nil
}

func normalDelivery(spec *task.JobSpec) (err error) {
	d, usual := &spec.Delivery, task.DeliverAnnounce
	if spec.Payload.Kind == task.PayloadSystemEvent && d.Channel == "" && d.To == "" {
		usual = task.DeliverNone
	}
	if d.Mode, err = Choose("the delivery mode", cmp.Or(d.Mode, usual), task.DeliverAnnounce, task.DeliverWebhook,
		task.DeliverNone); err != nil {
		return err
	}
	d.Channel = strings.ToLower(strings.TrimSpace(d.Channel))
	if d.Mode != task.DeliverWebhook {
		d.Channel = cmp.Or(d.Channel, task.ChannelLast)
	}
	switch {
	case d.Mode != task.DeliverNone && spec.Payload.Kind == task.PayloadSystemEvent:
		return invalid("a system event has no result to send: the agent answers in its own session; " +
			"leave the destination out, or use --message")
	case d.Mode == task.DeliverWebhook &&
		(d.Channel != "" && d.Channel != task.ChannelLast || d.AccountID != "" || d.ThreadID != nil):
		return invalid("a job has one destination; give a webhook or a channel, not both")
	case d.Mode == task.DeliverWebhook && d.To == "":
		return invalid("the webhook has no URL")
	}
	return nil
}
