package worktree

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/followup"
	"github.com/errand-run/errand/internal/worktree/checkout"
	"github.com/errand-run/errand/internal/worktree/patch"
	"github.com/errand-run/errand/task"
)

const (
	// keptReadings is how many changes stay parsed, for the readers who have yet to scroll through them.
	keptReadings = 4
	// maxSearched is how many of a change's files are searched for the mark of generated code.
	maxSearched = 1000
	// revisionInPlace is the one revision of work without a worktree, which cannot change once its task has ended.
	revisionInPlace = "final"
)

// Subject is the work that a person reviews: all that is in a worktree, or what one task did without one.
type Subject struct {
	// Key is the worktree's name, or else the task's id.
	Key string
	// Lead is the task that speaks for the work, and whose secrets it may show.
	Lead task.ID
	// HasAgent says that there is somebody to send comments to.
	HasAgent bool
	// Revision is a worktree's saved commit. It is empty while the files may change at any moment.
	Revision string

	record *Record
}

// Subject returns the work of a task, or of the worktree with this name, as the ledger has it.
func (w *Worktrees) Subject(ctx context.Context, lookup string) (Subject, error) {
	t, err := w.Admission.FindTask(ctx, lookup)
	if err == nil && t.Worktree == nil {
		s := Subject{Key: string(t.ID), Lead: t.ID, HasAgent: followup.Applies(t)}
		if t.Status.Terminal() {
			s.Revision = revisionInPlace
		}
		return s, nil
	}
	r, err := w.find(ctx, lookup)
	return subjectOf(r), err
}

func subjectOf(r Record) Subject {
	s := Subject{Key: r.Name, Lead: r.Lead.ID, HasAgent: r.Lead.IsAgent, record: &r}
	if !r.isLive() {
		s.Revision = r.Saved.Commit
	}
	return s
}

// Reading is a change at one moment, parsed for a person to read. Its files are shared, and must not be edited.
type Reading struct {
	Subject
	// ID asks for the same moment again.
	ID    string
	Files []patch.File
}

// Read returns a task's change as it is now. Given the id of an earlier reading it returns that one, or refuses:
// it never answers with other lines.
func (w *Worktrees) Read(ctx context.Context, lookup, id string) (Reading, error) {
	s, err := w.Subject(ctx, lookup)
	if err != nil {
		return Reading{}, err
	}
	kept, isKept := w.readings.find(s.Key, id)
	if isKept {
		return kept, nil
	}
	diff, commit, _, err := w.findDiff(ctx, lookup)
	if err != nil {
		return Reading{}, err
	}
	if s.record != nil {
		s.Revision = commit
	}
	reading := Reading{Subject: s, ID: fmt.Sprintf("%.12s-%.12s", diff.From, diff.To)}
	if id != "" && id != reading.ID {
		return Reading{}, input.Conflict("", "there is a newer change, and the rest of this one is no longer at hand")
	}
	kept, isKept = w.readings.find(s.Key, reading.ID)
	if isKept {
		reading.Files = kept.Files
		return reading, nil
	}
	if reading.Files, err = parse(ctx, diff); err != nil {
		return Reading{}, w.conflict(ctx, err)
	}
	w.readings.keep(reading)
	return reading, nil
}

func parse(ctx context.Context, diff checkout.Diff) ([]patch.File, error) {
	changed, err := diff.Files(ctx)
	if err != nil || len(changed) == 0 {
		return nil, err
	}
	var text boundedText
	if err := diff.TextPatch(ctx, &text); err != nil && !text.full {
		return nil, err
	}
	var paths []string
	for _, f := range changed[:min(len(changed), maxSearched)] {
		paths = append(paths, f.Path)
	}
	marked, _ := diff.Matching(ctx, patch.GeneratedMark, paths) // Without this, more files start unfolded.
	return patch.Parse(text.text.String(), changed, marked), ctx.Err()
}

// readings are the latest that were parsed, oldest first.
type readings struct {
	mu  sync.Mutex
	all []Reading
}

func (r *readings) find(key, id string) (Reading, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.all, func(kept Reading) bool { return kept.Key == key && kept.ID == id })
	if i < 0 {
		return Reading{}, false
	}
	return r.all[i], true
}

func (r *readings) keep(reading Reading) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.all = append(r.all, reading)
	r.all = slices.Delete(r.all, 0, max(len(r.all)-keptReadings, 0))
}

// Standing is how the work under review stands now.
type Standing struct {
	Subject
	// Work is nil if there is no worktree. It lacks ConflictsWith.
	Work *api.ReviewItem
	// Task is the lead, and Landing the latest landing. Either is zero if there is none, or it has been pruned.
	Task, Landing task.Task
	// LandingCommit is the commit that Landing was given, and IsProposal says that this was for a pull request.
	LandingCommit string
	IsProposal    bool
	// IsAsLandingLeftIt says that no file has changed since Landing ended.
	IsAsLandingLeftIt bool
	// HasUnresolved says that conflicts are left in the files, so that the work cannot land or be proposed.
	HasUnresolved bool
}

// Standing returns how a task's work stands. Like Review, it first takes up what a person has edited.
func (w *Worktrees) Standing(ctx context.Context, lookup string) (Standing, error) {
	s, err := w.Subject(ctx, lookup)
	if err != nil {
		return Standing{}, err
	}
	out := Standing{Subject: s}
	if s.record != nil {
		if out, err = w.standingOf(ctx, *s.record); err != nil {
			return out, err
		}
	}
	out.Task, _, err = w.Ledger.FindTask(ctx, out.Lead)
	return out, err
}

func (w *Worktrees) standingOf(ctx context.Context, r Record) (out Standing, err error) {
	looked := reviewed{Record: r, item: api.ReviewItem{WorktreeInfo: r.listed()}}
	if r.Busy == "" {
		if looked, err = w.review(ctx, r); err != nil {
			return out, err
		}
	}
	out = Standing{Subject: subjectOf(looked.Record), Work: &looked.item, HasUnresolved: len(looked.unresolved) > 0}
	out.IsAsLandingLeftIt = looked.LandingTree != "" && looked.LandingTree == looked.Saved.Tree
	landing, found, err := w.Ledger.FindTask(ctx, looked.Landing)
	if !found {
		return out, err
	}
	order, err := landingOf(ctx, w.Ledger.Reader, landing.ID)
	if err == nil { // A restored ledger may lack the order, and the rest is still worth showing.
		out.Landing, out.LandingCommit, out.IsProposal = landing, order.Commit, order.PullRequest
	}
	return out, ctx.Err()
}

// Title says what the work is for.
func (s Standing) Title() string {
	if s.Work != nil {
		return s.Work.Title
	}
	return describe.Title(s.Task, 200)
}

// IsAt reports whether the work is the revision that a person has read. A landing rewrites the commit that it is
// given, and that does not count once it has succeeded.
func (s Standing) IsAt(revision string) bool {
	hasLanded := s.Work != nil && s.Work.State == task.WorktreeLanded && s.Landing.Status == task.Succeeded
	return s.Revision == revision || hasLanded && s.LandingCommit == revision
}

// IsNewerThan reports whether the work has come to rest as something other than a revision.
func (s Standing) IsNewerThan(revision string) bool { return s.Revision != "" && !s.IsAt(revision) }
