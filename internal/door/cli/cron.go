package cli

import (
	"context"
	"errors"
	"net"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

var oneJob = requireArgs("one job's id or name", 1, 1)

func (a *App) cronCommand() *cobra.Command {
	cmd := a.cronListCommand()
	cmd.Use, cmd.Aliases, cmd.Short = "cron", []string{"automations"}, "Run work on a schedule"
	cmd.Long = `A job runs a command, an agent or a flow file on a schedule, for as long as the
gateway runs. Each run is a task. On its own, cron is cron list. An ID is a job's
id, a unique prefix of one, or its name.`
	get := a.cronShowCommand()
	get.Use, get.Short, get.PreRun = "get ID", "Print a job as JSON", func(*cobra.Command, []string) { a.json = true }
	cmd.AddCommand(
		a.cronAddCommand(), a.cronListCommand(), a.cronShowCommand(), get, a.cronEditCommand(),
		a.cronImportCommand(), a.cronEnableCommand(),
		a.cronSwitchCommand("disable", "Take jobs off their schedule; a run that has started goes on",
			(*client.Client).DisableJob),
		a.cronRunCommand(), a.cronRunsCommand(), a.cronRemoveCommand(), a.cronStatusCommand(),
		&cobra.Command{
			Use:                "scratch",
			Hidden:             true,
			DisableFlagParsing: true,
			RunE: func(*cobra.Command, []string) error {
				return errors.New(
					"errand does not have OpenClaw's cron scratch; keep a job's notes in a file in its directory")
			},
		},
	)
	return cmd
}

func (a *App) cronAddCommand() *cobra.Command {
	var f jobFlags
	cmd := &cobra.Command{
		Use:     "add [SCHEDULE [PROMPT]] [flags]",
		Aliases: []string{"create"},
		Short:   "Add a job",
		Long: `Add a job, and print its next three runs. It needs a schedule (--at, --every or
--cron) or --on-webhook, and something to do (--command, --message, --system-event
or --flow). It keeps this directory, PATH, time zone and umask. Give it any other
variable with --env.

A SCHEDULE such as "every 1h" and a PROMPT can stand in for their flags.

Here --session is for the built-in agent alone. Unlike spawn --session, it does
not continue a coding agent's conversation. It also takes OpenClaw's values:
current, which is like isolated, and main, which goes with --system-event.`,
		Example: `  errand cron add --name backup --cron "30 2 * * *" --tz Europe/Berlin --command ./backup.sh
  errand cron add --at 20m --system-event "Remind me to call Ana"
  errand cron add --name brief --cron @daily --message "Sum up my inbox" --channel telegram --to 12345
  errand cron add --every 6h --acp codex --approve all --message "Update the dependencies"
  errand cron add --cron "0 3 * * 1-5" --flow nightly.toml
  errand cron add --name deploy --on-webhook --command './deploy.sh "$ERRAND_PAYLOAD"'`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() >= 0 && f.lacksPayload() && (f.hasSchedule() || len(args) > 2) {
				return usage(cmd, `a job's command goes after --command, in quotes, as in: --command "make test"`)
			}
			return requireArgs("at most a schedule and a prompt, each in quotes", 0, 2)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			in := api.PutJob{CallerEnv: callerEnv()}
			if err := f.readArguments(cmd, args); err != nil {
				return err
			}
			if err := f.apply(cmd, &in, a.Now()); err != nil {
				return err
			}
			err := requestAndPrint(a, func(c *client.Client) (api.Job, error) { return c.AddJob(cmd.Context(), in) },
				a.printPutJob)
			if err == nil {
				a.noteIfRebootStopsJobs()
			}
			return err
		},
	}
	f.add(cmd)
	cmd.Flags().BoolVar(&f.disable, "disabled", false, "add it, but do not run it yet")
	cmd.Flags().Var(textFlag(&f.spec.DeclarationKey), "declaration-key",
		"keep one job for this `KEY`; adding it again edits it")
	return a.jsonFlag(cmd)
}

func (a *App) cronEditCommand() *cobra.Command {
	var f jobFlags
	cmd := &cobra.Command{
		Use:     "edit ID [flags]",
		Aliases: []string{"update"},
		Short:   "Change a job; a run that has started goes on",
		Example: "  errand cron edit backup --cron \"0 4 * * *\"\n  errand cron edit brief --no-deliver",
		Args:    oneJob,
		RunE: func(cmd *cobra.Command, args []string) error {
			n := cmd.Flags().NFlag()
			if n == 0 || n == 1 && a.json {
				return usage(cmd, "edit needs a flag that says what to change")
			}
			return requestAndPrint(a, func(c *client.Client) (api.Job, error) {
				j, err := c.Job(cmd.Context(), args[0])
				if err != nil {
					return j, err
				}
				in := api.PutJob{JobSpec: j.JobSpec, ExpectedRevision: j.Revision, CallerEnv: callerEnv()}
				if err := f.apply(cmd, &in, a.Now()); err != nil {
					return j, err
				}
				return c.EditJob(cmd.Context(), string(j.ID), in)
			}, a.printPutJob)
		},
	}
	f.add(cmd)
	f.addEdits(cmd)
	return a.jsonFlag(cmd)
}

// printPutJob prints a job that was just made or changed.
func (a *App) printPutJob(j api.Job) error {
	if j.Payload.Kind == task.PayloadACP && !j.Payload.ReadOnly && !j.SandboxesAgents() &&
		(j.Payload.Approve == "" || j.Payload.Approve == task.ApproveAsk) {
		defer a.note("a run waits for you whenever the agent asks permission; --approve all or none answers in advance")
	}
	if j.Delivery.Mode != task.DeliverWebhook && j.Destination == nil && j.SessionKey == "" &&
		j.FailureAlert.Channel == "" {
		defer a.note("the job has nowhere to send results or alerts; give --channel and --to or --webhook, " +
			"or set [notify] in errand.toml")
	}
	if j.WebhookSecret != "" {
		defer a.noteNewWebhook(j)
	}
	return a.printJob(j)
}

func (a *App) noteNewWebhook(j api.Job) {
	a.note("the secret is shown only now; errand cron edit %s --rotate-secret makes a new one", j.ID.Short())
	if u, err := url.Parse(j.WebhookURL); err == nil && net.ParseIP(u.Hostname()).IsLoopback() {
		a.note("this address works only on this machine; give other senders the gateway's public one, with the path %s",
			u.Path)
	}
}

func (a *App) cronSwitchCommand(name, short string, call func(
	*client.Client, context.Context, string,
) (api.Job, error)) *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   name + " ID...",
		Short: short,
		Args:  requireArgs("one or more jobs' ids or names", 1, many),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.forEach(args, func(c *client.Client, lookup string) error {
				j, err := call(c, cmd.Context(), lookup)
				switch {
				case err != nil:
					return err
				case a.json:
					return printJSON(a.Stdout, j)
				case j.Enabled:
					a.printEnabled(j)
				case j.State.RunningAt != 0:
					a.printf("Disabled %s. Its run that has started goes on.\n", describe.Job(j.Job))
				default:
					a.printf("Disabled %s.\n", describe.Job(j.Job))
				}
				return nil
			})
		},
	})
}

func (a *App) cronRemoveCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "rm ID...",
		Short: "Remove jobs; their history stays",
		Args:  requireArgs("one or more jobs' ids or names", 1, many),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.forEach(args, func(c *client.Client, lookup string) error {
				removed, err := c.RemoveJob(cmd.Context(), lookup)
				switch {
				case err != nil:
					return err
				case a.json:
					return printJSON(a.Stdout, removed)
				}
				a.printf("Removed %s.\n",
					describe.Job(task.Job{ID: removed.ID, JobSpec: task.JobSpec{Name: removed.Name}}))
				return nil
			})
		},
	})
}

func (a *App) cronRunCommand() *cobra.Command {
	var due, wait bool
	patience := durationFlag(10 * time.Minute)
	cmd := &cobra.Command{
		Use:   "run ID",
		Short: "Run a job now; its schedule does not move",
		Long: `Run a job now, even one that is disabled, and print the task's id. With --wait the
exit code is 0 only if the run succeeded and its result, if it has a destination,
was delivered.`,
		Args: oneJob,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := a.client()
			if err != nil {
				return err
			}
			var in api.RunJob
			if due {
				in.Mode = "due"
			}
			started, err := c.RunJob(cmd.Context(), args[0], in)
			switch {
			case err != nil:
				return err
			case started.Enqueued && wait:
				return a.awaitRun(cmd.Context(), c, started, time.Duration(patience))
			case a.json:
				err = printJSON(a.Stdout, started)
			case started.Enqueued:
				a.printf("%s\n", started.TaskID)
			case due:
				a.note("the job is not due, so nothing was started")
			default:
				a.note("nothing was started: %s", plain.Line(started.Reason))
			}
			if err == nil && !started.Enqueued {
				return exitCode(1)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&due, "due", false, "run it only if it is due")
	flags.BoolVar(&wait, "wait", false, "wait for the run, and print how it went")
	flags.Var(&patience, "wait-timeout", "give up waiting after this long (default 10m)")
	flags.Var(new(durationFlag), "poll-interval", "")
	flags.Lookup("poll-interval").Hidden = true // OpenClaw's command lines have it. errand does not poll.
	return a.jsonFlag(cmd)
}

// awaitRun waits for a run, and then for the first try at delivering its result.
func (a *App) awaitRun(ctx context.Context, c *client.Client, started api.JobStarted, patience time.Duration) error {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	stop := inBackground(limited, func(ctx context.Context) { a.promptForApprovals(ctx, c, started.TaskID) })
	t, err := c.Wait(limited, string(started.TaskID))
	stop()
	if errors.Is(err, context.DeadlineExceeded) {
		a.note("gave up waiting after %s; task %s goes on", plain.Duration(patience), started.TaskID.Short())
		return exitCode(exitTimeout)
	} else if err != nil {
		return err
	}
	if t.Delivery == task.DeliveryPending {
		_ = c.Events(limited, api.EventQuery{Task: string(t.ID), After: new(int64(0))}, func(e task.Event) error {
			if e.Status.Terminal() && e.Kind != task.EventEnded {
				cancel()
			}
			return nil
		})
	}
	page, err := c.JobRuns(ctx, t.SourceID, api.RunQuery{RunID: t.RunID})
	if err != nil || len(page.Entries) == 0 {
		return errors.Join(err, errors.New("the run has ended, but its record cannot be read"))
	}
	run := page.Entries[0]
	switch {
	case a.json:
		err = printJSON(a.Stdout, struct {
			api.JobStarted
			Completed  bool           `json:"completed"`
			Status     task.RunStatus `json:"status"`
			Completion string         `json:"completionStatus"`
			Run        api.Run        `json:"run"`
		}{started, true, run.Status, run.Completion, run})
	case run.Status != task.RunOK:
		a.note("%s", describe.Notice(t))
	case run.Summary != "":
		a.printf("%s\n", plain.Text(run.Summary))
	}
	if run.DeliveryError != "" && !a.json {
		a.note("it has not been delivered: %s", plain.Line(run.DeliveryError))
	}
	if err == nil && run.Completion != "succeeded" {
		return exitCode(1)
	}
	return err
}
