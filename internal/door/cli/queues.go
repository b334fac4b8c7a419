package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

func (a *App) queuesCommand() *cobra.Command {
	list := func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		return readAndPrint(ctx, a, func(r reader) (api.QueueList, error) { return r.Queues(ctx) }, a.printQueues)
	}
	cmd := a.jsonFlag(&cobra.Command{
		Use:   "queues",
		Short: "Limit how many tasks run at once, and pause work",
		Long: `A queue is a named group of tasks, of which only so many run at once. Put work
in one with --queue. On its own, queues is queues list.`,
		Example: `  errand queues set video --max 2
  errand run --queue video -- ffmpeg -i talk.mov talk.mp4
  errand queues pause video`,
		Args: noArguments,
		RunE: list,
	})
	cmd.AddCommand(
		a.jsonFlag(&cobra.Command{Use: "list", Short: "List the queues", Args: noArguments, RunE: list}),
		a.setQueueCommand(), a.pauseQueueCommand(), a.resumeQueueCommand(), a.removeQueueCommand(),
	)
	return cmd
}

var (
	oneQueue      = requireArgs("one queue's name", 1, 1)
	optionalQueue = requireArgs("one queue's name, or none", 0, 1)
)

func (a *App) setQueueCommand() *cobra.Command {
	limit := countFlag{least: 1}
	cmd := a.jsonFlag(&cobra.Command{
		Use:   "set NAME --max N",
		Short: "Make a queue, or change its limit",
		Long: `Make a queue, or change its limit. With --max 1 it is a lock: no two of its
tasks overlap. A lower limit stops no task that is running.`,
		Args: oneQueue,
		RunE: func(cmd *cobra.Command, args []string) error {
			if limit.n == nil {
				return usage(cmd, "set needs --max N, the number of tasks that may run at once")
			}
			return requestAndPrint(a, func(c *client.Client) (task.Queue, error) {
				return c.SetQueue(cmd.Context(), api.SetQueue{Name: args[0], Max: *limit.n})
			}, func(q task.Queue) error {
				return a.printLine("Queue %s runs %s at a time", q.Name, plain.Count(q.Max, "task", "tasks"))
			})
		},
	})
	cmd.Flags().Var(&limit, "max", "how many of its tasks may run at once")
	return cmd
}

func (a *App) pauseQueueCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "pause [NAME]",
		Short: "Start nothing more in a queue, or at all",
		Long: `Start nothing more in a queue. With no name, start nothing at all, cron jobs
included. What is running finishes, and new work is accepted and waits. A pause
lasts, through restarts too, until errand queues resume.`,
		Args: optionalQueue,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			if len(args) == 0 {
				pause := func(c *client.Client) (api.QueueList, error) { return c.PauseAll(ctx) }
				return requestAndPrint(a, pause, func(api.QueueList) error {
					return a.printLine(
						"Paused all work. What runs will finish; nothing starts until: errand queues resume")
				})
			}
			return a.changeQueue(ctx, args[0], (*client.Client).PauseQueue, func(q task.Queue) string {
				return fmt.Sprintf("Paused queue %s, with %d running and %d queued, until: errand queues resume %[1]s",
					q.Name, q.Running, q.Queued)
			})
		},
	})
}

func (a *App) resumeQueueCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "resume [NAME]",
		Short: "End a pause",
		Long: `End the pause of a queue or, with no name, that of all work. A queue that was
paused by name must be resumed by name.`,
		Args: optionalQueue,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			var err error
			if len(args) == 0 {
				resume := func(c *client.Client) (api.QueueList, error) { return c.ResumeAll(ctx) }
				err = requestAndPrint(a, resume, func(api.QueueList) error { return a.printLine("Resumed work") })
			} else {
				err = a.changeQueue(ctx, args[0], (*client.Client).ResumeQueue, func(q task.Queue) string {
					return "Resumed queue " + q.Name
				})
			}
			if err != nil {
				return err
			}
			return a.noteOtherPauses(ctx, len(args) == 0)
		},
	})
}

// noteOtherPauses names the pauses that still hold some of the work which was just resumed.
func (a *App) noteOtherPauses(ctx context.Context, resumedAll bool) error {
	c, err := a.client()
	if err != nil {
		return err
	}
	list, err := c.Queues(ctx)
	if list.Paused {
		a.note("all work is still paused, until: errand queues resume")
	}
	for _, q := range list.Queues {
		if q.Paused && resumedAll {
			a.note("the queue %s is still paused, until: errand queues resume %[1]s", q.Name)
		}
	}
	return err
}

func (a *App) removeQueueCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "rm NAME",
		Short: "Remove a queue that no active task and no job uses",
		Args:  oneQueue,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.changeQueue(cmd.Context(), args[0], (*client.Client).RemoveQueue, func(q task.Queue) string {
				return "Removed queue " + q.Name
			})
		},
	})
}

type queueCall func(*client.Client, context.Context, string) (task.Queue, error)

func (a *App) changeQueue(ctx context.Context, given string, call queueCall, say func(task.Queue) string) error {
	name, err := admission.QueueName(given)
	if err != nil {
		return err
	}
	return requestAndPrint(a,
		func(c *client.Client) (task.Queue, error) { return call(c, ctx, name) },
		func(q task.Queue) error { return a.printLine("%s", say(q)) })
}

func (a *App) frontCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "front ID",
		Short: "Make a waiting task the next to start",
		Long: `Make a waiting task the next to start, whatever its priority. It still waits for
room under max_running, for a place in its queue, and for the end of a pause.`,
		Args: oneTask,
		RunE: func(cmd *cobra.Command, args []string) error {
			move := func(c *client.Client) (task.Task, error) { return c.MoveToFront(cmd.Context(), args[0]) }
			return requestAndPrint(a, move, func(t task.Task) error {
				return a.printLine("Moved task %s to the front; it waits for %s", t.ID.Short(), t.WaitingFor)
			})
		},
	})
}

func (a *App) printQueues(list api.QueueList) error {
	if list.Paused {
		a.printf("All work was paused %s. To go on: errand queues resume\n\n", distance(list.PausedAt, a.now()))
	}
	if len(list.Queues) == 0 {
		a.printf("No queues. Make one with: errand queues set NAME --max N\n")
		return nil
	}
	count := func(title string, of func(task.Queue) int) column[task.Queue] {
		return column[task.Queue]{title: title, text: func(q task.Queue) string { return strconv.Itoa(of(q)) }}
	}
	state := func(q task.Queue, _ int) string {
		switch {
		case q.Paused || list.Paused:
			return "paused"
		case q.Running >= q.Max:
			return "full"
		}
		return "open"
	}
	return (&table[task.Queue]{
		screen: a.screen(), lastTitle: "State", last: state,
		columns: []column[task.Queue]{
			{title: "Queue", maxWidth: 64, text: func(q task.Queue) string { return q.Name }},
			count("Max", func(q task.Queue) int { return q.Max }),
			count("Running", func(q task.Queue) int { return q.Running }),
			count("Queued", func(q task.Queue) int { return q.Queued }),
			count("Succeeded", func(q task.Queue) int { return q.Succeeded }),
			count("Failed", func(q task.Queue) int { return q.Failed }),
		},
	}).print(a.Stdout, list.Queues)
}

// printPauses prints the lines of errand status that say what is paused.
func (a *App) printPauses(s api.Status) {
	if s.Paused {
		a.printf("Paused  all work is paused, cron jobs included, until: errand queues resume\n")
	}
	if len(s.PausedQueues) == 1 {
		a.printf("Paused  the queue %s is paused until: errand queues resume %[1]s\n", s.PausedQueues[0])
	} else if len(s.PausedQueues) > 1 {
		a.printf("Paused  the queues %s are paused until: errand queues resume NAME\n",
			strings.Join(s.PausedQueues, ", "))
	}
}
