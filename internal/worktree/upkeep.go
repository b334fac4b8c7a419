package worktree

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/worktree/checkout"
	"github.com/errand-run/errand/task"
)

// Run does upkeep at its start, whenever something is due at once, and with each period, until ctx ends.
func (w *Worktrees) Run(ctx context.Context, period func() time.Duration) {
	due, stop := w.Ledger.Watch(topicDue)
	defer stop()
	for {
		err := w.Tend(ctx)
		if err != nil && ctx.Err() == nil && !errors.Is(err, ledger.ErrUnreachable) {
			w.Log.Warn("the upkeep of worktrees was incomplete", "error", err)
		}
		select {
		case <-due:
		case <-time.After(period()):
		case <-ctx.Done():
			return
		}
	}
}

// Tend does what is due for this machine's worktrees. One's failure stops no other's turn.
func (w *Worktrees) Tend(ctx context.Context) error {
	due, err := selectRecords(ctx, w.Ledger.Reader, `WHERE due_at <= $1 AND node IN ($2, '')`,
		w.Ledger.Now(), w.Ledger.Node())
	errs := []error{err}
	for _, r := range due {
		if err := w.tend(ctx, r.Name); err != nil {
			errs = append(errs, fmt.Errorf("worktree %s: %w", r.Name, err))
		}
	}
	return errors.Join(errs...)
}

func (w *Worktrees) tend(ctx context.Context, name string) error {
	w.tending.Lock()
	defer w.tending.Unlock()
	r, err := get(ctx, w.Ledger.Reader, name)
	if errors.Is(err, ledger.ErrNotFound) || err == nil && !w.isDue(r) {
		return nil // Somebody else has seen to it meanwhile.
	}
	pause := lookAgain
	switch {
	case err != nil:
		return err
	case r.SendBack != nil:
		return w.sendBack(ctx, r)
	case !r.isPlaced(), r.Removed && r.isSettled():
		err = w.purge(ctx, r)
	case r.Removed:
		pause = lookForMerge
		_, err = w.refresh(ctx, r)
	default:
		if r, err = w.current(ctx, r); err == nil && w.isDue(r) && r.Outcome != task.WorktreeUnsaved {
			_, err = w.remove(ctx, r)
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return w.putOff(ctx, name, pause, err)
}

func (w *Worktrees) isDue(r Record) bool { return r.dueAt() != 0 && r.dueAt() <= w.Ledger.Now() }

// putOff keeps upkeep from coming straight back to a worktree that is still due, and notes why it is.
func (w *Worktrees) putOff(ctx context.Context, name string, pause time.Duration, cause error) error {
	r, err := get(ctx, w.Ledger.Reader, name)
	if errors.Is(err, ledger.ErrNotFound) || err == nil && (!w.isDue(r) || r.SendBack != nil) {
		return cause
	}
	later := w.Ledger.Now().Add(pause)
	_, err = w.change(ctx, name, func(r *Record) error {
		r.NotBefore = later
		if cause != nil {
			r.Trouble = "it is kept: " + w.Admission.Line(cause.Error())
		}
		return nil
	})
	if _, kept := errors.AsType[*checkout.KeptError](cause); kept {
		return err
	}
	return errors.Join(cause, err)
}

// purge deletes for good a worktree whose work was landed, discarded or never done.
func (w *Worktrees) purge(ctx context.Context, r Record) error {
	if r.isPlaced() {
		c := w.checkoutOf(r)
		if c.Exists() { // A restore was cut short.
			_, err := w.markRestored(ctx, r.Name)
			return err
		}
		if err := c.Purge(ctx, r.Outcome == task.WorktreeDiscarded); err != nil {
			return err
		}
	}
	return w.Ledger.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		now, err := get(ctx, tx.Reader, r.Name)
		if err != nil || now.Busy != "" {
			return err
		}
		return forget(ctx, tx, r.Name)
	})
}
