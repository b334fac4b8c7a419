// Package backup is the way back from a damaged SQLite ledger. It keeps a daily copy of the ledger
// and a journal in each task's directory, and builds a new ledger from the two.
package backup

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/service/tokens"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/task"
)

const (
	// daysKept is how many daily backups there are.
	daysKept = 3
	// nameLayout gives a backup the date that it was made on, in UTC.
	nameLayout = "errand-2006-01-02.sqlite"
	// firstCheck keeps the first backup out of the gateway's start.
	firstCheck = 5 * time.Second
	// retryAfter keeps a disk with no room for a backup from being filled again at every check.
	retryAfter = time.Hour
)

// List returns the paths of a root's daily backups, the newest first.
func List(root home.Root) []string {
	entries, _ := os.ReadDir(root.Backups()) // With no directory there are none.
	var paths []string
	for _, entry := range slices.Backward(entries) {
		if _, err := time.Parse(nameLayout, entry.Name()); err == nil {
			paths = append(paths, filepath.Join(root.Backups(), entry.Name()))
		}
	}
	return paths
}

func failureFile(root home.Root) string { return filepath.Join(root.Backups(), "failure") }

// Failure returns why the latest daily backup could not be made, or "" if it was.
func Failure(root home.Root) string {
	cause, _ := os.ReadFile(failureFile(root))
	return string(cause)
}

// Daily makes a root's daily backups.
type Daily struct {
	Root   home.Root
	Ledger *ledger.Ledger
	// Period returns the time between two checks for whether a backup is due.
	Period func() time.Duration
	Log    *slog.Logger

	// saved describes the jobs and tokens in today's backup. It is nil until that is known.
	saved *setup
}

// setup changes whenever a job or a token is added, edited or removed.
type setup struct {
	count     int64
	changedAt task.Time
}

// Run makes backups until ctx ends.
func (d *Daily) Run(ctx context.Context) {
	revoked, stop := d.Ledger.Watch(tokens.Revoked)
	defer stop()
	timer := time.NewTimer(min(d.Period(), firstCheck))
	defer timer.Stop()
	for {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-revoked:
			err = d.saveRevocations(ctx)
		case <-timer.C:
			err = errors.Join(d.saveRevocations(ctx), d.Check(ctx))
			timer.Reset(d.Period())
			if err == nil {
				_ = os.Remove(failureFile(d.Root)) // There is seldom one.
			} else if ctx.Err() == nil {
				timer.Reset(retryAfter)
				_ = os.WriteFile(failureFile(d.Root), []byte(err.Error()), 0o600) // The log has it too.
			}
		}
		if err != nil && ctx.Err() == nil {
			d.Log.Warn("cannot back up the ledger", "error", err)
		}
	}
}

// Check makes today's backup if there is none, or if jobs or tokens have changed since it was
// made. Unlike tasks, those leave nothing in the run directories to restore them from.
func (d *Daily) Check(ctx context.Context) error {
	current, _, err := sqldb.First(ctx, d.Ledger,
		func(s *setup) []any { return []any{sqldb.Number(&s.count), sqldb.OptNumber(&s.changedAt)} },
		`SELECT COUNT(*), MAX(at) FROM (SELECT updated_at AS at FROM cron_jobs
			UNION ALL SELECT COALESCE(revoked_at, created_at) FROM api_tokens) changes`)
	if err != nil {
		return err
	}
	// A ledger that was deleted comes back empty, and must not push the good backups out.
	if lastEvent, err := d.Ledger.LastEventID(ctx); err != nil || lastEvent == 0 && current.count == 0 {
		return err
	}
	path := filepath.Join(d.Root.Backups(), d.Ledger.Now().Time().UTC().Format(nameLayout))
	if info, err := os.Stat(path); err == nil {
		if d.saved == nil && current.changedAt < task.TimeOf(info.ModTime()) {
			d.saved = &current
		}
		if d.saved != nil && *d.saved == current {
			return nil
		}
	}
	if err := d.write(ctx, path); err != nil {
		return err
	}
	d.saved = &current
	// A clock that was once far ahead leaves backups that sort before today's.
	older := slices.DeleteFunc(List(d.Root), func(other string) bool { return other == path })
	for _, old := range older[min(len(older), daysKept-1):] {
		err = errors.Join(err, os.Remove(old))
	}
	return err
}

// write replaces the backup at path, only once the new one is whole.
func (d *Daily) write(ctx context.Context, path string) error {
	next := filepath.Join(d.Root.Backups(), "next.sqlite")
	if err := errors.Join(durable.MkdirAll(d.Root.Backups()), os.RemoveAll(next)); err != nil {
		return err
	}
	if err := d.Ledger.Backup(ctx, next); err != nil {
		return err
	}
	if err := os.Rename(next, path); err != nil {
		return err
	}
	return durable.Sync(d.Root.Backups())
}

// revocationsFile lists the ids of revoked tokens, so that no restore makes one valid again.
func revocationsFile(root home.Root) string { return filepath.Join(root.Backups(), "revoked-tokens") }

func readRevocations(root home.Root) ([]string, error) {
	data, err := os.ReadFile(revocationsFile(root))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return strings.Fields(string(data)), err
}

func (d *Daily) saveRevocations(ctx context.Context) error {
	known, readErr := readRevocations(d.Root)
	ids, err := sqldb.All(ctx, d.Ledger, sqldb.OneText[string],
		`SELECT token_id FROM api_tokens WHERE revoked_at IS NOT NULL`)
	if err = errors.Join(err, readErr); err != nil {
		return err
	}
	ids = append(ids, known...)
	slices.Sort(ids)
	ids = slices.Compact(ids)
	if len(ids) == len(known) {
		return nil
	}
	if err := durable.MkdirAll(d.Root.Backups()); err != nil {
		return err
	}
	return durable.WriteFile(revocationsFile(d.Root), []byte(strings.Join(ids, "\n")+"\n"))
}
