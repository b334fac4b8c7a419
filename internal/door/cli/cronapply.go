package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/task"
)

// apply changes a job as the flags say.
func (f *jobFlags) apply(cmd *cobra.Command, in *api.PutJob, now time.Time) error {
	for _, rivals := range [][]string{
		{"stagger", "exact"}, {"keep-after-run", "delete-after-run"}, {"timeout", "timeout-seconds"},
		{"enable", "disable"}, {"command-argv", "command"},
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
	spec.Queue = cmp.Or(f.spec.Queue, spec.Queue)
	spec.Priority = *cmp.Or(f.priority, &spec.Priority)
	spec.WakeMode = cmp.Or(f.spec.WakeMode, spec.WakeMode)
	spec.PauseAfter = f.pauseAfter.or(spec.PauseAfter)
	in.RotateSecret = f.rotateSecret
	if f.enable || f.disable {
		in.Enabled = &f.enable
	}
	return nil
}

// asUsage makes an error about a job's options one of the command line's usage.
func asUsage(cmd *cobra.Command, err error) error {
	if text, ok := errors.AsType[cron.UsageError](err); ok {
		return usage(cmd, "%s", string(text))
	}
	return err
}

func (f *jobFlags) applySchedule(cmd *cobra.Command, spec *task.JobSpec, now time.Time) error {
	options := cron.ScheduleOptions{At: f.at, Cron: f.expr, TZ: f.tz, OnWebhook: f.onWebhook}
	options.CallerZone = schedule.LocalZone
	if f.every != 0 {
		options.Every = time.Duration(f.every).String()
	}
	if err := options.Apply(spec, now); err != nil {
		return asUsage(cmd, err)
	}
	if f.stagger != 0 || f.exact {
		if spec.Schedule.Kind != task.ScheduleCron {
			return usage(cmd, "--stagger and --exact are for --cron")
		}
		spec.Schedule.StaggerMs = time.Duration(f.stagger).Milliseconds()
	}
	if f.keepAfter || f.deleteAfter {
		spec.DeleteAfterRun = &f.deleteAfter
	}
	_, err := schedule.Of("", spec.Schedule) // Checked here, so that a mistake starts no gateway.
	return err
}

func (f *jobFlags) applyPayload(cmd *cobra.Command, spec *task.JobSpec) (err error) {
	options := cron.PayloadOptions{
		SystemEvent: f.event, Command: f.command, Message: f.message, ACP: f.acp, Model: f.model, Effort: f.effort,
		Params: f.params,
		Digest: f.digest,
	}
	if f.argv != "" && (json.Unmarshal([]byte(f.argv), &options.Argv) != nil || options.Argv == nil) {
		return usage(cmd, `--command-argv must be a JSON list of strings, such as '["make", "test"]'`)
	}
	if f.flow != "" {
		if options.Flow, err = f.checkedFlow(&spec.Payload); err != nil {
			return err
		}
	}
	was := spec.Payload.Kind
	if err := options.Apply(spec); err != nil {
		return asUsage(cmd, err)
	}
	p := &spec.Payload
	p.Approve = cmp.Or(f.approve, p.Approve)
	p.Worktree = cmp.Or(f.worktree.Worktree, p.Worktree)
	p.Base, p.Setup = cmp.Or(f.worktree.Base, p.Base), cmp.Or(f.worktree.Setup, p.Setup)
	p.Check, p.Retries = cmp.Or(f.check, p.Check), f.retries.or(p.Retries)
	if cmd.Flags().Changed("read-only") {
		p.ReadOnly = f.readOnly
	}
	p.Confinement = admission.InheritConfinement(f.sandbox, p.Confinement)
	if f.timeout != 0 || f.timeoutSeconds.n != nil {
		p.TimeoutSeconds = new(time.Duration(f.timeout).Seconds() + float64(f.timeoutSeconds.or(0)))
	}
	isFirstWork := !p.Kind.RunsNothing() && (was == "" || was.RunsNothing())
	return f.applyEnvironment(cmd, p, isFirstWork)
}

// applyEnvironment sets a payload's directory and variables. A job's first work takes this shell's.
func (f *jobFlags) applyEnvironment(cmd *cobra.Command, p *task.Payload, isFirstWork bool) error {
	if isFirstWork {
		p.TZ, p.Umask = os.Getenv("TZ"), new(callerUmask())
	}
	if isFirstWork && remoteURL() == "" {
		p.Path = os.Getenv("PATH")
	}
	if f.dir != "" || isFirstWork && remoteURL() == "" {
		dir, err := workDir(f.dir)
		if err != nil {
			return err
		}
		p.Dir = string(dir)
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
	return nil
}

// checkedFlow returns the absolute path of the flow file. Of the parameters that a stored job has, it
// leaves those that the file declares.
func (f *jobFlags) checkedFlow(stored *task.Payload) (string, error) {
	if remoteURL() == "" { // Otherwise the file is on the gateway's machine.
		_, file, err := readFlow(f.flow)
		if err != nil {
			return "", err
		}
		stored.Params = file.KeptParams(stored.Params, f.params)
		if _, err := file.AllParams(stored.Params); err != nil {
			return "", err
		}
	}
	abs, err := workDir(f.flow)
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
