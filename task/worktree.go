package task

// WorktreeOptions ask for work to be done in a git checkout of its own.
type WorktreeOptions struct {
	// Worktree is nil to leave the choice to the config. Base and Setup imply it.
	Worktree *bool `json:"worktree,omitempty"`
	// Base is the branch, tag or commit to start from. The default is HEAD.
	Base string `json:"base,omitempty"`
	// Setup is a shell line that prepares the checkout, in place of the one in the repository's .errand.toml.
	Setup string `json:"setup,omitempty"`
}

// WantsWorktree reports whether the options ask for a new worktree.
func (o WorktreeOptions) WantsWorktree() bool {
	return o.Worktree != nil && *o.Worktree || o.Base != "" || o.Setup != ""
}

// The kinds of task that errand makes for a worktree.
const (
	KindLand  = "land"
	KindSetup = "worktree_setup" // makes the checkout ready for a built-in agent
)

// IsLanding reports whether the task puts the work in a worktree on its target, or in a pull request.
func (t Task) IsLanding() bool { return t.Kind == KindLand && t.IsProcess() }

// Worktree is the checkout that a task was given. A task shares it with its follow-ups and its
// landings, so it describes the checkout as it is now.
type Worktree struct {
	// Name is the short id of the task that it was made for.
	Name string `json:"name"`
	// Path is the checkout's root, on the machine that ran the task.
	Path string `json:"path"`
	// Branch is where the work is saved in the user's repository. It exists once there is a change.
	Branch string `json:"branch"`
	// Base is the commit that the work is compared with. A landing moves it to the target's tip.
	Base  string        `json:"base"`
	State WorktreeState `json:"state"`
	// Commit is the saved work. Land and discard take it, to act only on what was seen.
	Commit string `json:"commit,omitempty"`
	// Target is the branch that the work lands on. It is empty if the task came from no branch.
	Target     string `json:"target,omitempty"`
	Repository string `json:"repository,omitempty"`
	// Removed says that nothing is at Path until the checkout is restored.
	Removed     bool   `json:"removed,omitempty"`
	PullRequest string `json:"pullRequest,omitempty"`
	// Note says what the checkout lacks, or what is in it that could not be saved.
	Note string `json:"note,omitempty"`
}

// WorktreeState says what has become of the work in a checkout.
type WorktreeState string

// The states of a worktree.
const (
	WorktreeActive    WorktreeState = "active"    // a task works in it, or is about to
	WorktreeSaved     WorktreeState = "saved"     // its changes wait for review
	WorktreeUnchanged WorktreeState = "unchanged" // it has no changes
	WorktreeUnsaved   WorktreeState = "unsaved"   // its work could not be saved, and is only in the checkout
	WorktreeLanding   WorktreeState = "landing"
	WorktreeLanded    WorktreeState = "landed"
	WorktreeProposed  WorktreeState = "proposed" // it is in a pull request
	WorktreeDiscarded WorktreeState = "discarded"
)

// Changes is the size of what a task changed in a git checkout.
type Changes struct {
	Files     int `json:"files"`
	Additions int `json:"additions"`
	Deletions int `json:"deletions"`
	// TestFiles counts the files among them that look like tests, and were edited or deleted.
	TestFiles int `json:"testFiles,omitempty"`
}

// FileChange is one file of a diff.
type FileChange struct {
	Path string `json:"path"`
	// From is the path before a rename.
	From      string     `json:"from,omitempty"`
	Kind      ChangeKind `json:"kind"`
	Additions int        `json:"additions"`
	Deletions int        `json:"deletions"`
	Binary    bool       `json:"binary,omitempty"`
}

// ChangeKind says what happened to a file.
type ChangeKind string

// The kinds of change.
const (
	FileAdded    ChangeKind = "added"
	FileModified ChangeKind = "modified"
	FileDeleted  ChangeKind = "deleted"
	FileRenamed  ChangeKind = "renamed"
)

// Check is the shell line that must pass after a task's work, and how it went in the latest attempt.
type Check struct {
	Command string      `json:"command"`
	Status  CheckStatus `json:"status"`
	// Output is the end of what it printed, if it has failed an agent's work.
	Output string `json:"output,omitempty"`
}

// CheckStatus says how a check went.
type CheckStatus string

// The statuses of a check.
const (
	CheckPending CheckStatus = "pending" // the task is active, and the check has no result yet
	CheckPassed  CheckStatus = "passed"
	CheckFailed  CheckStatus = "failed"
	CheckSkipped CheckStatus = "skipped" // the task ended before the check had a result
	// CheckOutdated is only in lists of worktrees: the work has changed since the check had its result.
	CheckOutdated CheckStatus = "outdated"
)
