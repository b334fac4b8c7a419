package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// Restore replaces a root's ledger with a backup, brought up to date from the run directories.
type Restore struct {
	Root home.Root
	// File is the backup. The default is the newest daily one that is sound or, with none, an empty ledger.
	File string
	// Open opens a ledger with all of the features' hooks, and with no effect on any other file.
	Open func(ctx context.Context, path string) (*ledger.Ledger, error)
	// Secrets are the gateway's own.
	Secrets secret.Set
}

// Report says what a restore has done.
type Report struct {
	// From is the backup, and is empty if there was none.
	From string `json:"from"`
	// Damaged are the newer backups that could not be used.
	Damaged []string `json:"damagedBackups,omitempty"`
	// Aside is the directory that now has the old ledger, if there was one.
	Aside string `json:"movedAside,omitempty"`
	// Later counts the tasks that the backup did not have.
	Later int `json:"laterTasks"`
	// Unknown are those that had not started, and whose directories do not say what they were to do.
	Unknown []task.ID `json:"unknownTasks,omitempty"`
	// Running and Queued count the tasks that go on, and Lost those that the restore had to give up.
	Running int `json:"running"`
	Queued  int `json:"queued"`
	Lost    int `json:"lost"`
	// Jobs counts the cron jobs, and PausedJobs names the one-shots that may have run already.
	Jobs       int      `json:"jobs"`
	PausedJobs []string `json:"pausedJobs,omitempty"`
	// JobsWithoutSecrets names the jobs that are paused because their secrets are gone.
	JobsWithoutSecrets []string `json:"jobsWithoutSecrets,omitempty"`
}

// CheckFile refuses a File that cannot be restored. It changes nothing.
func (r Restore) CheckFile(ctx context.Context) error {
	if r.File == "" {
		return nil
	}
	if info, err := os.Stat(r.File); err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("there is no file %s; name a backup, or name none for the newest daily one", r.File)
	}
	dir, err := os.MkdirTemp(filepath.Dir(r.Root.Ledger()), "checking-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	l, err := r.openBackup(ctx, dir, &Report{})
	if err != nil {
		return err
	}
	return l.Close()
}

// CheckNeeded refuses a restore that names no File though the ledger is sound. That would undo up
// to a day for no reason.
func (r Restore) CheckNeeded(ctx context.Context) error {
	if r.File != "" {
		return nil
	}
	backups := List(r.Root)
	if _, err := os.Stat(r.Root.Ledger()); errors.Is(err, fs.ErrNotExist) {
		runs, _ := os.ReadDir(r.Root.Runs())
		if len(backups) == 0 && len(runs) == 0 {
			return fmt.Errorf("%s has no ledger, backup or task to restore; set %s to the state root that has them",
				r.Root, home.EnvStateDir)
		}
		return nil
	}
	l, err := r.openSound(ctx, r.Root.Ledger())
	if errors.Is(err, sqldb.ErrDamaged) {
		return nil
	}
	if err != nil {
		return err
	}
	defer l.Close()
	used, err := l.Number(ctx, `SELECT last_event_id + (SELECT COUNT(*) FROM cron_jobs) FROM event_counter`)
	if err != nil || used == 0 { // An empty one stands in for one that was deleted.
		return err
	}
	example := "FILE"
	if len(backups) > 0 {
		example = backups[0]
	}
	return fmt.Errorf("the ledger %s is not damaged, so nothing was restored; "+
		"to go back to a backup all the same, name it: errand restore %s", r.Root.Ledger(), example)
}

// Run restores. The caller must hold the gateway's lock.
//
// The new ledger is built apart, and the run directories are only read. So after a crash the root
// has its old ledger, the whole new one, or one that reads as damaged, and the restore can be repeated.
func (r Restore) Run(ctx context.Context) (Report, error) {
	var report Report
	staging := filepath.Join(filepath.Dir(r.Root.Ledger()), "restoring")
	defer os.RemoveAll(staging)
	l, err := r.openBackup(ctx, staging, &report)
	if err != nil {
		return report, err
	}
	defer l.Close()
	runs, runsErr := readRuns(r.Root.Runs(), r.Secrets)
	revoked, revokedErr := readRevocations(r.Root)
	if err := errors.Join(runsErr, revokedErr); err != nil {
		return report, err
	}
	err = l.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		u := update{
			tx: tx, runs: runs, revoked: revoked, report: &report,
			journal: ledger.Journal(r.Root.Journal()), jobs: cron.Restore{Root: r.Root},
		}
		return u.apply(ctx)
	})
	if err != nil {
		return report, fmt.Errorf("bring the backup up to date: %w", err)
	}
	finished := filepath.Join(staging, "finished.sqlite") // A copy is one synced file, with no WAL.
	if err := l.Backup(ctx, finished); err != nil {
		return report, err
	}
	seam.At(seam.RestoreBuilt)
	report.Aside, err = replaceLedger(r.Root.Ledger(), finished, l.Now().Time())
	return report, err
}

// openBackup opens a copy, in dir, of the backup to restore.
func (r Restore) openBackup(ctx context.Context, dir string, report *Report) (*ledger.Ledger, error) {
	candidates := append(List(r.Root), "")
	if r.File != "" {
		candidates = []string{r.File}
	}
	for _, file := range candidates {
		path := filepath.Join(dir, filepath.Base(r.Root.Ledger()))
		if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
			return nil, err
		}
		if file != "" {
			// A ledger that was copied by hand may have its latest commits in a WAL.
			walErr := ignoreMissing(copyFile(file+"-wal", path+"-wal"))
			if err := errors.Join(copyFile(file, path), walErr); err != nil {
				return nil, err
			}
		}
		l, err := r.openSound(ctx, path)
		if errors.Is(err, sqldb.ErrNewer) {
			return nil, fmt.Errorf("%s was written by a newer errand; upgrade errand", file)
		}
		if !errors.Is(err, sqldb.ErrDamaged) {
			report.From = file
			return l, err
		}
		report.Damaged = append(report.Damaged, file)
	}
	return nil, fmt.Errorf("%s is damaged or is not a ledger, so nothing was restored; name another backup", r.File)
}

func (r Restore) openSound(ctx context.Context, path string) (*ledger.Ledger, error) {
	l, err := r.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	if err := l.Verify(ctx, true); err != nil {
		_ = l.Close()
		return nil, err
	}
	return l, nil
}

// replaceLedger moves the ledger at path aside, and puts next there. It returns where the old one is.
//
// The path never lacks a file, or any command would start an empty ledger. Nor does the new ledger
// ever meet the old one's WAL, which SQLite would apply to it. In between, the path has an empty
// file, which every command refuses as damaged.
func replaceLedger(path, next string, now time.Time) (aside string, err error) {
	state := filepath.Dir(path)
	if hasContent(path) || hasContent(path+"-wal") {
		if aside, err = os.MkdirTemp(state, "damaged-"+now.UTC().Format("20060102T150405Z")+"-"); err != nil {
			return "", err
		}
		for _, file := range []string{path, path + "-wal"} {
			if err := ignoreMissing(linkOrCopy(file, filepath.Join(aside, filepath.Base(file)))); err != nil {
				return "", err
			}
		}
		if err := errors.Join(durable.Sync(aside), durable.Sync(state)); err != nil {
			return "", err
		}
	}
	if err := durable.WriteFile(path, nil); err != nil {
		return aside, err
	}
	seam.At(seam.LedgerSetAside)
	if err := errors.Join(os.RemoveAll(path+"-wal"), os.RemoveAll(path+"-shm"), durable.Sync(state)); err != nil {
		return aside, err
	}
	if err := os.Rename(next, path); err != nil {
		return aside, err
	}
	return aside, durable.Sync(state)
}

func hasContent(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Size() > 0
}

func linkOrCopy(from, to string) error {
	if os.Link(from, to) == nil {
		return nil
	}
	return copyFile(from, to)
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Sync(), target.Close())
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
