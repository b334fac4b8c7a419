package cron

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
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// This file checks a job's spec, and fills in its defaults.

// maxSpec bounds all of a job's spec, as JSON.
const maxSpec = 256 << 10

// completeSpec fills in a job's defaults, and refuses one that could not run as things stand.
func (c *Jobs) completeSpec(ctx context.Context, id task.JobID, p *unmasked) (err error) {
	spec := &p.Spec
	if err := cmp.Or(checkSizes(*spec), normalizeSpec(id, spec)); err != nil {
		return err
	}
	if spec.SessionKey != "" || spec.AgentID != "" {
		chat, err := c.Admission.ChatSession(spec.SessionKey, spec.AgentID)
		if err != nil {
			return err
		}
		spec.AgentID = chat.AgentID
		if spec.SessionKey != "" {
			spec.SessionKey = chat.Key
		}
	}
	if spec.Delivery.Mode == task.DeliverAnnounce {
		if spec.Delivery.Origin, err = c.resolveChat(ctx, *spec, spec.Delivery.Origin); err != nil {
			return err
		}
	}
	if spec.FailureAlert.Origin, err = c.resolveChat(ctx, *spec, spec.FailureAlert.Origin); err != nil {
		return err
	}
	if spec.FailureAlert.Channel == task.ChannelLast {
		spec.FailureAlert.Channel = ""
	}
	dir := spec.Payload.Dir
	if dir != "" {
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return input.Invalid("the job's directory %s does not exist; make it, or give another with --cwd", dir)
		}
	}
	trial := newRun(0) // It is never stored.
	if err := c.draft(ctx, id, *p, trial); err != nil {
		return err
	}
	spec.Queue = trial.draft.Task.Queue // In the queue's own spelling.
	return c.Admission.CheckModelOffered(ctx, trial.draft)
}

func checkSizes(spec task.JobSpec) error {
	whole, err := json.Marshal(spec)
	if err != nil {
		return input.Invalid("the job holds a value that is not valid: %v", err)
	}
	return cmp.Or(
		input.CheckSize("the job", len(whole), maxSpec),
		input.CheckSize("the name", len(spec.Name), input.MaxName),
		input.CheckSize("the display name", len(spec.DisplayName), input.MaxName),
		input.CheckSize("the description", len(spec.Description), input.MaxText),
		input.CheckSize("the declaration key", len(spec.DeclarationKey), input.MaxName),
		input.CheckSize("the system event", len(spec.Payload.Text), input.MaxResult))
}

// defaultName names a job after what it does.
func defaultName(p task.Payload) string {
	_, what, _ := strings.Cut(describe.Payload(p), ": ")
	if p.Kind == task.PayloadFlow {
		what = filepath.Base(what)
	} else if len(p.Argv) == 3 && p.Argv[1] == "-c" {
		what = p.Argv[2] // The shell says nothing of the work.
	}
	return plain.Cut(plain.Fit(what, 40), input.MaxName)
}

// normalizeSpec is the part of completeSpec that does not depend on the config.
func normalizeSpec(id task.JobID, spec *task.JobSpec) error {
	if err := cmp.Or(normalizeSchedule(id, &spec.Schedule), checkPayload(spec.Payload), normalizeTarget(spec),
		normalizeDelivery(spec)); err != nil {
		return err
	}
	if err := normalizeModelChoice(&spec.Payload); err != nil {
		return err
	}
	if spec.Schedule.Kind == task.ScheduleWebhook {
		if err := normalizeWebhookJob(spec); err != nil {
			return err
		}
	}
	if spec.Schedule.Kind.IsTrigger() {
		spec.Missed = task.MissedOnce // It has no times to miss, and its run after a boot is always late.
	}
	var missedErr, overlapErr, wakeErr, onErr error
	if spec.On != "" {
		if spec.On, onErr = config.Label(spec.On); onErr != nil {
			return input.Invalid("%v", onErr)
		}
	}
	spec.Missed, missedErr = input.Choose("the policy for missed runs", cmp.Or(spec.Missed, task.MissedOnce),
		task.MissedPolicies()...)
	spec.Overlap, overlapErr = input.Choose("the policy for overlaps", cmp.Or(spec.Overlap, task.OverlapSkip),
		task.OverlapPolicies()...)
	spec.WakeMode, wakeErr = input.Choose("the wake mode", cmp.Or(spec.WakeMode, task.WakeNow), task.WakeNow,
		task.WakeAtHeartbeat)
	spec.PauseAfter = cmp.Or(spec.PauseAfter, defaultPauseAfter(spec.Payload.Kind))
	spec.Name = plain.Line(spec.Name)
	oneShot := spec.Schedule.Kind == task.ScheduleAt
	switch {
	case spec.PauseAfter < 0 || spec.FailureAlert.After < 0:
		return input.Invalid("a number of failures must be positive")
	case spec.Payload.Kind.RunsNothing() && (spec.Queue != "" || spec.Priority != 0):
		return input.Invalid("a system event or a digest runs nothing, so it takes no queue and no priority")
	case spec.Schedule.Kind == task.ScheduleWebhook && spec.Overlap == task.OverlapSkip:
		return input.Invalid("a webhook's deliveries are never skipped; its overlap is queue or allow")
	case oneShot:
		spec.DeleteAfterRun = cmp.Or(spec.DeleteAfterRun, new(true))
	case spec.DeleteAfterRun != nil && *spec.DeleteAfterRun:
		return input.Invalid("only a job with --at is deleted after its run")
	default:
		spec.DeleteAfterRun = nil
	}
	return cmp.Or(missedErr, overlapErr, wakeErr)
}

func normalizeSchedule(id task.JobID, s *task.Schedule) error {
	if _, err := schedule.Of(id, *s); err != nil {
		return input.Invalid("%v", err)
	}
	own := task.Schedule{Kind: s.Kind}
	switch s.Kind {
	case task.ScheduleAt:
		at, _ := time.Parse(time.RFC3339, s.At)
		s.At = at.UTC().Format("2006-01-02T15:04:05.000Z")
		own.At, own.TZ = s.At, s.TZ
	case task.ScheduleEvery:
		own.EveryMs, own.Anchor = s.EveryMs, s.Anchor
	case task.ScheduleCron:
		s.Expr = plain.Line(s.Expr)
		own.Expr, own.TZ, own.StaggerMs = s.Expr, s.TZ, s.StaggerMs
	}
	zone, err := schedule.Zone(s.TZ)
	if err != nil {
		return input.Invalid("%v", err)
	}
	if own != *s {
		return input.Invalid("the schedule has a setting of another kind than %s; a zone is for --cron and --at, "+
			"and a stagger for --cron", s.Kind)
	}
	if s.TZ != "" {
		s.TZ = zone.String()
	}
	return nil
}

// completeSchedule fixes for good what a schedule that replaces was leaves open: when its period starts,
// and its zone. It refuses a new expression that would be misread.
func completeSchedule(s *task.Schedule, was task.Schedule, now task.Time) error {
	if s.Kind == task.ScheduleEvery && s.Anchor == 0 {
		s.Anchor = now
		if was.Kind == s.Kind && was.EveryMs == s.EveryMs {
			s.Anchor = was.Anchor
		}
	}
	if *s == was {
		return nil
	}
	err := schedule.CheckNew(s.Expr)
	if err == nil && s.Kind == task.ScheduleCron && (s.TZ == "" || s.TZ == "Local") {
		s.TZ, err = schedule.LocalZone()
	}
	if err != nil {
		return input.Invalid("%v", err)
	}
	return nil
}

func checkPayload(p task.Payload) error {
	kinds := []task.PayloadKind{
		task.PayloadSystemEvent, task.PayloadAgentTurn, task.PayloadCommand, task.PayloadACP, task.PayloadFlow,
		task.PayloadDigest,
	}
	event := p.Kind == task.PayloadSystemEvent
	switch {
	case p.Kind == "":
		return input.Invalid("the job has nothing to do; give --command, --message, --system-event or --flow")
	case !slices.Contains(kinds, p.Kind):
		return input.Invalid("errand has no payload of the kind %.40q; it has %s", p.Kind, describe.Choices(kinds))
	case event && strings.TrimSpace(p.Text) == "":
		return input.Invalid("the system event is empty; say what the agent should hear")
	case p.Kind == task.PayloadCommand && strings.TrimSpace(describe.ShellLine(p.Argv)) == "":
		return input.Invalid("the command is empty")
	case p.Kind.PromptsAgent() && strings.TrimSpace(p.Message) == "":
		return input.Invalid("the prompt is empty; say with --message what the agent should do")
	case p.Kind == task.PayloadACP && p.Agent == "":
		return input.Invalid("the job names no coding agent; give one with --acp")
	case p.Kind != task.PayloadACP && (p.Agent != "" || p.Approve != ""):
		return input.Invalid("an approval policy is for a coding agent; name one with --acp")
	case p.Kind == task.PayloadFlow && !filepath.IsAbs(p.File):
		return input.Invalid("the flow file %.200q must be an absolute path", p.File)
	case p.Kind != task.PayloadFlow && len(p.Params) > 0:
		return input.Invalid("parameters are for a job with --flow; give other work its variables with --env")
	case !event && p.Text != "",
		p.Kind != task.PayloadCommand && (p.Argv != nil || p.Input != ""),
		p.Kind != task.PayloadFlow && p.File != "",
		!p.Kind.PromptsAgent() && p.Message != "":
		return input.Invalid("a job has one payload; this one has parts of another besides %s", p.Kind)
	case p.Kind.RunsNothing() && (p.Dir != "" || p.Env != nil || p.TimeoutSeconds != nil):
		return input.Invalid("a system event or a digest runs nothing, so it takes no directory, variables or timeout")
	case p.Kind.RunsNothing() && (p.Check != "" || p.Retries != 0):
		return input.Invalid("a system event or a digest runs nothing, so it takes no check and no retries")
	case p.Kind == task.PayloadFlow && (p.Check != "" || p.Retries != 0):
		return input.Invalid("a flow has no check or retries of its own; give them to its steps in the file")
	case p.Umask != nil && *p.Umask&^0o077 != 0:
		return input.Invalid("the umask %#o must leave the owner's bits clear, as 022 and 077 do", *p.Umask)
	case p.Kind == task.PayloadFlow && p.TimeoutSeconds != nil:
		return input.Invalid("a flow has no timeout of its own; give its steps one in the file")
	case p.TimeoutSeconds != nil && (*p.TimeoutSeconds < 0 || *p.TimeoutSeconds > config.MaxDuration.Seconds()):
		return input.Invalid("the timeout must be from 0, for none, to 100 years")
	}
	for name := range p.Env {
		if name == "" || strings.Contains(name, "=") {
			return input.Invalid("a variable needs a name without = in it")
		}
	}
	return nil
}

// normalizeModelChoice applies a request's rules for the model, the effort, read-only work and the sandbox.
func normalizeModelChoice(p *task.Payload) error {
	if !p.Kind.PromptsAgent() && (p.Model != "" || p.Effort != "") {
		return input.Invalid("a model and an effort are for a job that gives an agent a --message; leave them out")
	}
	request := task.Request{
		Prompt: p.Message, Agent: p.Agent, Approve: p.Approve, ReadOnly: p.ReadOnly, Model: p.Model, Effort: p.Effort,
	}
	if p.WantsWorktree() && (p.Kind == task.PayloadFlow || p.Kind.RunsNothing()) {
		return input.Invalid("a worktree is for a job that runs a command or an agent; a flow asks for one in its file")
	}
	if p.Kind.RunsNothing() && describe.Sandbox(p.Confinement) != "" {
		return input.Invalid("a system event or a digest runs nothing, so it takes no sandbox")
	}
	err := cmp.Or(admission.CheckModelChoice(&request), admission.CheckConfinement(p.Confinement),
		admission.CheckWorktree(p.WorktreeOptions))
	p.Model, p.Effort = request.Model, request.Effort
	return err
}

func normalizeTarget(spec *task.JobSpec) error {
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
		return input.Invalid("the session must be main, isolated, current or session:NAME, not %.80q", target)
	case usual == task.TargetMain:
		return input.Invalid("a system event goes to the main session, or to the one that --session-key names; " +
			"use --message for a turn elsewhere")
	case target == task.TargetMain:
		return input.Invalid("the main session takes only a --system-event; leave --session out")
	case named && spec.Payload.Kind != task.PayloadAgentTurn:
		return input.Invalid("only a built-in agent's --message keeps a named session")
	}
	return nil
}

func normalizeDelivery(spec *task.JobSpec) (err error) {
	d, usual := &spec.Delivery, task.DeliverAnnounce
	if spec.Payload.Kind == task.PayloadSystemEvent && d.Channel == "" && d.To == "" {
		usual = task.DeliverNone
	}
	if d.Mode, err = input.Choose("the delivery mode", cmp.Or(d.Mode, usual), task.DeliverAnnounce, task.DeliverWebhook,
		task.DeliverNone); err != nil {
		return err
	}
	d.Channel = strings.ToLower(strings.TrimSpace(d.Channel))
	if d.Mode != task.DeliverWebhook {
		d.Channel = cmp.Or(d.Channel, task.ChannelLast)
	}
	switch {
	case d.Mode != task.DeliverNone && spec.Payload.Kind == task.PayloadSystemEvent:
		return input.Invalid("a system event has no result to send: the agent answers in its own session; " +
			"leave the destination out, or use --message")
	case d.Mode == task.DeliverWebhook &&
		(d.Channel != "" && d.Channel != task.ChannelLast || d.AccountID != "" || d.ThreadID != nil):
		return input.Invalid("a job has one destination; give a webhook or a channel, not both")
	case d.Mode == task.DeliverWebhook && d.To == "":
		return input.Invalid("the webhook has no URL")
	}
	return nil
}
