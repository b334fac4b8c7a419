package rundir

import (
	"path/filepath"

	"github.com/errand-run/errand/internal/worktree/checkout"
	"github.com/errand-run/errand/task"
)

// WorktreeSpec is the checkout that an attempt runs in. The shim makes it if need be.
type WorktreeSpec struct {
	checkout.Checkout
	// Setup is a shell line that prepares a new checkout.
	Setup string `json:"setup,omitempty"`
	// Landing is set if the attempt lands the checkout's work, and runs nothing but the set-up and the check.
	Landing *checkout.Landing `json:"landing,omitempty"`
}

// Work is what became of an attempt's changes to a git checkout.
type Work struct {
	// Saved is set for a worktree, and InPlace for work in the user's own checkout.
	Saved   *checkout.Saved `json:"saved,omitempty"`
	InPlace *task.Changes   `json:"inPlace,omitempty"`
	// Error says why neither could be had.
	Error string `json:"error,omitempty"`
	// Lacks says what a checkout that this attempt made is without.
	Lacks []string `json:"lacks,omitempty"`

	// Landed is the change that a landing has put on its target.
	Landed *checkout.Saved `json:"landed,omitempty"`
	// Conflicts are the files that a landing could not merge.
	Conflicts []string `json:"conflicts,omitempty"`
	// Unmarked describes those of them that have no conflict markers.
	Unmarked    string `json:"unmarked,omitempty"`
	PullRequest string `json:"pullRequest,omitempty"`
}

// Snapshots returns the directory that records what the task changes in the user's own checkout.
func (t Task) Snapshots() string { return filepath.Join(string(t), "snapshots") }
