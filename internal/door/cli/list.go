package cli

import (
	"context"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

func (a *App) tasksCommand() *cobra.Command {
	cmd := a.listCommand()
	cmd.Use, cmd.Short = "tasks", "Look at tasks and steer them"
	cmd.Long = `Look at tasks and steer them. On its own, tasks is tasks list.

An ID is a task id, a unique prefix of one, a run id or a session key.`
	cmd.AddCommand(
		a.listCommand(), a.showCommand(), a.logsCommand(), a.waitCommand(), a.watchCommand(), a.eventsCommand(),
		a.replyCommand(), a.diffCommand(), a.landCommand(), a.discardCommand(),
		a.cancelCommand(), a.rerunCommand(), a.frontCommand(), a.notifyCommand(),
		a.answerCommand("approve", "Allow what an agent asks permission for", task.Approved),
		a.answerCommand("deny", "Refuse what an agent asks permission for", task.Denied),
		a.retryCommand(), a.dismissCommand(), a.auditCommand(), a.maintenanceCommand(), a.flowCommand(),
	)
	return cmd
}

func (a *App) listCommand() *cobra.Command {
	var query api.TaskQuery
	limit := countFlag{least: 1}
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List tasks, newest first",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := a.reader(cmd.Context())
			if err != nil {
				return err
			}
			list := taskPages(cmd.Context(), r, query, limit.n)
			if a.json {
				return printJSONList(a.Stdout, struct {
					Runtime *task.Runtime `json:"runtime"`
					Status  *task.Status  `json:"status"`
				}{ifSet(query.Runtime), ifSet(query.Status)}, "tasks", list)
			}
			ifEmpty := "No tasks match."
			if query == (api.TaskQuery{}) {
				ifEmpty = "No tasks yet. Start one with: errand run -- COMMAND"
			}
			return printPages(a, a.taskTable(), list, ifEmpty)
		},
	}
	statuses := append(task.Statuses(), api.StatusBlocked)
	cmd.Flags().Var(choice(&query.Runtime, "RUNTIME", task.Runtimes()...), "runtime",
		"only "+describe.Choices(task.Runtimes()))
	cmd.Flags().Var(choice(&query.Status, "STATUS", statuses...), "status",
		"only "+describe.Choices(statuses)+" (succeeded, but not delivered)")
	cmd.Flags().Var(textFlag(&query.Batch), "batch", "only the tasks of the batch with this `ID`")
	cmd.Flags().Var(&limit, "limit", "only the newest N")
	return a.jsonFlag(cmd)
}

func taskPages(ctx context.Context, r reader, query api.TaskQuery, limit *int) pages[task.Task] {
	return paged(ctx, limit, func(ctx context.Context, size int, cursor string) ([]task.Task, string, error) {
		query.Limit, query.Cursor = size, cursor
		page, err := r.Tasks(ctx, query)
		return page.Tasks, page.NextCursor, err
	})
}

// The columns that several tables of tasks share.
var (
	idColumn   = column[task.Task]{title: "Task", text: func(t task.Task) string { return t.ID.Short() }}
	kindColumn = column[task.Task]{
		title:   "Kind",
		text:    func(t task.Task) string { return string(t.Runtime) },
		minRoom: 20,
	}
	statusColumn = column[task.Task]{
		title: "Status", text: func(t task.Task) string { return string(t.Status) },
		style: func(t task.Task) style { return styleOf(t.Status) },
	}
)

func (a *App) taskTable() *table[task.Task] {
	s := a.screen()
	delivery := func(t task.Task) string {
		if s.width > 0 && s.width < 100 && t.Delivery == task.DeliveryNotApplicable {
			return "" // This status is the longest and the least informative, and the summary needs the room.
		}
		return string(t.Delivery)
	}
	return &table[task.Task]{
		screen: s, lastTitle: "Summary", last: summary,
		columns: []column[task.Task]{
			idColumn, kindColumn, statusColumn,
			{title: "Node", text: func(t task.Task) string { return t.Node }, maxWidth: 20, minRoom: 24, sparse: true},
			{
				title:   "Delivery",
				text:    delivery,
				style:   func(t task.Task) style { return styleOf(t.Delivery) },
				minRoom: 28,
			},
			{title: "Run", text: func(t task.Task) string { return task.ID(t.RunID).Short() }, minRoom: 50},
			{
				title:    "Child Session",
				text:     func(t task.Task) string { return t.ChildSessionKey },
				maxWidth: 28,
				minRoom:  51,
			},
		},
	}
}

// summary says what a task is and why it has its status. When both do not fit,
// the reason gets the larger share.
func summary(t task.Task, width int) string {
	const between = " · "
	why := describe.Why(t, width)
	if why == "" {
		return describe.Title(t, width)
	}
	room := width - ansi.StringWidth(between)
	share := min(80, max(room/4, room-ansi.StringWidth(why)))
	title := describe.Title(t, share)
	// A title that is cut to a few letters is of no use.
	if title == "" || share < 8 && title != describe.Title(t, 8) {
		return why
	}
	return title + between + describe.Why(t, room-ansi.StringWidth(title))
}
