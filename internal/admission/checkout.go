package admission

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// Checkouts decides which git checkout work runs in.
type Checkouts interface {
	// Place completes a draft that is otherwise ready. It changes nothing until the draft is stored.
	Place(ctx context.Context, spec Spec, d *Draft) error
	// Holds reports whether a directory is in a worktree.
	Holds(dir string) bool
}

func (a *Admitter) place(ctx context.Context, spec Spec, d *Draft) error {
	if a.Checkouts == nil {
		return nil
	}
	spec.Request = d.private.Request // With its defaults.
	return a.Checkouts.Place(ctx, spec, d)
}

// CheckWorktree refuses options of a worktree that are wrong in any repository.
func CheckWorktree(o task.WorktreeOptions) error {
	switch {
	case o.Worktree != nil && !*o.Worktree && (o.Base != "" || o.Setup != ""):
		return input.Invalid("a base and a set-up are for a worktree; leave them out, or ask for one")
	case o.Base != "" && strings.TrimSpace(o.Base) == "":
		return input.Invalid("the base is blank; give a branch, a tag or a commit, or leave it out")
	}
	return cmp.Or(
		checkStrings("the base or the set-up", []string{o.Base, o.Setup}),
		input.CheckSize("the base", len(o.Base), input.MaxName),
		input.CheckSize("the set-up", len(o.Setup), maxCheck))
}

// ContinueIn has the work go on in the worktree of an earlier task, if that had one. Whatever follows
// up on a task calls it, since that task's own request would make a new worktree.
func (s *Spec) ContinueIn(earlier task.Task) {
	if earlier.Worktree != nil && earlier.Worktree.Path != "" {
		s.Dir, s.WorktreeOptions = task.OSString(earlier.Dir), task.WorktreeOptions{}
	}
}

// Following returns the spec for other work that runs where and as an earlier task did, such as the
// landing of its changes. s is the spec that repeats that task. The caller adds the work.
func (s Spec) Following(earlier task.Task) Spec {
	next := s.Child("")
	next.ContinueIn(earlier)
	return next
}

// startAfresh has a request for a new worktree name the user's directory. A built-in agent's names the worktree.
func (s *Spec) startAfresh(earlier task.Task) {
	if !s.WantsWorktree() || !earlier.IsBuiltinAgent() || earlier.Worktree == nil {
		return
	}
	if subdir, err := filepath.Rel(earlier.Worktree.Path, string(s.Dir)); err == nil && filepath.IsLocal(subdir) {
		s.Dir = task.OSString(filepath.Join(earlier.Worktree.Repository, subdir))
	}
}

// Sibling returns an earlier member of the same batch, or nil.
func (s Spec) Sibling() *Draft { return s.sibling }

// Env returns the environment that the draft's work is to have, or nil if it was given none.
func (d *Draft) Env() []string { return d.env }

// SetDir moves the draft's work to another directory.
func (d *Draft) SetDir(dir string) {
	d.private.Request.Dir, d.Request.Dir, d.Task.Dir = task.OSString(dir), task.OSString(dir), plain.Text(dir)
}
