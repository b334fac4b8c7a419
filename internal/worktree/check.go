package worktree

import (
	"github.com/errand-run/errand/internal/worktree/checkout"
	"github.com/errand-run/errand/task"
)

// A check's result belongs to the files that it ran on. It stands for as long as the work has those files,
// whichever tasks come and go.

func isResult(status task.CheckStatus) bool {
	return status == task.CheckPassed || status == task.CheckFailed
}

// recordCheck takes note of how a check went on the files of the latest save or, if that is stale, of the next.
func (r *Record) recordCheck(check task.Check) {
	isSameCommand := r.Check != nil && r.Check.Command == check.Command
	if isSameCommand && !isResult(check.Status) {
		return
	}
	tree := r.Saved.Tree
	if r.Stale {
		tree = ""
	}
	isRepeat := isSameCommand && r.Check.Status == check.Status && r.CheckedTree == tree
	if isRepeat && check.Output == "" { // A landing's check prints to the landing's log.
		check.Output = r.Check.Output
	}
	r.Check, r.CheckedTree = &check, tree
}

// attachCheck gives a result the files that it has been waiting for.
func (r *Record) attachCheck(saved checkout.Saved) {
	if r.Stale && r.CheckedTree == "" {
		r.CheckedTree = saved.Tree
	}
}

// currentCheck returns the check, without its result if that is about other files.
func (r Record) currentCheck() *task.Check {
	awaitsSave := r.Stale && r.CheckedTree == ""
	if r.Check == nil || !isResult(r.Check.Status) || awaitsSave || r.CheckedTree == r.Saved.Tree {
		return r.Check
	}
	return &task.Check{Command: r.Check.Command, Status: task.CheckOutdated}
}
