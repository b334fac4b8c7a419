// Package digest sums up a period for a person who has been away. It uses no model.
package digest

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

const (
	// DefaultPeriod is how far back a digest goes, unless it is told.
	DefaultPeriod = 24 * time.Hour
	// maxEntries is how many tasks of one list a digest names.
	maxEntries = 10
	pageSize   = 500
)

// Sources are where a digest's facts come from.
type Sources struct {
	Ledger *ledger.Ledger
	// Problems returns what needs a person, besides approvals.
	Problems func(context.Context) ([]string, error)
	// Review returns the work that waits to be landed.
	Review func(context.Context) (api.Review, error)
}

// Query selects what a digest covers.
type Query struct {
	Since task.Time
	// SessionKey, if set, keeps it to the tasks of that conversation.
	SessionKey string
	// Audience, if set, leaves out the tasks of other people's conversations.
	Audience *Audience
}

func (q Query) covers(t task.Task) bool {
	if t.IsJobRun() && t.Status == task.Succeeded && t.RunDetail().Payload == task.PayloadDigest {
		return false // An earlier digest is no news.
	}
	return q.SessionKey == "" || t.RequesterSessionKey == q.SessionKey
}

// Make returns a digest.
func (s Sources) Make(ctx context.Context, q Query) (api.Digest, error) {
	none := api.DigestTasks{Latest: []api.DigestEntry{}}
	d := api.Digest{
		Since:  cmp.Or(q.Since, s.Ledger.Now().Add(-DefaultPeriod)),
		Asking: none, Failed: none, Succeeded: none, Problems: []string{}, Review: []api.ReviewItem{},
	}
	filter := &audienceFilter{ledger: s.Ledger, audience: q.Audience, showsBelow: map[task.ID]bool{}}
	err := cmp.Or(s.addActive(ctx, &d, q, filter), s.addEnded(ctx, &d, q, filter), s.addReview(ctx, &d, q, filter))
	if err := cmp.Or(err, filter.err); err != nil {
		return d, err
	}
	if q.SessionKey != "" {
		return d, nil
	}
	problems, err := s.Problems(ctx)
	d.Problems = append(d.Problems, problems...)
	return d, err
}

// forEachTask calls add for the tasks of a paged list, until that reports false.
func forEachTask(page func(after ledger.Cursor) (ledger.Listing, error), add func(task.Task) (more bool)) error {
	for after := (ledger.Cursor{}); ; {
		listing, err := page(after)
		for _, t := range listing.Tasks {
			if !add(t) {
				return nil
			}
		}
		after = listing.Next
		if err != nil || after == (ledger.Cursor{}) {
			return err
		}
	}
}

func (s Sources) addActive(ctx context.Context, d *api.Digest, q Query, filter *audienceFilter) error {
	asking := func(after ledger.Cursor) (ledger.Listing, error) {
		return s.Ledger.Asking(ctx, ledger.Selection{}, after, pageSize)
	}
	err := forEachTask(asking, func(t task.Task) bool {
		if q.covers(t) && filter.shows(ctx, t) {
			addEntry(&d.Asking, t)
		}
		return true
	})
	if err != nil || q.SessionKey != "" {
		return err
	}
	running, runningErr := s.Ledger.Active(ctx, ledger.Selection{}, task.Running, ledger.Cursor{}, 0)
	queued, queuedErr := s.Ledger.Active(ctx, ledger.Selection{}, task.Queued, ledger.Cursor{}, 0)
	d.Running, d.Queued = running.Total, queued.Total
	return cmp.Or(runningErr, queuedErr)
}

func (s Sources) addEnded(ctx context.Context, d *api.Digest, q Query, filter *audienceFilter) error {
	ended := func(after ledger.Cursor) (ledger.Listing, error) {
		return s.Ledger.Finished(ctx, ledger.Selection{}, "", after, pageSize)
	}
	return forEachTask(ended, func(t task.Task) bool {
		if t.EndedAt >= d.Since && q.covers(t) && filter.shows(ctx, t) {
			addOutcome(d, t)
		}
		return cmp.Or(t.EndedAt, t.CreatedAt) >= d.Since // That is the list's order. A damaged row may have no end.
	})
}

func addOutcome(d *api.Digest, t task.Task) {
	d.Usage = d.Usage.Plus(t.Usage)
	isPart := t.IsStep() || t.InBatch() || t.IsExecCall() || t.IsJobApproval() || t.IsToolApproval()
	switch {
	case isPart:
	case t.Status == task.Succeeded:
		addEntry(&d.Succeeded, t)
	case t.Status == task.Cancelled:
		d.Cancelled++
	case !t.WasDealtWith(): // A batch counts here, in place of its members.
		addEntry(&d.Failed, t)
	}
}

// addEntry adds a task to a list that has the later ones already.
func addEntry(list *api.DigestTasks, t task.Task) {
	list.Count++
	sameJob := slices.IndexFunc(list.Latest, func(e api.DigestEntry) bool {
		return t.IsJobRun() && t.Status.Terminal() && e.Task.IsJobRun() && e.Task.SourceID == t.SourceID
	})
	switch {
	case sameJob >= 0:
		list.Latest[sameJob].Times++
	case len(list.Latest) < maxEntries:
		list.Latest = append(list.Latest, api.DigestEntry{Task: t, Times: 1})
	}
}

func (s Sources) addReview(ctx context.Context, d *api.Digest, q Query, filter *audienceFilter) error {
	review, err := s.Review(ctx)
	for _, item := range review.Waiting {
		t, _, findErr := s.Ledger.FindTask(ctx, item.TaskID)
		if findErr != nil {
			return findErr
		}
		if q.covers(t) && filter.shows(ctx, t) {
			d.Review = append(d.Review, item)
		}
	}
	return err
}
