package cli

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// addWorktreeFlags adds the flags that give work a checkout of its own.
func addWorktreeFlags(cmd *cobra.Command, options *task.WorktreeOptions) {
	flags := cmd.Flags()
	flags.BoolFunc("worktree", "work in a git checkout of its own; --worktree=false overrides the config",
		func(text string) error {
			wanted, err := strconv.ParseBool(text)
			options.Worktree = &wanted
			return err
		})
	flags.Var(textFlag(&options.Base), "base", "start the worktree from this `REF` (default HEAD)")
	flags.Var(textFlag(&options.Setup), "setup",
		"prepare the worktree with `CMD` (default setup in the repository's .errand.toml)")
}

func (a *App) reviewCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "review",
		Short: "List the changes that wait for you to merge or discard them",
		Long: `List the changes that tasks have made with --worktree, oldest first, and say if
one conflicts with its branch or with another. Read one with errand tasks diff.
Then merge it with errand tasks land, or throw it away with errand tasks discard.`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			return readAndPrint(ctx, a, func(r reader) (api.Review, error) { return r.Review(ctx) }, a.printReview)
		},
	})
}

func (a *App) printReview(review api.Review) error {
	type item = api.ReviewItem
	if len(review.Waiting) == 0 {
		a.printf("Nothing waits for review.\n")
		return nil
	}
	repositories := repositoryNames(review.Waiting)
	list := table[item]{
		screen: a.screen(),
		columns: []column[item]{
			{title: "TASK", text: func(r item) string { return r.Name }},
			{
				title: "STATUS", text: func(r item) string { return string(r.Status) },
				style: func(r item) style { return styleOf(r.Status) },
			},
			{title: "CHANGES", text: func(r item) string { return sizeOf(r.WorktreeInfo) }},
			{
				title: "CHECK", text: func(r item) string { return checkOf(r.Check) },
				style: func(r item) style { return styleOf(checkOf(r.Check)) },
			},
			{title: "COST", text: func(r item) string { return describe.Cost(r.Usage) }, sparse: true, minRoom: 12},
			{title: "REPOSITORY", text: func(r item) string { return repositories[r.Repository] }, sparse: true},
			{title: "TARGET", text: func(r item) string { return r.Target }, maxWidth: 24, minRoom: 30},
			{title: "CONFLICTS", text: conflictsOf, style: func(item) style { return yellow }, maxWidth: 30},
		},
		lastTitle: "WORK",
		last:      func(r item, width int) string { return plain.Fit(r.Title, width) },
	}
	if err := list.print(a.Stdout, review.Waiting); err != nil {
		return err
	}
	a.printf("\n")
	var notes []string
	withNote := map[string][]string{} // Tasks that were started together often have the same.
	for _, r := range review.Waiting {
		if len(r.Conflicts) > 0 {
			a.printf("%s conflicts with %s in %s\n", r.Name, plain.Line(r.Target),
				plain.Fit(strings.Join(r.Conflicts, ", "), 200))
		}
		if r.Problem != "" && !strings.Contains(r.Note, r.Problem) {
			a.printf("%s: %s\n", r.Name, plain.Line(r.Problem))
		}
		if r.Note != "" && withNote[r.Note] == nil {
			notes = append(notes, r.Note)
		}
		withNote[r.Note] = append(withNote[r.Note], r.Name)
	}
	for _, note := range notes {
		a.printf("%s: %s\n", strings.Join(withNote[note], ", "), plain.Text(note))
	}
	a.printf("Read one with errand tasks diff ID, and then land or discard it.\n")
	return nil
}

// repositoryNames tells the repositories of some changes apart, by path: with the directory's name, or the
// whole path if another has that name. It is empty if there is only one.
func repositoryNames(items []api.ReviewItem) map[string]string {
	names, uses := map[string]string{}, map[string]int{}
	for _, item := range items {
		if item.Repository != "" && names[item.Repository] == "" {
			names[item.Repository] = filepath.Base(item.Repository)
			uses[names[item.Repository]]++
		}
	}
	if len(names) == 1 {
		return nil
	}
	for path, name := range names {
		if uses[name] > 1 {
			names[path] = path
		}
	}
	return names
}

func sizeOf(w api.WorktreeInfo) string {
	if w.State == task.WorktreeUnsaved {
		return "not saved"
	}
	return describe.Changes(w.Changes)
}

func checkOf(check *task.Check) string {
	if check == nil {
		return "none"
	}
	return string(check.Status)
}

func conflictsOf(r api.ReviewItem) string {
	switch {
	case len(r.Conflicts) > 0:
		return r.Target
	case len(r.ConflictsWith) > 0:
		return strings.Join(r.ConflictsWith, ", ")
	case r.Problem != "":
		return "unknown"
	}
	return ""
}

func (a *App) worktreesCommand() *cobra.Command {
	cmd := a.worktreesListCommand()
	cmd.Use, cmd.Short = "worktrees", "Find tasks' checkouts, and bring them back"
	cmd.Long = `A worktree is the git checkout that a task gets with --worktree. On its own,
worktrees is worktrees list. An ID is that of any task that worked there, even
after that task was deleted.`
	cmd.AddCommand(a.worktreesListCommand(), a.worktreePathCommand(), a.restoreWorktreeCommand())
	return cmd
}

func (a *App) worktreesListCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "list",
		Short: "List worktrees, oldest first",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			return readAndPrint(ctx, a, func(r reader) (api.WorktreeList, error) { return r.Worktrees(ctx) },
				a.printWorktrees)
		},
	})
}

func (a *App) printWorktrees(all api.WorktreeList) error {
	if len(all.Worktrees) == 0 {
		a.printf("No worktrees. Give a task one with --worktree.\n")
		return nil
	}
	now := a.now()
	list := table[api.WorktreeInfo]{
		screen: a.screen(),
		columns: []column[api.WorktreeInfo]{
			{title: "TASK", text: func(w api.WorktreeInfo) string { return w.Name }},
			{
				title: "STATE", text: func(w api.WorktreeInfo) string { return string(w.State) },
				style: func(w api.WorktreeInfo) style { return styleOf(w.State) },
			},
			{title: "CHECKOUT", text: func(w api.WorktreeInfo) string {
				if w.Removed {
					return "removed"
				}
				return "on disk"
			}},
			{title: "CHANGES", text: sizeOf, minRoom: 16},
			{title: "MADE", text: func(w api.WorktreeInfo) string { return distance(w.CreatedAt, now) }, minRoom: 24},
			{title: "NODE", text: func(w api.WorktreeInfo) string { return w.Node }, sparse: true},
			{title: "REPOSITORY", text: func(w api.WorktreeInfo) string { return w.Repository }, minRoom: 30},
		},
		lastTitle: "WORK",
		last:      func(w api.WorktreeInfo, width int) string { return plain.Fit(w.Title, width) },
	}
	return list.print(a.Stdout, all.Worktrees)
}

func (a *App) worktreePathCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:     "path ID",
		Short:   "Print where a task's checkout is",
		Example: `  cd "$(errand worktrees path 3f2a)"`,
		Args:    oneTask,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			return readAndPrint(ctx, a, func(r reader) (api.WorktreeInfo, error) { return r.Worktree(ctx, args[0]) },
				a.printPath)
		},
	})
}

func (a *App) printPath(w api.WorktreeInfo) error {
	switch {
	case w.Removed:
		return &api.Error{
			Message: "the checkout of task " + w.Name + " has been removed", Hint: "errand worktrees restore " + w.Name,
		}
	case w.Path == "":
		return fmt.Errorf("task %s has no checkout yet, as no node has taken it", w.Name)
	}
	_, err := fmt.Fprintln(a.Stdout, w.Path)
	return err
}

func (a *App) restoreWorktreeCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "restore ID",
		Short: "Bring back a checkout that was removed or discarded",
		Long: `Bring back a checkout that was removed or discarded, and print its path. If its
repository has moved, run this in the repository's new place.`,
		Args: oneTask,
		RunE: func(cmd *cobra.Command, args []string) error {
			here, _ := workDir("") // It matters only if the repository has moved.
			return requestAndPrint(a, func(c *client.Client) (api.WorktreeInfo, error) {
				return c.RestoreWorktree(cmd.Context(), args[0], api.RestoreWorktree{Dir: here})
			}, a.printPath)
		},
	})
}

// addWork adds what a task changed, and how its check went, to the lines of its record.
func (r record) addWork(t task.Task) {
	if t.Check != nil {
		r.addStyled("check", fmt.Sprintf("%s (%s)", t.Check.Status, t.Check.Command), styleOf(t.Check.Status))
	}
	if t.Changes != nil {
		r.add("changes", describe.Changes(*t.Changes))
	}
	w := t.Worktree
	if w == nil {
		return
	}
	path := w.Path
	if w.Removed {
		path += " (removed)"
	}
	r.add("worktree", path)
	r.addStyled("worktree.state", string(w.State), styleOf(w.State))
	r.add("worktree.branch", w.Branch)
	r.add("worktree.base", w.Base)
	r.add("worktree.target", w.Target)
	r.add("pullRequest", w.PullRequest)
	r.addStyled("worktree.note", w.Note, yellow)
}
