package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/task"
)

// apply changes a job as the flags say.
func (f *jobFlags) apply(cmd *cobra.Command, in *api.PutJob, now time.Time) error {
	for _, rivals := range [][]string{
		{"stagger", "exact"}, {"keep-after-run", "delete-after-run"}, {"timeout", "timeout-seconds"},
		{"enable", "disable"},
		{"announce", "webhook", "no-deliver"}, {"channel", "webhook", "no-deliver"}, {"to", "webhook", "no-deliver"},
		{"thread-id", "webhook", "no-deliver"}, {"account", "webhook", "no-deliver"},
		{"failure-alert", "no-failure-alert"}, {"best-effort-deliver", "no-best-effort-deliver"},
	} {
		given := slices.DeleteFunc(rivals, func(name string) bool { return !cmd.Flags().Changed(name) })
		if len(given) > 1 {
			return usage(cmd, "give --%s or --%s, not both", given[0], given[1])
		}
	}
	spec := &in.JobSpec
	for name, undo := range clearable(spec) {
		given, _ := cmd.Flags().GetBool("clear-" + name)
		if given {
			undo()
		}
	}
	if err := f.applySchedule(cmd, spec, now); err != nil {
		return err
	}
	if err := f.applyPayload(cmd, spec); err != nil {
		return err
	}
	f.applyDelivery(spec)
	for field, value := range map[*string]string{
		&spec.Name: f.spec.Name, &spec.DisplayName: f.spec.DisplayName, &spec.Description: f.spec.Description,
		&spec.AgentID:        f.spec.AgentID,
		&spec.DeclarationKey: f.spec.DeclarationKey, &spec.SessionKey: f.spec.SessionKey,
		&spec.SessionTarget: f.spec.SessionTarget,
	} {
		*field = cmp.Or(value, *field)
	}
	spec.On = cmp.Or(f.spec.On, spec.On)
	spec.Missed = cmp.Or(f.spec.Missed, spec.Missed)
	spec.Overlap = cmp.Or(f.spec.Overlap, spec.Overlap)
	spec.WakeMode = cmp.Or(f.spec.WakeMode, spec.WakeMode)
	spec.PauseAfter = f.pauseAfter.or(spec.PauseAfter)
	if f.enable || f.disable {
		in.Enabled = &f.enable
	}
	return nil
}

func countTrue(values ...bool) int {
	return len(slices.DeleteFunc(values, func(v bool) bool { return !v }))
}

func (f *jobFlags) applySchedule(cmd *cobra.Command, spec *task.JobSpec, now time.Time) error {
	s, was := &spec.Schedule, spec.Schedule
	zone, err := f.zone(was)
	if err != nil {
		return fmt.Errorf("%w; correct it, or give --tz", err)
	}
	switch {
	case countTrue(f.at != "", f.every != 0, f.expr != "") > 1:
		return usage(cmd, "give one of --at, --every and --cron")
	case f.at != "":
		at, err := schedule.ParseAt(f.at, zone, now)
		if err != nil {
			return err
		}
		*s = schedule.At(at, zone)
	case f.every != 0:
		*s = task.Schedule{Kind: task.ScheduleEvery, EveryMs: time.Duration(f.every).Milliseconds()}
	case f.expr != "" && was.Kind == task.ScheduleCron:
		s.Expr = f.expr
	case f.expr != "":
		*s = task.Schedule{Kind: task.ScheduleCron, Expr: f.expr}
	case was.Kind == "":
		return usage(cmd, "the job needs a schedule: --at, --every or --cron")
	case was.Kind == task.ScheduleAt && f.tz != "":
		return usage(cmd, "--tz would not move the job's time; give --at again with it")
	}
	switch {
	case f.tz != "" && s.Kind == task.ScheduleEvery:
		return usage(cmd, "--every counts real time, so it takes no --tz; use --cron for a time of day")
	case (f.stagger != 0 || f.exact) && s.Kind != task.ScheduleCron:
		return usage(cmd, "--stagger and --exact are for --cron")
	case f.stagger != 0 || f.exact:
		s.StaggerMs = time.Duration(f.stagger).Milliseconds()
	}
	if s.Kind != task.ScheduleEvery {
		s.TZ = zone
	}
	if s.Kind != was.Kind {
		spec.DeleteAfterRun = nil
	}
	if f.keepAfter || f.deleteAfter {
		spec.DeleteAfterRun = &f.deleteAfter
	}
	_, err = schedule.Of("", *s) // Checked here, so that a mistake starts no gateway.
	return err
}

// zone returns the zone of a time that was typed: that of --tz, or else the job's, or else the caller's.
func (f *jobFlags) zone(was task.Schedule) (string, error) {
	zone := cmp.Or(strings.TrimSpace(f.tz), was.TZ)
	// An edit of the expression leaves a job that has no zone in the gateway's.
	if zone == "" && (f.at != "" || f.expr != "" && was.Kind != task.ScheduleCron) || strings.EqualFold(zone, "local") {
		return schedule.LocalZone()
	}
	return zone, nil
}

func (f *jobFlags) applyPayload(cmd *cobra.Command, spec *task.JobSpec) (err error) {
	was := spec.Payload
	p := task.Payload{
		Dir:            was.Dir,
		Path:           was.Path,
		Env:            was.Env,
		TZ:             was.TZ,
		Umask:          was.Umask,
		TimeoutSeconds: was.TimeoutSeconds,
	}
	switch {
	case countTrue(f.event != "", f.message != "" || f.acp != "", f.command != "", f.argv != "", f.flow != "") > 1:
		return usage(cmd, "give one of --command, --command-argv, --message, --system-event and --flow")
	case f.event != "":
		p = task.Payload{Kind: task.PayloadSystemEvent, Text: f.event}
	case f.command != "":
		p.Kind, p.Argv = task.PayloadCommand, []string{"sh", "-c", f.command}
	case f.argv != "":
		p.Kind = task.PayloadCommand
		if json.Unmarshal([]byte(f.argv), &p.Argv) != nil {
			return usage(cmd, `--command-argv must be a JSON list of strings, such as '["make", "test"]'`)
		}
	case f.flow != "":
		p.Kind, p.TimeoutSeconds = task.PayloadFlow, nil
		if p.File, err = checkedFlow(f.flow); err != nil {
			return err
		}
	case f.acp != "" || f.message != "" && was.Kind == task.PayloadACP:
		p.Kind = task.PayloadACP
		p.Agent = cmp.Or(f.acp, was.Agent)
		p.Approve = was.Approve
		p.Message = cmp.Or(f.message, was.Message)
	case f.message != "":
		p.Kind, p.Message = task.PayloadAgentTurn, f.message
	case was.Kind == "":
		return usage(cmd, "the job needs something to do: --command, --message, --system-event or --flow")
	default:
		p = was
	}
	if p.Kind != was.Kind {
		spec.SessionTarget = ""
		if p.Kind == task.PayloadSystemEvent || was.Kind == task.PayloadSystemEvent {
			spec.Delivery = task.JobDelivery{}
		}
	}
	first := p.Kind != task.PayloadSystemEvent && (was.Kind == "" || was.Kind == task.PayloadSystemEvent)
	if first {
		p.TZ, p.Umask = os.Getenv("TZ"), new(callerUmask())
	}
	if first && remoteURL() == "" {
		p.Path = os.Getenv("PATH")
	}
	if f.dir != "" || first && remoteURL() == "" {
		dir, err := workDir(f.dir)
		p.Dir = string(dir)
		if err != nil {
			return err
		}
	}
	for _, entry := range f.env {
		name, value, ok := strings.Cut(entry, "=")
		if !ok {
			value, ok = os.LookupEnv(name)
		}
		if !ok || name == "" {
			return usage(cmd, "--env must be NAME=VALUE, or the NAME of a variable that is set here")
		}
		if p.Env == nil {
			p.Env = map[string]string{}
		}
		p.Env[name] = value
	}
	if f.timeout != 0 || f.timeoutSeconds.n != nil {
		p.TimeoutSeconds = new(time.Duration(f.timeout).Seconds() + float64(f.timeoutSeconds.or(0)))
	}
	f.applyAgentSettings(cmd, &p, was)
	spec.Payload = p
	return nil
}

// applyAgentSettings sets the model, the effort and the permissions of a payload that replaces was.
func (f *jobFlags) applyAgentSettings(cmd *cobra.Command, p *task.Payload, was task.Payload) {
	// Each agent has its own names for models and efforts, so another agent does not inherit them.
	if p.Kind == was.Kind && strings.EqualFold(strings.TrimSpace(p.Agent), strings.TrimSpace(was.Agent)) {
		p.Model, p.Effort = was.Model, was.Effort
	}
	p.Model, p.Effort = cmp.Or(f.model, p.Model), cmp.Or(f.effort, p.Effort)
	p.Approve = cmp.Or(f.approve, p.Approve)
	p.ReadOnly = was.ReadOnly && p.Kind == task.PayloadACP
	if cmd.Flags().Changed("read-only") {
		p.ReadOnly = f.readOnly
	}
}

// checkedFlow returns the absolute path of a flow file.
func checkedFlow(path string) (string, error) {
	if remoteURL() == "" { // Otherwise the file is on the gateway's machine.
		if _, err := readFlow(path); err != nil {
			return "", err
		}
	}
	abs, err := workDir(path)
	return string(abs), err
}

func (f *jobFlags) applyDelivery(spec *task.JobSpec) {
	d, alert := &spec.Delivery, &spec.FailureAlert
	switch {
	case f.noDeliver:
		*d = task.JobDelivery{Mode: task.DeliverNone}
	case f.webhook != "":
		d.Mode, d.Origin = task.DeliverWebhook, task.Origin{To: strings.TrimSpace(f.webhook)}
	case f.announce || f.chat != (api.Chat{}):
		if d.Mode == task.DeliverWebhook {
			d.Origin = task.Origin{}
		}
		d.Mode, d.Origin = task.DeliverAnnounce, withChat(d.Origin, f.chat)
	}
	d.BestEffort = (d.BestEffort || f.bestEffort) && !f.noBestEffort
	alert.Disabled = (alert.Disabled || f.noAlert) && !f.alert
	alert.After, alert.Origin = f.alertAfter.or(alert.After), withChat(alert.Origin, f.alertChat)
}

// withChat changes the parts of a destination that are given, and drops those that
// made sense only beside the old ones.
func withChat(o task.Origin, c api.Chat) task.Origin {
	if c.Channel != "" && !strings.EqualFold(c.Channel, o.Channel) {
		o = task.Origin{Channel: c.Channel}
	}
	if c.To != "" && c.To != o.To {
		o.To, o.ThreadID = c.To, nil
	}
	o.AccountID = cmp.Or(c.Account, o.AccountID)
	return o.InThread(cmp.Or(c.ThreadID, o.Thread()))
}
