package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/batch"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// shownFailures is how many of a batch's failures --wait names.
const shownFailures = 100

// eachFlags turn a request into a batch.
type eachFlags struct {
	file string
	nul  bool
}

func addEachFlags(cmd *cobra.Command, f *eachFlags) {
	cmd.Flags().Var(pathFlag(&f.file), "each",
		"make a task for each line of `FILE`, which {} stands for; - is standard input")
	cmd.Flags().BoolVarP(&f.nul, "null", "0", false, "with --each, split at NUL bytes, as find -print0 writes them")
}

func (a *App) readItems(f eachFlags) ([]string, error) {
	name, from := "standard input", a.Stdin
	if f.file != "-" {
		file, err := os.Open(f.file)
		if err != nil {
			return nil, fmt.Errorf("--each takes a file with an item on each line: %w", err)
		}
		defer file.Close()
		name, from = f.file, file
	}
	read := batch.ReadLines
	if f.nul {
		read = batch.ReadNulSeparated
	}
	items, err := read(from)
	if err == nil && len(items) == 0 {
		err = errors.New("it is empty, so nothing was started")
	}
	if err != nil {
		return nil, fmt.Errorf("the list in %s: %w", name, err)
	}
	padded := slices.IndexFunc(items, func(item string) bool { return item != strings.TrimSpace(item) })
	if padded >= 0 && !f.nul {
		a.note("the line %.80q begins or ends with white space, which stays a part of its argument", items[padded])
	}
	return items, nil
}

// submitWork stores one task or, with --each, a batch.
func (a *App) submitWork(ctx context.Context, f workFlags, in api.Submit) error {
	if f.each.file == "" && f.each.nul {
		return errors.New("-0 says how to read the list of --each; give that too")
	}
	if f.each.file == "" {
		return a.submit(ctx, f.startFlags, in)
	}
	items, err := a.readItems(f.each)
	if err != nil {
		return err
	}
	c, err := a.client()
	if err != nil {
		return err
	}
	following := a.followContext(ctx, f.wait)
	in.TaskID = task.ID(uuid.NewString())
	stored, err := c.SubmitBatch(ctx, api.SubmitBatch{Submit: in, Items: task.OSStrings(items)})
	if err != nil {
		return err
	}
	own := stored.Task
	a.explainSubmission(f.startFlags, in.TaskID, own)
	if own.ID == in.TaskID {
		a.explainFirst(ctx, c, f.startFlags, in, stored.TaskIDs[0])
	}
	if f.wait {
		return a.awaitBatch(following, c, own, len(in.Command) == 0)
	}
	if a.json {
		err = a.printBatch(ctx, c, own)
	} else {
		err = a.printIDs(stored)
	}
	if err != nil {
		return fmt.Errorf("batch %s was accepted, but that could not be printed: %w", own.ID, err)
	}
	return nil
}

// explainFirst says what holds a new batch's first task up, as the same then goes for the others.
func (a *App) explainFirst(ctx context.Context, c *client.Client, f startFlags, in api.Submit, id task.ID) {
	first, err := c.Task(ctx, string(id))
	if err != nil {
		return // The batch is stored all the same.
	}
	if first.IsHeldBack() || first.WaitCause == task.WaitNoNode {
		a.note("the first task waits for %s", plain.Line(first.WaitingFor))
	}
	if mayAskPermission(in, first) && !a.willAsk(f) {
		a.note("if an agent asks permission, answer with errand tasks approve ID or errand tasks deny ID\n" +
			"  An unanswered request is denied in the end; --approve all or none answers in advance.")
	}
}

func (a *App) printIDs(stored api.Batch) error {
	var lines strings.Builder
	for _, id := range stored.TaskIDs {
		lines.WriteString(string(id) + "\n")
	}
	_, err := fmt.Fprint(a.Stdout, lines.String())
	_, visible := terminal(a.Stderr)
	if visible {
		a.note("task %[1]s stands for the whole batch, as in errand tasks wait %[1]s", stored.Task.ID.Short())
	}
	return err
}

// printBatch prints a batch's own task, and the others in the order of their items.
func (a *App) printBatch(ctx context.Context, c *client.Client, own task.Task) error {
	members, err := membersOf(ctx, c, own)
	if err != nil {
		return err
	}
	return printJSON(a.Stdout, struct {
		Batch task.Task   `json:"batch"`
		Count int         `json:"count"`
		Tasks []task.Task `json:"tasks"`
	}{own, len(members), members})
}

func membersOf(ctx context.Context, c *client.Client, own task.Task) (members []task.Task, err error) {
	query := api.TaskQuery{Batch: string(own.ID), Limit: api.MaxPage}
	for {
		page, err := c.Tasks(ctx, query)
		members, query.Cursor = append(members, page.Tasks...), page.NextCursor
		if err != nil || query.Cursor == "" {
			slices.Reverse(members)
			return members, err
		}
	}
}

// awaitBatch shows a batch's progress until it has ended, and then names what did not succeed.
func (a *App) awaitBatch(ctx context.Context, c *client.Client, own task.Task, hasAgents bool) error {
	id := own.ID.Short()
	stopAsking := inBackground(ctx, func(ctx context.Context) {
		if hasAgents {
			a.promptForApprovals(ctx, c, own.ID)
		}
	})
	stopDrawing := inBackground(ctx, func(ctx context.Context) { a.showProgress(ctx, c, own, hasAgents) })
	ended, err := c.Wait(ctx, string(own.ID))
	stopDrawing()
	stopAsking()
	switch {
	case err != nil && ctx.Err() != nil:
		fmt.Fprintln(a.Stderr)
		a.note("detached; batch %[1]s goes on.\n  To get back:  errand tasks wait %[1]s\n"+
			"  To stop it:   errand tasks cancel %[1]s", id)
		return exitCode(exitInterrupted)
	case err != nil:
		return fmt.Errorf("batch %s goes on, but cannot be followed: %w", id, err)
	case a.json:
		err = a.printBatch(ctx, c, ended)
	default:
		err = a.printOutcome(ctx, c, ended)
	}
	if err == nil && ended.Status != task.Succeeded {
		return exitCode(1)
	}
	return err
}

// printOutcome names a batch's failures, and counts its ends.
func (a *App) printOutcome(ctx context.Context, c *client.Client, own task.Task) error {
	id := own.ID.Short()
	if own.Status != task.Succeeded {
		members, err := membersOf(ctx, c, own)
		if err != nil {
			return err
		}
		a.printFailures(slices.DeleteFunc(members, func(t task.Task) bool {
			withBatch := t.Status == task.Cancelled && own.CancelRequestedAt != 0
			return t.Status == task.Succeeded || withBatch
		}))
	}
	a.note("batch %s ended after %s: %s", id, describe.Took(own, own.EndedAt), describe.BatchCounts(own.Batch))
	if own.Batch.Failed > 0 {
		fmt.Fprintf(a.Stderr, "  To see a task's output:  errand tasks logs ID\n"+
			"  To list the tasks:       errand tasks list --batch %[1]s\n"+
			"  To run the failed again: errand tasks rerun --batch %[1]s --status failed\n", id)
	}
	return nil
}

func (a *App) printFailures(failures []task.Task) {
	for _, t := range failures[:min(len(failures), shownFailures)] {
		fmt.Fprintf(a.Stderr, "✗ %s  %s  %s\n", t.ID.Short(), plain.Fit(t.BatchItem, 200),
			cmp.Or(describe.Why(t, 200), describe.Status(t.Status)))
	}
	if len(failures) > shownFailures {
		fmt.Fprintf(a.Stderr, "  and %d more\n", len(failures)-shownFailures)
	}
}
