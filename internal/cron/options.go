package cron

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/task"
)

// This file applies the options that people and agents type to a job's spec. The command line, MCP
// and the agent's tool share it, and then send the whole spec to Add or Edit.

// UsageError reports options that are missing or do not go together. Its value names them as flags.
type UsageError string

// Error names the options as a tool's arguments, which have no dashes.
func (e UsageError) Error() string {
	return strings.NewReplacer("--system-event", "systemEvent", "--", "").Replace(string(e))
}

// ScheduleOptions say when a job is due. Those that are empty leave the schedule as it is.
type ScheduleOptions struct {
	At, Every, Cron, TZ string
	OnWebhook           bool
	// CallerZone returns the zone to use if neither TZ nor the job names one. "" is the gateway's.
	CallerZone func() (string, error)
}

// Apply changes the schedule of a new or a stored job.
func (o ScheduleOptions) Apply(spec *task.JobSpec, now time.Time) error {
	s := spec.Schedule
	zone, err := o.zone(s)
	switch {
	case err != nil:
		return fmt.Errorf("%w; correct it, or give --tz", err)
	case countSet(o.At, o.Every, o.Cron) > 1:
		return UsageError("a job has one schedule; give one of --at, --every and --cron")
	case o.OnWebhook && countSet(o.At, o.Every, o.Cron) > 0:
		return UsageError("a job with --on-webhook has no schedule; leave out --at, --every and --cron")
	case o.OnWebhook:
		s = task.Schedule{Kind: task.ScheduleWebhook}
	case isReboot(o.Cron):
		s = task.Schedule{Kind: task.ScheduleBoot}
	case o.At != "":
		at, err := schedule.ParseAt(o.At, zone, now)
		if err != nil {
			return err
		}
		s = schedule.At(at, zone)
	case o.Every != "":
		period, err := config.ParseDuration(o.Every)
		if err != nil {
			return fmt.Errorf("every: %w", err)
		}
		s = task.Schedule{Kind: task.ScheduleEvery, EveryMs: period.Milliseconds()}
	case o.Cron != "":
		s = task.Schedule{Kind: task.ScheduleCron, Expr: o.Cron, StaggerMs: s.StaggerMs}
	case s.Kind == "":
		return UsageError("the job needs a schedule: --at, --every or --cron")
	case s.Kind == task.ScheduleAt && o.TZ != "":
		return UsageError("--tz would not move the job's time; give --at again with it")
	}
	switch {
	case s.Kind == task.ScheduleAt, s.Kind == task.ScheduleCron:
		s.TZ = zone
	case o.TZ != "" && s.Kind.IsTrigger():
		return UsageError("no time of day starts the job, so it takes no --tz")
	case o.TZ != "":
		return UsageError("--every counts real time, so it takes no --tz; use --cron for a time of day")
	}
	setSchedule(spec, s)
	return nil
}

// zone returns the zone of a time that was typed: that of TZ, or else the job's, or else the caller's.
func (o ScheduleOptions) zone(was task.Schedule) (string, error) {
	zone := cmp.Or(strings.TrimSpace(o.TZ), was.TZ)
	// An edit of the expression leaves a job that has no zone in the gateway's.
	needsZone := o.At != "" || o.Cron != "" && was.Kind != task.ScheduleCron
	if zone == "" && needsZone || strings.EqualFold(zone, "local") {
		return o.CallerZone()
	}
	return zone, nil
}

// setSchedule replaces a job's schedule, and drops the setting that belonged to another kind.
func setSchedule(spec *task.JobSpec, s task.Schedule) {
	if s.Kind != spec.Schedule.Kind {
		spec.DeleteAfterRun = nil
	}
	if (s.Kind == task.ScheduleWebhook) != (spec.Schedule.Kind == task.ScheduleWebhook) {
		spec.Overlap = ""
	}
	spec.Schedule = s
}

// PayloadOptions say what a job does. Those that are empty leave the payload as it is.
type PayloadOptions struct {
	SystemEvent string
	// Command is a shell line, and Argv a program with its arguments.
	Command string
	Argv    []string
	// Message is for the coding agent ACP or, without one, for a built-in agent.
	Message, ACP string
	// Flow is the absolute path of a flow file.
	Flow string
	// Digest has each run sum up the time since the last.
	Digest bool
	// Params are added to the job's.
	Params        map[string]string
	Model, Effort string
}

// Apply changes the payload of a new or a stored job. New work keeps the directory, the variables
// and the time limit of the old.
func (o PayloadOptions) Apply(spec *task.JobSpec) error {
	was := spec.Payload
	p := task.Payload{
		Dir: was.Dir, Path: was.Path, Env: was.Env, TZ: was.TZ, Umask: was.Umask, TimeoutSeconds: was.TimeoutSeconds,
		WorktreeOptions: was.WorktreeOptions,
	}
	given := countSet(o.SystemEvent, o.Command, o.Message+o.ACP, o.Flow)
	if o.Argv != nil {
		given++
	}
	if o.Digest {
		given++
	}
	switch {
	case given > 1:
		return UsageError("a job does one thing; give one of --command, --message, --system-event, --flow and --digest")
	case given == 0 && was.Kind == "":
		return UsageError("the job needs something to do: --command, --message, --system-event, --flow or --digest")
	case given == 0:
		p = was
	case o.SystemEvent != "":
		p = task.Payload{Kind: task.PayloadSystemEvent, Text: o.SystemEvent}
	case o.Digest:
		p = task.Payload{Kind: task.PayloadDigest}
	case o.Command != "":
		p.Kind, p.Argv = task.PayloadCommand, []string{"sh", "-c", o.Command}
	case o.Argv != nil:
		p.Kind, p.Argv = task.PayloadCommand, o.Argv
	case o.Flow != "":
		p.Kind, p.File, p.TimeoutSeconds = task.PayloadFlow, o.Flow, nil
		p.WorktreeOptions = task.WorktreeOptions{}
		p.Params = was.Params
	case o.ACP != "" || was.Kind == task.PayloadACP:
		p.Kind, p.Agent, p.Message = task.PayloadACP, cmp.Or(o.ACP, was.Agent), cmp.Or(o.Message, was.Message)
		p.Approve, p.ReadOnly = was.Approve, was.ReadOnly
	default:
		p.Kind, p.Message = task.PayloadAgentTurn, o.Message
	}

	if len(o.Params) > 0 {
		params := map[string]string{}
		maps.Copy(params, p.Params)
		maps.Copy(params, o.Params)
		p.Params = params
	}

	// Each agent has its own names for models and efforts, so another agent does not inherit them.
	if p.Kind == was.Kind && strings.EqualFold(strings.TrimSpace(p.Agent), strings.TrimSpace(was.Agent)) {
		p.Model, p.Effort = was.Model, was.Effort
	}
	p.Model, p.Effort = cmp.Or(o.Model, p.Model), cmp.Or(o.Effort, p.Effort)
	if !p.Kind.RunsNothing() {
		p.Confinement = was.Confinement
	}
	if !p.Kind.RunsNothing() && p.Kind != task.PayloadFlow {
		p.Check, p.Retries = was.Check, was.Retries
	}
	if p.Kind != was.Kind {
		spec.SessionTarget = ""
	}
	if (p.Kind == task.PayloadSystemEvent) != (was.Kind == task.PayloadSystemEvent) {
		spec.Delivery = task.JobDelivery{} // An event has no result to send, and other work has.
	}
	spec.Payload = p
	return nil
}

func countSet(values ...string) (n int) {
	for _, v := range values {
		if v != "" {
			n++
		}
	}
	return n
}
