package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// redrawGap bounds how often a burst of events redraws the table.
const redrawGap = 100 * time.Millisecond

func (a *App) watchCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "watch",
		Short: "Show a live table of tasks",
		Long: `Show a live table of the running, queued and latest tasks, until q or Ctrl-C.
Into a pipe or a file, print the table once and then a line for each event.`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.client()
			if err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			watch := a.watchLines
			_, ok := terminal(a.Stdout)
			if ok {
				watch = a.watchScreen
			}
			err = watch(ctx, c)
			if ctx.Err() == nil {
				return err
			}
			return nil
		},
	}
}

// overview is the top of the ledger: what runs, what is queued, then what is newest.
type overview struct {
	tasks []task.Task
	// asOf is the id of an event that is no newer than the tasks.
	asOf int64
}

func fetchOverview(ctx context.Context, c *client.Client, rows int) (o overview, err error) {
	for _, status := range []task.Status{task.Running, task.Queued, ""} {
		page, err := c.Tasks(ctx, api.TaskQuery{Status: status, Limit: min(rows, api.MaxPage)})
		if err != nil {
			return o, err
		}
		if status == task.Running {
			o.asOf = page.LastEventID
		}
		for _, t := range page.Tasks {
			if len(o.tasks) < rows &&
				!slices.ContainsFunc(o.tasks, func(seen task.Task) bool { return seen.ID == t.ID }) {
				o.tasks = append(o.tasks, t)
			}
		}
	}
	return o, nil
}

func (a *App) liveTable() *table[task.Task] {
	took := func(t task.Task) string { return describe.Took(t, a.now()) }
	return &table[task.Task]{
		screen: a.screen(), lastTitle: "Summary", last: summary,
		columns: []column[task.Task]{idColumn, kindColumn, statusColumn, {title: "Time", text: took, minRoom: 21}},
	}
}

func (a *App) watchLines(ctx context.Context, c *client.Client) error {
	o, err := fetchOverview(ctx, c, 50)
	if err == nil {
		err = a.liveTable().print(a.Stdout, o.tasks)
	}
	if err != nil {
		return err
	}
	return c.Events(ctx, api.EventQuery{After: &o.asOf}, func(e task.Event) error {
		line := fmt.Sprintf("%s %s %s %s", e.At.Time().Format(time.TimeOnly), e.TaskID.Short(), e.Status, e.Kind)
		_, err := fmt.Fprintln(a.Stdout, plain.Fit(describe.Join(line, e.Message), unboundedText))
		return err
	})
}

func (a *App) watchScreen(ctx context.Context, c *client.Client) error {
	rows := func() int { return max(1, a.screen().height-3) }
	o, err := fetchOverview(ctx, c, max(rows(), 20))
	if err != nil {
		return err
	}
	quit, restore := a.enterFullScreen()
	defer restore()
	changed, failed := make(chan struct{}, 1), make(chan error, 1)
	go func(after int64) {
		failed <- c.Events(ctx, api.EventQuery{After: &after}, func(task.Event) error {
			notifyOnce(changed)
			return nil
		})
	}(o.asOf)
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)

	for {
		a.draw(o.tasks)
		select {
		case <-quit:
			return nil
		case err := <-failed:
			return err
		case <-time.After(time.Second): // Only the times move.
			continue
		case <-resized:
		case <-changed:
			time.Sleep(redrawGap)
		}
		if o, err = fetchOverview(ctx, c, max(rows(), 20)); err != nil {
			return err
		}
	}
}

func (a *App) draw(tasks []task.Task) {
	s := a.screen()
	if s.height > 0 {
		tasks = tasks[:min(len(tasks), max(1, s.height-3))]
	}
	var b strings.Builder
	_ = a.liveTable().print(&b, tasks)
	footer := "q quits"
	if len(tasks) == 0 {
		footer = "No tasks yet. " + footer
	}
	b.WriteString("\n" + s.paint(plain.Fit(footer, max(s.width, len("q quits"))), faint))
	// Each line is cleared just before it is written again, which does not flicker.
	const home, clearLine, clearRest = "\x1b[H", "\x1b[2K", "\x1b[J"
	a.printf("%s", home+clearLine+strings.ReplaceAll(b.String(), "\n", "\r\n"+clearLine)+clearRest)
}

// enterFullScreen switches to the alternate screen, and watches the keyboard for a
// wish to quit.
func (a *App) enterFullScreen() (quit <-chan struct{}, restore func()) {
	a.printf("\x1b[?1049h\x1b[?25l")
	leave := func() { a.printf("\x1b[?25h\x1b[?1049l") }
	fd, ok := terminal(a.Stdin)
	if !ok {
		return nil, leave
	}
	cooked, err := term.MakeRaw(fd)
	if err != nil {
		return nil, leave
	}
	pressed := make(chan struct{})
	go func() {
		defer close(pressed)
		const ctrlC, ctrlD = "\x03", "\x04"
		keys := make([]byte, 64)
		for {
			if n, err := a.Stdin.Read(keys); err != nil || strings.ContainsAny(string(keys[:n]), "qQ"+ctrlC+ctrlD) {
				return
			}
		}
	}()
	return pressed, func() {
		_ = term.Restore(fd, cooked)
		leave()
	}
}
