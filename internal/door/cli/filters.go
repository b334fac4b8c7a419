package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

// filterHelp ends the help of each command that takes either ids or filters.
const filterHelp = `

Give ids, or filters as for errand ls, which shows what they select. With
neither, nothing is done.`

// filterFlags are the flags that select tasks.
type filterFlags struct {
	query api.TaskQuery
	limit countFlag
}

func (a *App) addFilterFlags(cmd *cobra.Command, f *filterFlags) {
	flags, q := cmd.Flags(), &f.query
	statuses := append(task.Statuses(), api.StatusBlocked)
	now := func() time.Time { return a.Now() }
	f.limit.least = 1
	flags.Var(choice(&q.Runtime, "RUNTIME", task.Runtimes()...), "runtime",
		"only one kind: cli (commands), acp (coding agents), subagent (built-in agents) or cron (jobs' runs)")
	flags.Var(choice(&q.Status, "STATUS", statuses...), "status",
		"only "+describe.Choices(statuses)+" (succeeded, but not delivered)")
	flags.Var(textFlag(&q.Batch), "batch", "only the tasks of the batch with this `ID`")
	addNameFilter(cmd, &q.Queue, "queue", "only the tasks of the queue with this `NAME`")
	addNameFilter(cmd, &q.Label, "label", "only the tasks with this `NAME` as their label")
	flags.Var(textFlag(&q.Search), "search",
		"only with all these `WORDS` or \"quoted phrases\" in the label, command, prompt, error or result")
	flags.Var(pastTimeFlag{&q.Since, now}, "since",
		"only what ended (if active: was submitted) since then, such as 1d, 18:00 or 2027-01-31")
	flags.Var(pastTimeFlag{&q.Until, now}, "until", "as --since, but before then")
	flags.Var(&f.limit, "limit", "only the newest N")
}

// addNameFilter adds a filter whose flag the command may have already, to set that name on a new task.
// The flag then sets both, and the command uses the one that applies.
func addNameFilter(cmd *cobra.Command, value *string, name, usage string) {
	setter := cmd.Flags().Lookup(name)
	if setter == nil {
		cmd.Flags().Var(textFlag(value), name, usage)
		return
	}
	setter.Value = bothFlags{textFlag(value), setter.Value}
	setter.Usage = usage + "; with ids, the " + name + " of the new tasks"
}

type bothFlags struct {
	pflag.Value
	other pflag.Value
}

func (b bothFlags) Set(text string) error { return errors.Join(b.Value.Set(text), b.other.Set(text)) }

// selection returns the tasks that a command is for. No ids and no filter is a mistake, such as an
// empty $(...), and never means all tasks.
func (f *filterFlags) selection(cmd *cobra.Command, ids []string) (api.Selection, error) {
	sel := api.Selection{IDs: ids, Filter: f.query}
	sel.Filter.Limit = f.limit.or(0)
	switch {
	case len(ids) == 0 && !sel.Filter.Filters():
		return sel, usage(cmd, "%s needs one or more task ids, or a filter such as --status, --label or --since",
			cmd.Name())
	case len(ids) > 0 && sel.Filter != (api.TaskQuery{}):
		return sel, usage(cmd, "%s takes ids or filters, not both, and %.80q was read as an id", cmd.Name(), ids[0])
	}
	return sel, nil
}

// pastTimeFlag is a time to look back to, in the caller's zone.
type pastTimeFlag struct {
	value *task.Time
	now   func() time.Time
}

func (pastTimeFlag) String() string { return "" }
func (pastTimeFlag) Type() string   { return "WHEN" }

func (p pastTimeFlag) Set(text string) error {
	at, err := schedule.ParsePast(text, "", p.now())
	*p.value = max(task.TimeOf(at), 1) // Zero would be no filter.
	return err
}

// shownRefusals is how many of the tasks that a filter could not change are named.
const shownRefusals = 10

// reportRefusals says on standard error why some tasks were left as they were, and returns the error
// that the command is to end with.
func (a *App) reportRefusals(sel api.Selection, refusals []*api.Error) error {
	if len(refusals) == 0 {
		return nil
	}
	for i, refusal := range refusals {
		if i == shownRefusals && len(sel.IDs) == 0 {
			a.note("and %d more", len(refusals)-i)
			break
		}
		a.noteError(refusal)
	}
	return exitCode(1)
}
