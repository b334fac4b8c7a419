package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

func (a *App) cronListCommand() *cobra.Command {
	var q api.JobQuery
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the jobs that are enabled, and those that need a person",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			return readAndPrint(ctx, a, func(r reader) (api.JobPage, error) { return r.Jobs(ctx, q) },
				func(page api.JobPage) error {
					switch {
					case len(page.Jobs) > 0:
						return a.jobTable().print(a.Stdout, page.Jobs)
					case q.All:
						a.printf("No jobs. Add one with errand cron add.\n")
					default:
						a.printf(
							"No enabled jobs. Add one with errand cron add, or list the disabled ones with --all.\n")
					}
					return nil
				})
		},
	}
	cmd.Flags().BoolVar(&q.All, "all", false, "include the jobs that were disabled")
	cmd.Flags().Var(textFlag(&q.AgentID), "agent", "only those of the agent with this `NAME`")
	return a.jsonFlag(cmd)
}

func (a *App) jobTable() *table[api.Job] {
	now := a.now()
	return &table[api.Job]{
		screen: a.screen(), lastTitle: "Detail",
		last: func(j api.Job, width int) string {
			return plain.Fit(cmp.Or(cron.Trouble(j, now), describe.Payload(j.Payload)), width)
		},
		columns: []column[api.Job]{
			{title: "Job", text: func(j api.Job) string { return j.ID.Short() }},
			{title: "Name", text: func(j api.Job) string { return j.Name }, maxWidth: 24},
			{
				title: "Status",
				text:  describe.JobStatus,
				style: func(j api.Job) style { return styleOf(describe.JobStatus(j)) },
			},
			{title: "Schedule", text: func(j api.Job) string { return describe.Schedule(j.Schedule) }, minRoom: 10},
			{title: "Next", text: func(j api.Job) string { return distance(j.State.NextRunAt, now) }},
			{title: "Last", text: func(j api.Job) string { return distance(j.State.LastRunAt, now) }, minRoom: 20},
		},
	}
}

func jobTime(j api.Job, t, now task.Time) string {
	if t == 0 {
		return ""
	}
	return describe.JobTime(j.Schedule, t) + " (" + distance(t, now) + ")"
}

func (a *App) cronShowCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "show ID",
		Short: "Show a job, its next three runs and its last outcome",
		Args:  oneJob,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			return readAndPrint(ctx, a, func(r reader) (api.Job, error) { return r.Job(ctx, args[0]) }, a.printJob)
		},
	})
}

func (a *App) printJob(j api.Job) error {
	r, now, p, state := record{a.Stdout, a.screen()}, a.now(), j.Payload, j.State
	r.add("id", string(j.ID))
	r.add("name", j.Name)
	r.add("displayName", j.DisplayName)
	r.add("description", j.Description)
	r.addStyled("status", describe.JobStatus(j), styleOf(describe.JobStatus(j)))
	r.addStyled("problem", cron.Trouble(j, now), yellow)
	r.add("schedule", describe.Schedule(j.Schedule))
	r.add("webhookUrl", j.WebhookURL)
	r.add("webhookSecret", j.WebhookSecret)
	var next []string
	for _, at := range j.NextRuns {
		next = append(next, jobTime(j, at, now))
	}
	r.add("nextRuns", strings.Join(next, "\n"))
	r.add("payload", describe.Payload(p))
	r.add("stdin", p.Input)
	r.add("check", p.Check)
	if p.Retries > 0 {
		r.add("retries", strconv.Itoa(p.Retries))
	}
	r.add("model", p.Model)
	r.add("effort", p.Effort)
	r.add("approve", string(p.Approve))
	r.add("sandbox", jobSandbox(j))
	if p.ReadOnly {
		r.add("readOnly", "true")
	}
	if p.WantsWorktree() {
		r.add("worktree", "true")
	}
	r.add("base", p.Base)
	r.add("setup", p.Setup)
	r.add("cwd", p.Dir)
	r.add("TZ", p.TZ)
	if p.Umask != nil {
		r.add("umask", fmt.Sprintf("%03o", *p.Umask))
	}
	r.add("params", variableLines(p.Params))
	r.add("variables", strings.Join(slices.Sorted(maps.Keys(p.Env)), ", "))
	if p.Timeout() > 0 {
		r.add("timeout", plain.Duration(p.Timeout()))
	}
	if !p.Kind.StartsProcesses() {
		r.add("session", j.SessionTarget)
	}
	r.add("agentId", j.AgentID)
	r.add("sessionKey", j.SessionKey)
	r.add("delivery", jobDelivery(j))
	if !j.Schedule.Kind.IsTrigger() {
		r.add("missed", string(j.Missed))
	}
	r.add("overlap", string(j.Overlap))
	r.add("queue", j.Queue)
	if j.Priority != 0 {
		r.add("priority", fmt.Sprint(j.Priority))
	}
	r.add("onFailure", onFailure(j))
	r.add("declarationKey", j.DeclarationKey)

	r.add("runningSince", jobTime(j, state.RunningAt, now))
	r.add("lastRun", jobTime(j, state.LastRunAt, now))
	r.addStyled("lastStatus", string(state.LastRunStatus), styleOf(state.LastRunStatus))
	r.addStyled("lastError", state.LastError, red)
	r.add("lastSummary", state.LastSummary)
	r.add("lastDelivery", describe.Join(string(state.LastDeliveryStatus), state.LastDeliveryError))
	r.add("lastTaskId", string(state.LastTaskID))
	if state.ConsecutiveSkipped > 0 {
		r.add("skipped", describe.Join(strconv.Itoa(state.ConsecutiveSkipped)+" in a row", state.LastSkipReason))
	}
	return nil
}

func jobSandbox(j api.Job) string {
	asked := describe.Sandbox(j.Payload.Confinement)
	if asked == "" && j.SandboxesAgents() && j.Payload.Kind != task.PayloadCommand {
		return "yes for agents, as a webhook starts them"
	}
	return asked
}

func jobDelivery(j api.Job) string {
	d := j.Delivery
	switch {
	case d.Mode == task.DeliverWebhook:
		return "webhook " + d.To
	case d.Mode != task.DeliverAnnounce:
		return string(d.Mode)
	case d.Channel != task.ChannelLast:
		return "announce to " + destination(&d.Origin)
	case j.Destination != nil && j.Destination.IsChat():
		return "announce, for now to " + destination(j.Destination)
	case j.Destination != nil:
		return "announce, for now through the [notify] command"
	case j.SessionKey != "":
		return "announce in its session"
	}
	return "announce, but there is no owner's chat and no [notify]"
}

func onFailure(j api.Job) string {
	alert := "alert once"
	if j.FailureAlert.After > 1 {
		alert += fmt.Sprintf(" after %d in a row", j.FailureAlert.After)
	}
	if j.FailureAlert.Channel != "" {
		alert += " on " + destination(&j.FailureAlert.Origin)
	}
	if j.FailureAlert.Disabled {
		alert = "no alert"
	}
	switch {
	case j.Schedule.Kind == task.ScheduleAt:
		return alert
	case j.Schedule.Kind.IsTrigger() && j.PauseAfter > 0:
		return fmt.Sprintf("%s, and pause after %d in a row", alert, j.PauseAfter)
	case j.Schedule.Kind.IsTrigger() && j.Payload.Kind != task.PayloadFlow:
		return alert
	case j.PauseAfter == 0 && j.Payload.Kind == task.PayloadFlow:
		return fmt.Sprintf("%s; if the flow runs an agent, back off, and pause after %d in a row", alert,
			cron.AgentPauseAfter)
	case j.PauseAfter == 0:
		return alert + ", and keep to the schedule"
	}
	return fmt.Sprintf("%s, back off, and pause after %d in a row", alert, j.PauseAfter)
}

func (a *App) cronRunsCommand() *cobra.Command {
	var q api.RunQuery
	var id, order string
	limit, offset := countFlag{least: 1}, countFlag{}
	cmd := &cobra.Command{
		Use:   "runs ID",
		Short: "List a job's runs, newest first, with those that were skipped",
		Args:  requireArgs("one job's id or name", 0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if (id == "") == (len(args) == 0) {
				return usage(cmd, "runs needs one job's id or name, as an argument or with --id")
			}
			if q.Status == "all" {
				q.Status = ""
			}
			ctx, lookup := cmd.Context(), append(args, id)[0]
			q.Limit, q.Offset, q.OldestFirst, q.Active = limit.or(0), offset.or(0), order == "asc", !a.json
			return readAndPrint(ctx, a, func(r reader) (api.RunPage, error) { return r.JobRuns(ctx, lookup, q) },
				a.printRuns)
		},
	}
	flags := cmd.Flags()
	flags.Var(textFlag(&id), "id", "the job's `ID`, if it is not given as an argument")
	flags.Var(&limit, "limit", "only the first N (default 50)")
	flags.Var(&offset, "offset", "leave out the first N")
	flags.Var(textFlag(&q.RunID), "run-id", "only the run with this `ID`")
	flags.Var(choice(&q.Status, "STATUS", task.RunOK, task.RunError, task.RunSkipped, "all"), "status",
		"only ok, error or skipped")
	flags.Var(choice(&q.Delivery, "STATUS", task.RunDelivered, task.RunNotDelivered, task.RunUnknown,
		task.RunNotRequested),
		"delivery-status", "only delivered, not-delivered, unknown or not-requested")
	flags.Var(textFlag(&q.Text), "query", "only those with this `TEXT` in their result or error")
	flags.Var(choice(&order, "ORDER", "asc", "desc"), "sort", "asc for the oldest first, or desc")
	return a.jsonFlag(cmd)
}

func (a *App) printRuns(page api.RunPage) error {
	if len(page.Entries) == 0 {
		a.printf("No runs.\n")
		return nil
	}
	status := func(r api.Run) string { return cmp.Or(string(r.Status), string(r.TaskStatus)) }
	t := table[api.Run]{
		screen: a.screen(), lastTitle: "Result",
		last: func(r api.Run, width int) string { return plain.Fit(cmp.Or(r.Error, r.Summary), width) },
		columns: []column[api.Run]{
			{title: "Task", text: func(r api.Run) string { return r.TaskID.Short() }},
			{title: "Due", text: func(r api.Run) string {
				if r.Webhook {
					return r.RunAt.Time().Format(time.DateTime+" MST") + " (webhook)"
				}
				if r.DueAt == 0 {
					return r.RunAt.Time().Format(time.DateTime+" MST") + " (by hand)"
				}
				return r.DueAt.Time().Format(time.DateTime + " MST")
			}},
			{title: "Status", text: status, style: func(r api.Run) style { return styleOf(status(r)) }},
			{title: "Took", minRoom: 30, text: func(r api.Run) string {
				if r.Status == "" || r.Status == task.RunSkipped {
					return ""
				}
				return plain.Duration(time.Duration(r.DurationMs) * time.Millisecond)
			}},
			{title: "Delivery", text: func(r api.Run) string { return string(r.Delivery) }, minRoom: 31},
		},
	}
	err := t.print(a.Stdout, page.Entries)
	if page.HasMore {
		a.printf("and %d more, from --offset %d\n", page.Total-*page.NextOffset, *page.NextOffset)
	}
	return err
}

func (a *App) cronStatusCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "status",
		Short: "Say whether jobs are running as they should",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			return readAndPrint(ctx, a, func(r reader) (api.CronStatus, error) { return r.CronStatus(ctx) },
				func(s api.CronStatus) error {
					scheduler := "running"
					if !s.GatewayRunning {
						scheduler = "stopped, as no gateway is running"
					}
					a.printf("Scheduler  %s\nJobs  %s\n", scheduler, jobsLine(s))
					if s.NextWakeAt != nil {
						a.printf("Next  %s\n", when(*s.NextWakeAt, a.now()))
					}
					return nil
				})
		},
	})
}

func jobsLine(s api.CronStatus) string {
	if s.Jobs == 0 {
		return "none"
	}
	parts := []string{fmt.Sprintf("%d enabled of %d", s.EnabledJobs, s.Jobs)}
	if s.Running > 0 {
		parts = append(parts, fmt.Sprintf("%d running", s.Running))
	}
	if !s.Enabled {
		parts = append(parts, "none starts until errand queues resume")
	}
	parts = append(parts, describe.JobsInTrouble(s)...)
	for _, name := range s.PausedNames {
		parts = append(parts, describe.Quote(plain.Fit(plain.Line(name), 40))+" is paused")
	}
	return dotted(parts...)
}
