package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

func (a *App) logsCommand() *cobra.Command {
	var query api.LogQuery
	var tail countFlag
	cmd := &cobra.Command{
		Use:   "logs ID",
		Short: "Print a task's output",
		Long: `Print a task's standard output and error together, as raw bytes.
For an agent, print what it said and which tools it used. With an ERRAND_TOKEN
that lacks the scope admin, secrets are masked. With --follow, the exit code
is 1 if a part of the output was dropped before it could be printed.`,
		Args: oneTask,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var r reader
			if query.Follow {
				r, err = a.client()
			} else {
				r, err = a.reader(cmd.Context())
			}
			if err != nil {
				return err
			}
			// The stream may be resumed, and must then be the same task's.
			t, err := r.Task(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			query.Tail = tail.n
			return a.printLog(cmd.Context(), r, t, query)
		},
	}
	cmd.Flags().BoolVarP(&query.Follow, "follow", "f", false, "go on until the task ends")
	cmd.Flags().VarP(&tail, "tail", "n", "start N lines before the end")
	cmd.Flags().BoolVar(&query.Transcript, "transcript", false, "print an agent's whole turn, as JSON lines")
	return cmd
}

// printLog prints a task's log, with both streams on standard output.
func (a *App) printLog(ctx context.Context, r reader, t task.Task, query api.LogQuery) error {
	id := string(t.ID)
	var dropped int64
	var printed bool
	write := func(chunk api.LogChunk) (err error) {
		dropped += chunk.Dropped
		if chunk.Task != nil {
			t = *chunk.Task
		}
		if len(chunk.Data) > 0 {
			printed = true
			_, err = a.Stdout.Write(chunk.Data)
		}
		return err
	}
	query.Raw = true
	err := r.Logs(ctx, id, query, write)
	if api.HasCode(err, api.CodeForbidden) {
		query.Raw = false // A token that can only read gets the log with its secrets masked.
		err = r.Logs(ctx, id, query, write)
	}
	if err != nil {
		return err
	}
	incomplete := a.checkComplete(t, dropped, !printed && query.Tail == nil && !query.Transcript)
	if !query.Follow {
		return nil // The stored log was asked for, and it already has a line for each gap.
	}
	return incomplete
}

// checkComplete fails a command that has printed a task's output with a part missing. empty is set
// if the whole log was asked for, and it held nothing.
func (a *App) checkComplete(t task.Task, dropped int64, empty bool) error {
	switch {
	case dropped > 0:
		a.note("this output is incomplete: %d bytes were dropped, past log_limit or the disk's space. "+
			"To get all of it, start the command with errand run --wait, or have it write to a file", dropped)
	case empty && t.IsProcess() && t.Result() != "":
		// A command's summary is its last line, so one that has a summary had a log.
		a.note("the log of task %s is not here; a backup has no logs, "+
			"and errand migrate copies them only with --with-logs", t.ID.Short())
	default:
		return nil
	}
	return exitCode(1)
}

func (a *App) eventsCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "events ID",
		Short: "Show a task's history",
		Args:  oneTask,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			return readAndPrint(ctx, a, func(r reader) (api.History, error) { return r.History(ctx, args[0]) },
				a.printHistory)
		},
	})
}

func (a *App) printHistory(history api.History) error {
	t := table[task.Event]{
		screen: a.screen(), lastTitle: "Detail",
		last: func(e task.Event, width int) string { return plain.Fit(e.Message, width) },
		columns: []column[task.Event]{
			{title: "Time", text: func(e task.Event) string { return e.At.Time().Format("Jan _2 15:04:05.000") }},
			{title: "Event", text: func(e task.Event) string { return string(e.Kind) }},
			{
				title: "Status", text: func(e task.Event) string { return string(e.Status) },
				style: func(e task.Event) style { return styleOf(e.Status) }, minRoom: 15,
			},
			{title: "Try", text: func(e task.Event) string { return strconv.Itoa(max(e.Attempt, 1)) }, minRoom: 40},
		},
	}
	return t.print(a.Stdout, history.Events)
}
