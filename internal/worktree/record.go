package worktree

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/worktree/checkout"
	"github.com/errand-run/errand/task"
)

// How long things are kept. docs/worktrees.md lists these.
const (
	// keepUnchanged and keepSaved are how long an idle checkout stays on disk. A landed one goes at once.
	keepUnchanged = time.Hour
	keepSaved     = 7 * 24 * time.Hour
	// keepRestorable is how long work that was landed or discarded can be restored.
	keepRestorable = 30 * 24 * time.Hour
	// lookAgain is the pause before upkeep repeats what could not be done, and lookForMerge the pause
	// between its looks at whether removed work has reached its target.
	lookAgain    = 15 * time.Minute
	lookForMerge = 24 * time.Hour
)

// maxNote bounds what is said of a worktree.
const maxNote = 1000

// Record is what the ledger knows of a worktree.
type Record struct {
	Name string `json:"-"`
	// Node has the checkout. It is empty outside a fleet.
	Node      string    `json:"-"`
	CreatedAt task.Time `json:"-"`

	// Checkout has only a name until the worktree is placed on a machine.
	Checkout checkout.Checkout `json:"checkout"`
	// Setup is masked, as is all of the ledger.
	Setup string `json:"setup,omitempty"`
	// Sandbox is that of its sandboxed tasks. What they wrote stays confined, in the check of a landing too.
	Sandbox task.Confinement `json:"sandbox,omitzero"`
	// Title and Message are made from its first task, for lists and for the commit.
	Title   string `json:"title"`
	Message string `json:"message"`
	// HasAnswer says that Message ends with the answer of the first agent that succeeded.
	HasAnswer bool `json:"hasAnswer,omitempty"`

	// Lead is the latest task that a person would say did the work: not a landing, a step or a child.
	Lead Lead `json:"lead"`
	// Check is the latest that the work had, and CheckedBy the task that had it.
	Check     *task.Check `json:"check,omitempty"`
	CheckedBy task.ID     `json:"checkedBy,omitempty"`
	// CheckedTree is the files that Check's result is about. It is empty until those have been saved.
	CheckedTree string     `json:"checkedTree,omitempty"`
	Usage       task.Usage `json:"usage,omitzero"`

	// Outcome is what has become of the work, as of DecidedAt. Busy overrides it while tasks are active.
	Outcome   task.WorktreeState `json:"outcome"`
	DecidedAt task.Time          `json:"decidedAt"`
	Busy      task.WorktreeState `json:"busy,omitempty"`
	// Saved is the latest save or, once that has landed, the change that landed.
	Saved checkout.Saved `json:"saved"`
	// Stale says that a task has ended and not saved, as a built-in agent does.
	Stale   bool `json:"stale,omitempty"`
	Removed bool `json:"removed,omitempty"`
	// Lacks says what the checkout was made without, and Trouble why it cannot be saved or removed.
	Lacks   []string `json:"lacks,omitempty"`
	Trouble string   `json:"trouble,omitempty"`
	// RestoredAt is when a person last asked for the checkout, which keeps it on disk for a while.
	RestoredAt task.Time `json:"restoredAt,omitempty"`
	// NotBefore puts off upkeep's next look.
	NotBefore task.Time `json:"notBefore,omitempty"`

	// Landing is the latest landing's task, and LandingTree the files as it left them.
	Landing     task.ID `json:"landing,omitempty"`
	LandingTree string  `json:"landingTree,omitempty"`
	PullRequest string  `json:"pullRequest,omitempty"`
	// SendBack is set from the failure of a landing until the agent's follow-up is stored.
	SendBack *SendBack `json:"sendBack,omitempty"`
}

// Lead is what is kept of a task after it is pruned.
type Lead struct {
	ID     task.ID     `json:"taskId"`
	Status task.Status `json:"status"`
	// IsAgent says that it can be asked to mend its work.
	IsAgent bool `json:"isAgent,omitempty"`
}

func (r Record) isPlaced() bool { return r.Checkout.Dir != "" }

func (r Record) sameAs(other Record) bool { return reflect.DeepEqual(r, other) }

func (r Record) state() task.WorktreeState {
	if r.Stale || r.SendBack != nil {
		return cmp.Or(r.Busy, task.WorktreeActive)
	}
	return cmp.Or(r.Busy, r.Outcome)
}

// isLive reports whether the work is what the checkout holds at this moment, and not a saved commit.
func (r Record) isLive() bool {
	return r.Busy == task.WorktreeActive || r.Outcome == task.WorktreeUnsaved
}

// isSettled reports whether nothing in the worktree waits for anybody.
func (r Record) isSettled() bool {
	return slices.Contains([]task.WorktreeState{task.WorktreeLanded, task.WorktreeDiscarded, task.WorktreeUnchanged},
		r.Outcome)
}

// recordSave takes note of what the user's repository now has.
func (r *Record) recordSave(saved checkout.Saved) {
	r.attachCheck(saved)
	hasWork := saved.Changes.Files > 0 || len(saved.Unsaved) > 0
	// Only a landing moves the base up to the saved work. This finds one whose shim died before it could say so.
	justLanded := saved.Commit == saved.Base && saved.Base != r.Saved.Base && r.Saved.Changes.Files > 0
	if r.Outcome == task.WorktreeUnsaved {
		r.Trouble = ""
	}
	switch {
	case !hasWork && (r.Outcome == task.WorktreeLanded || justLanded):
		r.Outcome = task.WorktreeLanded
		return // What landed stays on show.
	case !hasWork:
		r.Outcome = task.WorktreeUnchanged
	case r.Outcome != task.WorktreeProposed || saved.Commit != r.Saved.Commit:
		r.Outcome = task.WorktreeSaved
	}
	r.Saved = saved
}

func (r *Record) recordLanding(landed checkout.Saved) {
	r.attachCheck(landed)
	r.Outcome, r.Saved, r.Trouble, r.RestoredAt = task.WorktreeLanded, landed, "", 0
}

// recordFailure takes note of a save that failed. With the checkout off the disk, nothing is at stake.
func (r *Record) recordFailure(reason string) {
	r.Trouble = reason
	if !r.Removed && r.Outcome != task.WorktreeLanded {
		r.Outcome = task.WorktreeUnsaved
	}
}

// dueAt returns when upkeep has something to do for the worktree, or zero for never.
func (r Record) dueAt() task.Time {
	var wait time.Duration
	switch {
	case r.Busy != "":
		return 0
	case r.Stale, r.SendBack != nil:
	case r.Removed && r.isSettled():
		wait = keepRestorable
	case r.Removed:
		wait = lookForMerge
	case r.RestoredAt != 0 && r.Outcome != task.WorktreeDiscarded:
		return max(max(r.RestoredAt, r.DecidedAt).Add(keepSaved), r.NotBefore)
	case r.Outcome == task.WorktreeUnchanged:
		wait = keepUnchanged
	case r.Outcome == task.WorktreeSaved, r.Outcome == task.WorktreeProposed:
		wait = keepSaved
	}
	return max(r.DecidedAt.Add(wait), r.NotBefore)
}

// view returns the worktree as its tasks show it.
func (r Record) view() task.Worktree {
	view := task.Worktree{
		Name: r.Name, Branch: r.Checkout.Branch(), Base: r.Saved.Base, Commit: r.Saved.Commit, State: r.state(),
		Target: r.Checkout.Target, Repository: r.Checkout.Repo.Root, Removed: r.Removed, PullRequest: r.PullRequest,
	}
	if r.isPlaced() {
		view.Path = r.Checkout.Path()
	}
	notes := slices.Concat(r.Lacks, r.Saved.Notes)
	if len(r.Saved.Unsaved) > 0 {
		notes = slices.Insert(notes, 0, "not saved: "+strings.Join(r.Saved.Unsaved, "; "))
	}
	if r.Trouble != "" {
		notes = slices.Insert(notes, 0, r.Trouble)
	}
	view.Note = plain.Cut(plain.Line(strings.Join(notes, "; ")), maxNote)
	return view
}

// changes returns the size of the work, or nil if that is not known.
func (r Record) changes() *task.Changes {
	if r.Stale || r.Outcome == task.WorktreeUnsaved || r.Busy != "" && r.Saved.Changes.Files == 0 {
		return nil
	}
	return new(r.Saved.Changes)
}

// listed returns the worktree as lists show it.
func (r Record) listed() api.WorktreeInfo {
	listed := api.WorktreeInfo{
		Worktree: r.view(), TaskID: r.Lead.ID, Status: r.Lead.Status, Title: r.Title, Changes: r.Saved.Changes,
		Check: r.currentCheck(), Usage: r.Usage, Node: r.Node, CreatedAt: r.CreatedAt,
	}
	if r.isSettled() && r.Busy == "" {
		listed.RestorableUntil = r.DecidedAt.Add(keepRestorable)
	}
	return listed
}
