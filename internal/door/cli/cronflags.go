package cli

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/task"
)

// jobFlags are the flags of cron add and cron edit. A flag that is not given leaves
// its part of the job as it is.
type jobFlags struct {
	// spec holds the flags that are fields of a job as they stand.
	spec task.JobSpec

	at, expr, tz   string
	every, stagger durationFlag
	exact, digest  bool
	priority       *int

	onWebhook, rotateSecret bool
	check                   string
	retries                 countFlag

	event, message, command, argv, acp, flow, dir string
	params                                        paramFlag
	approve                                       task.ApprovalPolicy
	readOnly                                      bool
	worktree                                      task.WorktreeOptions
	model, effort                                 string
	sandbox                                       task.Confinement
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

	flags.Var(textFlag(&f.at), "at", "run once at this `TIME`: 2027-01-31T09:00 in your zone, or 20m")
	flags.Var(&f.every, "every", "run with this period, such as 10m or 1d")
	flags.Var(textFlag(&f.expr), "cron",
		"run by this `EXPR`: 5 fields, 6 with seconds first, or @daily, @reboot and the like")
	flags.BoolVar(&f.onWebhook, "on-webhook", false, "run for each request to a URL, which is printed with its secret")
	flags.Var(textFlag(&f.tz), "tz", "the `ZONE` of --cron or --at, such as Europe/Berlin or +02:00 (default yours)")
	flags.Var(&f.stagger, "stagger", "spread jobs out: delay this one by a fixed time of up to this long")
	flags.BoolVar(&f.exact, "exact", false, "do not stagger, as is the default")
	flags.Var(choice(&f.spec.Missed, "POLICY", task.MissedPolicies()...), "missed",
		"after downtime or sleep: skip, once (the default) or all")
	flags.Var(choice(&f.spec.Overlap, "POLICY", task.OverlapPolicies()...), "overlap",
		"while the last run still goes: skip (the default), queue or allow")
	flags.Var(textFlag(&f.spec.On), "on", "with several machines, run on one with this `LABEL` or name")
	addQueueFlags(cmd, &f.spec.Queue, &f.priority)
	flags.BoolVar(&f.keepAfter, "keep-after-run", false, "keep an --at job after it has succeeded")
	flags.BoolVar(&f.deleteAfter, "delete-after-run", false,
		"remove an --at job after it has succeeded, as is the default")

	flags.Var(textFlag(&f.command), "command", "run this `SHELL_LINE`")
	flags.Var(textFlag(&f.argv), "command-argv", "run this `JSON` list of a program and its arguments")
	flags.VarP(textFlag(&f.message), "message", "m", "give an agent this `PROMPT`")
	flags.Var(textFlag(&f.acp), "acp", "give the --message to this coding `AGENT`")
	addPermissionFlags(cmd, &f.approve, &f.readOnly)
	addModelFlags(cmd, &f.model, &f.effort)
	addSandboxFlags(cmd, &f.sandbox)
	addWorktreeFlags(cmd, &f.worktree)
	flags.Var(textFlag(&f.event), "system-event", "tell the built-in agent this `TEXT`, such as a reminder")
	flags.Var(textFlag(&f.flow), "flow", "run this flow `FILE`, which each run reads afresh")
	f.params.addTo(cmd)
	flags.BoolVar(&f.digest, "digest", false, "send a digest of the time since the job's last run")
	flags.Var(textFlag(&f.dir), "cwd", "run in `DIR` (default the current directory)")
	addFlagAlias(cmd, "cwd", "command-cwd")
	flags.StringArrayVar(&f.env, "env", nil, "give each run this variable, as `NAME[=VALUE]`; repeat it for more")
	addFlagAlias(cmd, "env", "command-env")
	flags.Var(&f.timeout, "timeout", "stop a run after this long (default 1h for an agent, none for a command)")
	flags.Var(&f.timeoutSeconds, "timeout-seconds", "stop a run after N seconds, or never for 0")
	flags.Var(textFlag(&f.check), "check", "run `CMD` in a shell afterwards; the run succeeds only if it passes")
	flags.Var(&f.retries, "retry", "if a run fails, times out or is lost, try it again, up to N times")
	flags.Var(textFlag(&f.spec.AgentID), "agent", "the built-in agent's `NAME` (default main)")
	flags.Var(textFlag(&f.spec.SessionTarget), "session",
		"`WHERE` a built-in agent takes the --message: isolated (a fresh conversation each time; the default) "+
			"or session:NAME (one that goes on)")
	flags.Var(textFlag(&f.spec.SessionKey), "session-key",
		"the built-in agent's conversation that gets the results or the --system-event, "+
			"a `SESSION` from errand sessions")
	flags.Var(choice(&f.spec.WakeMode, "MODE", task.WakeNow, task.WakeAtHeartbeat), "wake",
		"when the agent reads a --system-event: now (the default) or next-heartbeat, its next regular turn")

	flags.BoolVar(&f.announce, "announce", false, "send each result to a chat, as is the default")
	addChatFlags(cmd, &f.chat)
	flags.Var(textFlag(&f.webhook), "webhook", "post each result to this `URL`")
	flags.BoolVar(&f.noDeliver, "no-deliver", false, "send no results")
	flags.BoolVar(&f.bestEffort, "best-effort-deliver", false,
		"count a run as complete even if its result cannot be sent")

	f.pauseAfter.least, f.alertAfter.least = 1, 1
	flags.Var(&f.pauseAfter, "pause-after",
		"back off, and pause after N failures in a row (default 10 for an agent, never for a command)")
	flags.BoolVar(&f.alert, "failure-alert", false,
		"say when the job begins to fail or to miss runs, as is the default")
	flags.BoolVar(&f.noAlert, "no-failure-alert", false, "send no such alerts; a pause is still reported")
	flags.Var(&f.alertAfter, "failure-alert-after", "alert after N failures in a row (default 1)")
	flags.Var(textFlag(&f.alertChat.Channel), "failure-alert-channel",
		"alert on this `SERVICE`, and not where results go")
	flags.Var(textFlag(&f.alertChat.To), "failure-alert-to", "alert the chat with this `ID`")
	flags.Var(textFlag(&f.alertChat.Account), "failure-alert-account", "alert as this `ACCOUNT`")
	addFlagAlias(cmd, "failure-alert-account", "failure-alert-account-id")
	refuseUnsupported(cmd)
}

// clearable returns, by the name in --clear-NAME, what takes a setting off a job.
func clearable(spec *task.JobSpec) map[string]func() {
	d := &spec.Delivery
	return map[string]func(){
		"agent": func() { spec.AgentID = "" }, "session-key": func() { spec.SessionKey = "" },
		"description": func() { spec.Description = "" }, "display-name": func() { spec.DisplayName = "" },
		"channel": func() { d.Origin = task.Origin{} }, "to": func() { d.Origin = task.Origin{} },
		"thread-id": func() { d.ThreadID = nil }, "account": func() { d.AccountID = "" },
		"env": func() { spec.Payload.Env = nil }, "timeout": func() { spec.Payload.TimeoutSeconds = nil },
		"on": func() { spec.On = "" }, "read-only": func() { spec.Payload.ReadOnly = false },
		"sandbox": func() { spec.Payload.Confinement = task.Confinement{} },
		"queue":   func() { spec.Queue = "" },
		"base":    func() { spec.Payload.Base = "" }, "setup": func() { spec.Payload.Setup = "" },
		"worktree":    func() { spec.Payload.WorktreeOptions = task.WorktreeOptions{} },
		"check":       func() { spec.Payload.Check = "" },
		"retry":       func() { spec.Payload.Retries = 0 },
		"pause-after": func() { spec.PauseAfter = 0 },
		"model":       func() { spec.Payload.Model = "" }, "effort": func() { spec.Payload.Effort = "" },
	}
}

func (f *jobFlags) addEdits(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.enable, "enable", false, "enable the job")
	flags.BoolVar(&f.disable, "disable", false, "disable the job")
	flags.BoolVar(&f.rotateSecret, "rotate-secret", false,
		"replace the secret of the job's webhook, and print the new one")
	flags.BoolVar(&f.noBestEffort, "no-best-effort-deliver", false, "undo --best-effort-deliver")
	for _, name := range slices.Sorted(maps.Keys(clearable(&f.spec))) {
		flags.Bool("clear-"+name, false, "undo --"+name)
	}
	addFlagAlias(cmd, "clear-env", "clear-command-env")
	addFlagAlias(cmd, "clear-effort", "clear-thinking")
}

// refuseUnsupported adds the flags of OpenClaw that errand does not support, so that each gets an error which says
// so.
func refuseUnsupported(cmd *cobra.Command) {
	const (
		scripts = "scripts; use --command"
		streams = "schedules that follow a stream; use --every with a --command that looks for news"
		models  = "fallback models or light context for one job; give an agent fallback_models in errand.toml, " +
			"and name it with --agent"
	)
	for lacks, names := range map[string][]string{
		scripts: {
			"script", "script-timeout-seconds", "script-tool-budget", "trigger-script", "trigger-once", "clear-trigger",
		},
		streams: {
			"stream-command", "stream-cwd", "stream-mode", "stream-match", "stream-batch-ms", "stream-max-batch-bytes",
		},
		models: {"fallbacks", "light-context", "no-light-context", "clear-fallbacks"},

		"pacing; use --every": {"pacing-min", "pacing-max", "clear-pacing"},
		"schedules that wait for a command; use errand run --after":                {"on-exit", "on-exit-cwd"},
		"list of tools for one job; name an agent with --agent that has less exec": {"tools", "clear-tools"},
		"standard input for a job; pipe it within --command":                       {"command-input"},
		"limit on silence; use --timeout":                                          {"no-output-timeout-seconds"},
		"limit on one job's output; set tasks.log_limit in errand.toml":            {"output-max-bytes"},
		"such setting: it alerts once when failures begin, where results go": {
			"failure-alert-cooldown", "failure-alert-mode", "failure-alert-include-skipped",
		},
		"flag for the gateway's address; set ERRAND_URL and ERRAND_TOKEN": {"url", "token"},
	} {
		for _, name := range names {
			flag := cmd.Flags().VarPF(new(unsupportedFlag), name, "", lacks)
			flag.Hidden, flag.NoOptDefVal = true, "given"
		}
	}
	// This comes before the check of the arguments, among which is the flag's value.
	args := cmd.Args
	cmd.Args = func(cmd *cobra.Command, given []string) (err error) {
		cmd.Flags().Visit(func(flag *pflag.Flag) {
			if _, lacking := flag.Value.(*unsupportedFlag); lacking && err == nil {
				err = usage(cmd, "--%s is not supported: errand has no %s", flag.Name, flag.Usage)
			}
		})
		return cmp.Or(err, args(cmd, given))
	}
}

// unsupportedFlag takes any value, and keeps none, which could be a secret.
type unsupportedFlag struct{}

func (*unsupportedFlag) String() string   { return "" }
func (*unsupportedFlag) Type() string     { return "" }
func (*unsupportedFlag) Set(string) error { return nil }

func (f *jobFlags) hasSchedule() bool {
	return f.at != "" || f.every != 0 || f.expr != "" || f.onWebhook
}

func (f *jobFlags) lacksPayload() bool { return f.event+f.message+f.command+f.argv+f.flow == "" }

// readArguments takes OpenClaw's short form: a schedule, and then a prompt.
func (f *jobFlags) readArguments(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if f.hasSchedule() {
		if len(args) > 1 || f.spec.Name != "" {
			return usage(cmd, "%q is one argument too many; put each flag's value in quotes", args[0])
		}
		f.spec.Name = args[0]
		return nil
	}
	text := strings.TrimSpace(args[0])
	period, ok := strings.CutPrefix(strings.ToLower(text), "every ")
	if ok {
		if err := f.every.Set(period); err != nil {
			return err
		}
	} else if _, err := config.ParseDuration(text); err != nil &&
		(strings.HasPrefix(text, "@") || len(strings.Fields(text)) > 3) {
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
