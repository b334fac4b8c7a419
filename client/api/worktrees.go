package api

import "github.com/errand-run/errand/task"

// MaxPatch is the size of the largest patch that Diff carries.
const MaxPatch = 64 << 20

// DiffQuery says how much of a diff is wanted.
type DiffQuery struct {
	// Stat leaves the patch out.
	Stat bool
}

// Diff is what a task has changed in a git checkout.
type Diff struct {
	// Commit is the saved work that is shown, for Land and Discard. It is empty for work in place, and
	// while a task is at work.
	Commit  string            `json:"commit,omitempty"`
	Changes task.Changes      `json:"changes"`
	Files   []task.FileChange `json:"files"`
	// Patch is what git apply takes.
	Patch task.OSString `json:"patch,omitempty"`
}

// WorktreeInfo is a checkout, with what is known of the work in it. It outlives its tasks.
type WorktreeInfo struct {
	task.Worktree
	// TaskID is the latest task that worked in it, and Status that task's. Either that id or Name finds it.
	TaskID task.ID     `json:"taskId"`
	Status task.Status `json:"status"`
	// Title says what the first of its tasks was for.
	Title   string       `json:"title"`
	Changes task.Changes `json:"changes"`
	Check   *task.Check  `json:"check,omitempty"`
	// Usage is that of all its tasks.
	Usage     task.Usage `json:"usage,omitzero"`
	Node      string     `json:"node,omitempty"`
	CreatedAt task.Time  `json:"createdAt"`
	// RestorableUntil is when one that was landed or discarded is deleted for good.
	RestorableUntil task.Time `json:"restorableUntil,omitempty"`
}

// WorktreeList has every worktree, oldest first.
type WorktreeList struct {
	Worktrees []WorktreeInfo `json:"worktrees"`
}

// Review has the work that waits to be landed or discarded, oldest first.
type Review struct {
	Waiting []ReviewItem `json:"waiting"`
}

// ReviewItem is a worktree that waits, and what stands in the way of landing it.
type ReviewItem struct {
	WorktreeInfo
	// Conflicts are the files in which it conflicts with its target.
	Conflicts []string `json:"conflicts,omitempty"`
	// ConflictsWith names the other waiting worktrees that it would conflict with once they have landed.
	ConflictsWith []string `json:"conflictsWith,omitempty"`
	// Problem says why its conflicts are not known.
	Problem string `json:"problem,omitempty"`
}

// Land asks for a task that puts a worktree's work on its target.
type Land struct {
	Common
	// Commit, or the start of it, is the work that was seen. If the work has changed since, the
	// request is refused. Without it, the work lands as it is now.
	Commit string `json:"commit,omitempty"`
	// Force lands work whose task did not succeed, or that is not all saved. It does not skip the check.
	Force bool `json:"force,omitempty"`
	// PullRequest pushes the work and opens a draft pull request, and leaves the target alone.
	PullRequest bool `json:"pullRequest,omitempty"`
	// Onto replaces the branch that the task came from as the target.
	Onto string `json:"onto,omitempty"`
	// Message replaces the commit message that is made from the task.
	Message string `json:"message,omitempty"`
	// Env is the caller's environment. A pull request uses it, for its logins. The check runs in the task's own.
	Env []task.OSString `json:"env,omitzero"`
}

// Discard asks for a worktree and its branch to be removed.
type Discard struct {
	// Commit is as in Land.
	Commit string `json:"commit,omitempty"`
}

// RestoreWorktree asks for a worktree to be brought back.
type RestoreWorktree struct {
	// Dir is where to look for its repository, if that has moved.
	Dir task.OSString `json:"cwd,omitempty"`
}
