package checkout

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/errand-run/errand/internal/external/git"
)

// ConflictsFile lists, at the root of a checkout, the conflicts that git cannot mark in the files
// themselves, as in a binary or a deleted file. Such a file looks resolved though nobody has chosen a
// side, so the work does not land until somebody has deleted the list.
const ConflictsFile = "ERRAND-CONFLICTS.txt"

// markConflicts returns the trial's tree, with a ConflictsFile if it needs one, and that file's text.
func (c Checkout) markConflicts(ctx context.Context, trial Trial, work string) (tree, list string, err error) {
	marked, err := c.store().Paths(ctx, trial.Onto, trial.Tree, "-G"+git.ConflictMarker)
	if err != nil {
		return "", "", err
	}
	lines := unmarkedConflicts(trial.Merge, marked)
	if len(lines) == 0 {
		return trial.Tree, "", nil
	}
	list = fmt.Sprintf("These conflicts have no markers, so a file may look right and lack one side's change.\n"+
		"The task's versions are in commit %s, and the target's in commit %s.\n"+
		"To take one, run: git checkout COMMIT -- PATH\n"+
		"Make each path what it should be, or delete it. Then delete %s, or the work cannot land.\n\n%s\n",
		work, trial.Onto, ConflictsFile, strings.Join(lines, "\n"))
	blob, err := c.store().Feed(ctx, list, "hash-object", "-w", "--stdin")
	if err != nil {
		return "", "", err
	}
	entries, err := c.store().List(ctx, "ls-tree", "-z", "--full-tree", trial.Tree)
	if err != nil {
		return "", "", err
	}
	entries = slices.DeleteFunc(entries, func(entry string) bool {
		return strings.HasSuffix(entry, "\t"+ConflictsFile)
	})
	entries = append(entries, "100644 blob "+blob+"\t"+ConflictsFile)
	tree, err = c.store().Feed(ctx, git.JoinNUL(entries), "mktree", "-z", "--missing") // A partial clone lacks some.
	return tree, list, err
}

// unmarkedConflicts describes the conflicts that markers do not show. Each line starts with a quoted path.
func unmarkedConflicts(merge git.Merge, marked []string) (lines []string) {
	described := setOf(marked)
	for _, reason := range merge.Reasons {
		if !reason.InContent || !described[reason.Path] {
			lines = append(lines, strconv.Quote(reason.Path)+": "+strings.Join(strings.Fields(reason.Text), " "))
			described[reason.Path] = true
		}
	}
	for _, path := range merge.Conflicts {
		if !described[path] {
			lines = append(lines, strconv.Quote(path)+": it could not be merged")
		}
	}
	return lines
}

// Unresolved are the files in which an earlier landing left conflicts that nobody has resolved.
type Unresolved struct {
	// Marked have conflict markers, and Listed are in the ConflictsFile.
	Marked, Listed []string
}

// RequireResolved fails if conflicts are left in saved work, which then cannot land.
func (c Checkout) RequireResolved(ctx context.Context, saved Saved) error {
	left, err := c.Unresolved(ctx, saved)
	switch {
	case len(left.Listed) > 0:
		return fmt.Errorf("conflicts are left in %s; ask the agent to resolve them, or do as %s says",
			git.Names(left.Listed), filepath.Join(c.Path(), ConflictsFile))
	case len(left.Marked) > 0:
		return fmt.Errorf("conflict markers are left in %s; ask the agent to resolve them, or edit the files in %s",
			git.Names(left.Marked), c.Path())
	}
	return err
}

// Unresolved returns the conflicts that are left in saved work.
func (c Checkout) Unresolved(ctx context.Context, saved Saved) (Unresolved, error) {
	var left Unresolved
	var added []string
	err := together(
		func() (err error) {
			left.Marked, err = c.store().Paths(ctx, saved.Base, saved.Commit, "-G"+git.ConflictMarker)
			return err
		},
		func() (err error) {
			added, err = c.store().Paths(ctx, saved.Base, saved.Commit, "--diff-filter=AM")
			return err
		},
	)
	if err != nil || !slices.Contains(added, ConflictsFile) {
		return left, err
	}
	list, err := c.store().Run(ctx, "cat-file", "blob", saved.Commit+":"+ConflictsFile)
	for line := range strings.Lines(list) {
		quoted, _ := strconv.QuotedPrefix(line)
		if path, err := strconv.Unquote(quoted); err == nil {
			left.Listed = append(left.Listed, path)
		}
	}
	if len(left.Listed) == 0 {
		left.Listed = []string{ConflictsFile}
	}
	slices.Sort(left.Listed)
	left.Listed = slices.Compact(left.Listed)
	return left, err
}
