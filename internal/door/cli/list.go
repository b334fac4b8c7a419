package cli

import (
	"context"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

func (a *App) tasksCommand() *cobra.Command {
	cmd := a.listCommand()
	cmd.Use, cmd.Short = "tasks", "All commands for tasks, such as approve, events, watch and audit"
	cmd.Example = ""
	cmd.Long = `Look at tasks and steer them. On its own, tasks is tasks list. The everyday
commands also work without it: errand ls, show, logs, wait, cancel, rerun, rm
and flow.

An ID is a task's id, or its first few characters. The runId and the session key
that errand show prints work too.`
	cmd.AddCommand(
		a.listCommand(), a.showCommand(), a.logsCommand(), a.waitCommand(), a.watchCommand(), a.eventsCommand(),
		a.replyCommand(), a.diffCommand(), a.landCommand(), a.discardCommand(),
		a.cancelCommand(), a.rerunCommand(), a.removeCommand(), a.frontCommand(), a.notifyCommand(),
		a.answerCommand("approve", "Allow what an agent asks permission for", task.Approved),
		a.answerCommand("deny", "Refuse what an agent asks permission for", task.Denied),
		a.resendCommand(), a.dismissCommand(), a.auditCommand(), a.maintenanceCommand(), a.flowCommand(),
	)
	return cmd
}

func (a *App) listCommand() *cobra.Command {
	var filters filterFlags
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List tasks, newest first",
		Args:  noArguments,
		Example: `  errand ls --status failed --since 18:00
  errand ls --label backup --search "disk full"`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := a.reader(cmd.Context())
			if err != nil {
				return err
			}
			query := filters.query
			list := taskPages(cmd.Context(), r, query, filters.limit.n)
			if a.json {
				return printJSONList(a.Stdout, struct {
					Runtime *task.Runtime `json:"runtime"`
					Status  *task.Status  `json:"status"`
				}{ifSet(query.Runtime), ifSet(query.Status)}, "tasks", list)
			}
			ifEmpty := "No tasks match."
			if !query.Filters() {
				ifEmpty = "No tasks yet. Start one with: errand run -- COMMAND"
			}
			if a.screen().isTerminal {
				list = asOnePage(list) // Which columns are of use shows only from all rows.
			}
			return printPages(a, a.taskTable(), list, ifEmpty)
		},
	}
	a.addFilterFlags(cmd, &filters)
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
	kind := kindColumn
	kind.minRoom = 42
	now := a.now()
	return &table[task.Task]{
		screen: s, lastTitle: "Summary", last: summary,
		columns: []column[task.Task]{
			idColumn, kind, statusColumn,
			{title: "Node", text: func(t task.Task) string { return t.Node }, maxWidth: 20, minRoom: 24, sparse: true},
			{
				title:       "Delivery",
				text:        delivery,
				style:       func(t task.Task) style { return styleOf(t.Delivery) },
				minRoom:     28,
				saysNothing: func(t task.Task) bool { return t.Delivery == task.DeliveryNotApplicable },
			},
			{
				title:       "Run",
				text:        func(t task.Task) string { return task.ID(t.RunID).Short() },
				minRoom:     50,
				saysNothing: func(t task.Task) bool { return t.RunID == "" || t.RunID == string(t.ID) },
			},
			{
				title:       "Child Session",
				text:        func(t task.Task) string { return t.ChildSessionKey },
				maxWidth:    28,
				minRoom:     51,
				saysNothing: func(t task.Task) bool { return t.ChildSessionKey == "" },
			},
			{
				title:       "Started",
				text:        func(t task.Task) string { return startTime(t.StartedAt, now, s.isTerminal) },
				minRoom:     30,
				saysNothing: hasNotStarted,
			},
			{
				title:       "Took",
				text:        func(t task.Task) string { return describe.Took(t, now) },
				minRoom:     29,
				saysNothing: hasNotStarted,
			},
		},
	}
}

func hasNotStarted(t task.Task) bool { return t.StartedAt == 0 }

// startTime returns a time in the local zone. A person gets no more of the date than tells it from today.
// A script gets one word, which --since takes.
func startTime(at, now task.Time, forPerson bool) string {
	then, today := at.Time(), now.Time()
	switch {
	case at == 0:
		return ""
	case !forPerson:
		return then.Format("2006-01-02T15:04:05")
	case then.Format(time.DateOnly) == today.Format(time.DateOnly):
		return then.Format("15:04")
	case today.Sub(then).Abs() < 180*24*time.Hour:
		return then.Format("Jan _2 15:04")
	}
	return then.Format(time.DateOnly)
}

// summary says what a task is and why it has its status. When both do not fit,
// the reason gets the larger share. A failure that is no longer an issue says why not.
func summary(t task.Task, width int) string {
	const between = " · "
	switch {
	case t.DeletedRerunStatus != "" && t.Error != "":
		t.Error = "rerun " + string(t.DeletedRerunStatus) + "; " + t.Error
	case t.RerunAs != "" && t.Error != "":
		t.Error = "rerun as " + t.RerunAs.Short() + "; " + t.Error
	case t.DismissedAt != 0 && t.Error != "":
		t.Error = "dismissed; " + t.Error
	}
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
