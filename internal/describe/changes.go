package describe

import (
	"fmt"
	"strings"

	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// Changes returns the size of a change, such as "2 files, +10 -3", and says if it edits tests.
func Changes(c task.Changes) string {
	if c.Files == 0 {
		return "no changes"
	}
	text := fmt.Sprintf("%s, +%d -%d", plain.Count(c.Files, "file", "files"), c.Additions, c.Deletions)
	if c.TestFiles > 0 {
		text += ", edits tests"
	}
	return text
}

// Cost returns what work has cost, such as "$0.42", or "" if it used no model.
func Cost(u task.Usage) string {
	amount := fmt.Sprintf("$%.2f", u.Cost)
	if u.Cost < 0.01 {
		amount = fmt.Sprintf("$%.4f", u.Cost)
	}
	switch {
	case u.Cost > 0 && u.CostUnknown:
		return amount + " or more"
	case u.Cost > 0:
		return amount
	case u.CostUnknown:
		return "cost unknown"
	}
	return ""
}

// Work says what an ended task changed, how its check went and what it cost. It is empty for a
// task with neither a change nor a check to speak of.
func Work(t task.Task) string {
	var facts []string
	switch {
	case t.Status.Active(), t.Kind == task.KindSetup:
		return ""
	case t.Worktree != nil && t.Worktree.State == task.WorktreeUnsaved:
		facts = append(facts, "its work is not saved, and is only in "+t.Worktree.Path)
	case t.Changes != nil && !t.IsLanding():
		facts = append(facts, Changes(*t.Changes))
	}
	switch {
	case t.Check != nil && t.Check.Status == task.CheckPassed:
		facts = append(facts, "check passed")
	case t.Check == nil && t.Changes != nil && t.Changes.Files > 0 && !t.IsLanding():
		facts = append(facts, "no check")
	}
	if len(facts) > 0 && Cost(t.TreeUsage) != "" {
		facts = append(facts, Cost(t.TreeUsage))
	}
	if t.IsLanding() && t.Note != "" {
		facts = append(facts, t.Note)
	}
	return strings.Join(facts, "; ")
}

// savedBranch returns the branch that has a task's changes, if they wait there.
func savedBranch(t task.Task) string {
	if t.Worktree == nil || t.Worktree.State != task.WorktreeSaved {
		return ""
	}
	return t.Worktree.Branch
}
