package cli

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/schedule"
	"github.com/errand-run/errand/task"
)

// jobFlags are the flags of cron add and cron edit. A flag that is not given leaves
// its part of the job as it is.
type jobFlags struct {
	// spec holds the flags that are fields of a job as they stand.
	spec task.JobSpec

	at, expr, tz   string
	every, stagger durationFlag
	exact          bool

	event, message, command, argv, acp, flow, dir string
	approve                                       task.ApprovalPolicy
	env                                           []string
	timeout                                       durationFlag
	timeoutSeconds, pauseAfter, alertAfter        countFlag

	chat, alertChat                          api.Chat
	webhook                                  string
	announce, noDeliver                      bool
	bestEffort, noBestEffort, alert, noAlert bool
	deleteAfter, keepAfter, enable, disable  bool
}

func (f *jobFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(textFlag(&f.spec.Name), "name", "a `NAME` for lists and commands")
	flags.Var(textFlag(&f.spec.DisplayName), "display-name", "a `NAME` for people, if that differs")
	flags.Var(textFlag(&f.spec.Description), "description", "a note, in `TEXT`, on what it is for")

	flags.Var(textFlag(&f.at), "at", "run once at this `TIME`: 2027-01-31T09:00 (UTC, unless it has an offset or --tz), or 20m")
	flags.Var(&f.every, "every", "run with this period, such as 10m or 1d")
	flags.Var(textFlag(&f.expr), "cron", "run by this `EXPR`: 5 fields, 6 with seconds first, or a name such as @daily")
	flags.Var(textFlag(&f.tz), "tz", "the IANA `ZONE` of --cron (default this machine's) or --at")
	flags.Var(&f.stagger, "stagger", "delay each time of --cron by a fixed part of this period")
	flags.BoolVar(&f.exact, "exact", false, "do not stagger, as is the default")
	flags.Var(choice(&f.spec.Missed, "POLICY", task.MissedPolicies()...), "missed", "after downtime or sleep: skip, once (the default) or all")
	flags.Var(choice(&f.spec.Overlap, "POLICY", task.OverlapPolicies()...), "overlap", "while the last run still goes: skip (the default), queue or allow")
	flags.BoolVar(&f.keepAfter, "keep-after-run", false, "keep an --at job after it has succeeded")
	flags.BoolVar(&f.deleteAfter, "delete-after-run", false, "remove it then, as is the default")

	flags.Var(textFlag(&f.command), "command", "run this `SHELL_LINE`")
	flags.Var(textFlag(&f.argv), "command-argv", "run this `JSON` list of a program and its arguments")
	flags.Var(textFlag(&f.message), "message", "give an agent this `PROMPT`")
	flags.Var(textFlag(&f.acp), "acp", "give the --message to this coding `AGENT`")
	flags.Var(choice(&f.approve, "POLICY", task.ApprovalPolicies()...), "approve", "answer its permission requests: ask (a person; the default), all or none")
	flags.Var(textFlag(&f.event), "system-event", "put this `TEXT` in the agent's main session")
	flags.Var(textFlag(&f.flow), "flow", "run this flow `FILE`, which each run reads afresh")
	flags.Var(textFlag(&f.dir), "cwd", "run in `DIR` (default the current directory)")
	flags.Var(textFlag(&f.dir), "command-cwd", "the same as --cwd `DIR`")
	flags.StringArrayVar(&f.env, "command-env", nil, "set `NAME=value` for each run; repeat it for more")
	flags.Var(&f.timeout, "timeout", "stop a run after this long (default 10m for a command, 1h for an agent)")
	flags.Var(&f.timeoutSeconds, "timeout-seconds", "the same in seconds, or 0 for no limit")
	flags.Var(textFlag(&f.spec.AgentID), "agent", "the built-in agent's `NAME` (default main)")
	flags.Var(textFlag(&f.spec.SessionTarget), "session", "`WHERE` the agent works: main, isolated, current or session:NAME")
	flags.Var(textFlag(&f.spec.SessionKey), "session-key", "the `SESSION` that the job answers to")
	flags.Var(choice(&f.spec.WakeMode, "MODE", task.WakeNow, task.WakeAtHeartbeat), "wake", "when a system event is taken: now (the default) or next-heartbeat")

	flags.BoolVar(&f.announce, "announce", false, "send each result to a chat, as is the default")
	addChatFlags(cmd, &f.chat)
	flags.Var(textFlag(&f.webhook), "webhook", "post each result to this `URL`")
	flags.BoolVar(&f.noDeliver, "no-deliver", false, "send no results")
	flags.BoolVar(&f.bestEffort, "best-effort-deliver", false, "count a run as complete even if its result cannot be sent")

	f.pauseAfter.least, f.alertAfter.least = 1, 1
	flags.Var(&f.pauseAfter, "pause-after", "pause the job after N failures in a row (default 10)")
	flags.BoolVar(&f.alert, "failure-alert", false, "say when the job begins to fail and when it recovers, as is the default")
	flags.BoolVar(&f.noAlert, "no-failure-alert", false, "do not")
	flags.Var(&f.alertAfter, "failure-alert-after", "alert after N failures in a row (default 1)")
	flags.Var(textFlag(&f.alertChat.Channel), "failure-alert-channel", "alert on this `SERVICE`, and not where results go")
	flags.Var(textFlag(&f.alertChat.To), "failure-alert-to", "the `ID` of the chat there")
	flags.Var(textFlag(&f.alertChat.Account), "failure-alert-account-id", "the `ACCOUNT` to alert as")
	refuseLacking(cmd)
}

// clearable returns, by the name in --clear-NAME, what takes a setting off a job.
func clearable(spec *task.JobSpec) map[string]func() {
	d := &spec.Delivery
	return map[string]func(){
		"agent": func() { spec.AgentID = "" }, "session-key": func() { spec.SessionKey = "" },
		"description": func() { spec.Description = "" }, "display-name": func() { spec.DisplayName = "" },
		"channel": func() { d.Origin = task.Origin{} }, "to": func() { d.Origin = task.Origin{} },
		"thread-id": func() { d.ThreadID = nil }, "account": func() { d.AccountID = "" },
		"command-env": func() { spec.Payload.Env = nil }, "timeout": func() { spec.Payload.TimeoutSeconds = nil },
	}
}

func (f *jobFlags) addEdits(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.enable, "enable", false, "enable the job")
	flags.BoolVar(&f.disable, "disable", false, "disable the job")
	flags.BoolVar(&f.noBestEffort, "no-best-effort-deliver", false, "undo --best-effort-deliver")
	for _, name := range slices.Sorted(maps.Keys(clearable(&f.spec))) {
		flags.Bool("clear-"+name, false, "undo --"+name)
	}
}

// refuseLacking makes each of OpenClaw's flags for what errand lacks an error that says so.
func refuseLacking(cmd *cobra.Command) {
	const (
		scripts = "scripts; use --command"
		streams = "schedules that follow a stream; use --every with a --command that looks for news"
		models  = "model settings for one job; set them for an agent in errand.toml, and name it with --agent"
	)
	for lacks, names := range map[string][]string{
		scripts: {"script", "script-timeout-seconds", "script-tool-budget", "trigger-script", "trigger-once", "clear-trigger"},
		streams: {"stream-command", "stream-cwd", "stream-mode", "stream-match", "stream-batch-ms", "stream-max-batch-bytes"},
		models:  {"model", "fallbacks", "thinking", "light-context", "no-light-context", "clear-model", "clear-fallbacks", "clear-thinking"},

		"pacing; use --every": {"pacing-min", "pacing-max", "clear-pacing"},
		"schedules that wait for a command; use errand run --after":                {"on-exit", "on-exit-cwd"},
		"list of tools for one job; name an agent with --agent that has less exec": {"tools", "clear-tools"},
		"standard input for a job; pipe it within --command":                       {"command-input"},
		"limit on silence; use --timeout":                                          {"no-output-timeout-seconds"},
		"limit on one job's output; set tasks.log_limit in errand.toml":            {"output-max-bytes"},
		"such setting: it alerts once when failures begin, where results go":       {"failure-alert-cooldown", "failure-alert-mode", "failure-alert-include-skipped"},
		"flag for the gateway's address; set ERRAND_URL and ERRAND_TOKEN":          {"url", "token"},
	} {
		for _, name := range names {
			flag := cmd.Flags().VarPF(new(lackingFlag), name, "", lacks)
			flag.Hidden, flag.NoOptDefVal = true, "given"
		}
	}
	// This comes before the check of the arguments, among which is the flag's value.
	args := cmd.Args
	cmd.Args = func(cmd *cobra.Command, given []string) (err error) {
		cmd.Flags().Visit(func(flag *pflag.Flag) {
			if _, lacking := flag.Value.(*lackingFlag); lacking && err == nil {
				err = usage(cmd, "--%s is not supported: errand has no %s", flag.Name, flag.Usage)
			}
		})
		return cmp.Or(err, args(cmd, given))
	}
}

// lackingFlag takes any value, and keeps none, which could be a secret.
type lackingFlag struct{}

func (*lackingFlag) String() string   { return "" }
func (*lackingFlag) Type() string     { return "" }
func (*lackingFlag) Set(string) error { return nil }

// readArguments takes OpenClaw's short form: a schedule, and then a prompt.
func (f *jobFlags) readArguments(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if f.at != "" || f.every != 0 || f.expr != "" {
		if len(args) > 1 || f.spec.Name != "" {
			return usage(cmd, "%q is one argument too many; put each flag's value in quotes", args[0])
		}
		f.spec.Name = args[0]
		return nil
	}
	text := strings.TrimSpace(args[0])
	if period, ok := strings.CutPrefix(strings.ToLower(text), "every "); ok {
		if err := f.every.Set(period); err != nil {
			return err
		}
	} else if _, err := config.ParseDuration(text); err != nil && (strings.HasPrefix(text, "@") || len(strings.Fields(text)) > 3) {
		f.expr = text
	} else {
		f.at = text
	}
	if len(args) == 2 {
		if f.message != "" {
			return usage(cmd, "give the prompt as an argument or with --message, not both")
		}
		f.message = args[1]
	}
	return nil
}

// apply changes a job as the flags say.
func (f *jobFlags) apply(cmd *cobra.Command, in *api.PutJob, now time.Time) error {
	for _, rivals := range [][]string{
		{"stagger", "exact"}, {"keep-after-run", "delete-after-run"}, {"timeout", "timeout-seconds"}, {"enable", "disable"},
		{"announce", "webhook", "no-deliver"}, {"channel", "webhook", "no-deliver"}, {"to", "webhook", "no-deliver"},
		{"thread-id", "webhook", "no-deliver"}, {"account", "webhook", "no-deliver"},
		{"failure-alert", "no-failure-alert"}, {"best-effort-deliver", "no-best-effort-deliver"},
	} {
		if given := slices.DeleteFunc(rivals, func(name string) bool { return !cmd.Flags().Changed(name) }); len(given) > 1 {
			return usage(cmd, "give --%s or --%s, not both", given[0], given[1])
		}
	}
	spec := &in.JobSpec
	for name, undo := range clearable(spec) {
		if given, _ := cmd.Flags().GetBool("clear-" + name); given {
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
		&spec.Name: f.spec.Name, &spec.DisplayName: f.spec.DisplayName, &spec.Description: f.spec.Description, &spec.AgentID: f.spec.AgentID,
		&spec.DeclarationKey: f.spec.DeclarationKey, &spec.SessionKey: f.spec.SessionKey, &spec.SessionTarget: f.spec.SessionTarget,
	} {
		*field = cmp.Or(value, *field)
	}
	spec.Missed, spec.Overlap, spec.WakeMode = cmp.Or(f.spec.Missed, spec.Missed), cmp.Or(f.spec.Overlap, spec.Overlap), cmp.Or(f.spec.WakeMode, spec.WakeMode)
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
	switch {
	case countTrue(f.at != "", f.every != 0, f.expr != "") > 1:
		return usage(cmd, "give one of --at, --every and --cron")
	case f.at != "":
		at, err := schedule.ParseAt(f.at, f.tz, now)
		if err != nil {
			return err
		}
		*s = schedule.At(at, f.tz)
	case f.every != 0:
		*s = task.Schedule{Kind: task.ScheduleEvery, EveryMs: time.Duration(f.every).Milliseconds()}
	case f.expr != "" && was.Kind == task.ScheduleCron:
		s.Expr = f.expr
	case f.expr != "":
		*s = task.Schedule{Kind: task.ScheduleCron, Expr: f.expr, TZ: callerZone()}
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
	if s.TZ = cmp.Or(strings.TrimSpace(f.tz), s.TZ); s.Kind != was.Kind {
		spec.DeleteAfterRun = nil
	}
	if f.keepAfter || f.deleteAfter {
		spec.DeleteAfterRun = &f.deleteAfter
	}
	_, err := schedule.Of("", *s) // So that a mistake starts no gateway.
	return err
}

// callerZone returns the zone that TZ names, which may not be the gateway's.
func callerZone() string {
	name := strings.TrimPrefix(os.Getenv("TZ"), ":")
	if _, err := schedule.Zone(name); err != nil {
		return ""
	}
	return name
}

func (f *jobFlags) applyPayload(cmd *cobra.Command, spec *task.JobSpec) (err error) {
	was := spec.Payload
	p := task.Payload{Dir: was.Dir, Path: was.Path, Env: was.Env, TimeoutSeconds: was.TimeoutSeconds}
	switch {
	case countTrue(f.event != "", f.message != "" || f.acp != "", f.command != "", f.argv != "", f.flow != "") > 1:
		return usage(cmd, "give one of --command, --command-argv, --message, --system-event and --flow")
	case f.event != "":
		p = task.Payload{Kind: task.PayloadSystemEvent, Text: f.event}
	case f.command != "":
		p.Kind, p.Argv = task.PayloadCommand, []string{"sh", "-c", f.command}
	case f.argv != "":
		if p.Kind = task.PayloadCommand; json.Unmarshal([]byte(f.argv), &p.Argv) != nil {
			return usage(cmd, `--command-argv must be a JSON list of strings, such as '["make", "test"]'`)
		}
	case f.flow != "":
		p.Kind, p.TimeoutSeconds = task.PayloadFlow, nil
		if p.File, err = checkedFlow(f.flow); err != nil {
			return err
		}
	case f.acp != "" || f.message != "" && was.Kind == task.PayloadACP:
		p.Kind, p.Agent, p.Approve, p.Message = task.PayloadACP, cmp.Or(f.acp, was.Agent), was.Approve, cmp.Or(f.message, was.Message)
	case f.message != "":
		p.Kind, p.Message = task.PayloadAgentTurn, f.message
	case was.Kind == "":
		return usage(cmd, "the job needs something to do: --command, --message, --system-event or --flow")
	default:
		p = was
	}
	if p.Kind != was.Kind {
		if spec.SessionTarget = ""; p.Kind == task.PayloadSystemEvent || was.Kind == task.PayloadSystemEvent {
			spec.Delivery = task.JobDelivery{}
		}
	}
	first := p.Kind != task.PayloadSystemEvent && (was.Kind == "" || was.Kind == task.PayloadSystemEvent)
	if first && remoteURL() == "" {
		p.Path = os.Getenv("PATH")
	}
	if f.dir != "" || first && remoteURL() == "" {
		dir, err := workDir(f.dir)
		if p.Dir = string(dir); err != nil {
			return err
		}
	}
	for _, entry := range f.env {
		name, value, ok := strings.Cut(entry, "=")
		if !ok || name == "" {
			return usage(cmd, "--command-env must be NAME=value")
		}
		if p.Env == nil {
			p.Env = map[string]string{}
		}
		p.Env[name] = value
	}
	if f.timeout != 0 || f.timeoutSeconds.n != nil {
		p.TimeoutSeconds = new(time.Duration(f.timeout).Seconds() + float64(f.timeoutSeconds.or(0)))
	}
	p.Approve = cmp.Or(f.approve, p.Approve)
	spec.Payload = p
	return nil
}

// checkedFlow returns the absolute path of a flow file.
func checkedFlow(path string) (string, error) {
	if remoteURL() == "" { // Or the file is on the gateway's machine.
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
