// Package importer brings OpenClaw's tasks, flows and cron jobs into a ledger.
//
// A source is only read, even while OpenClaw has it open. Its tables are taken
// as they are, whichever version wrote them. Each record gets the repairs that
// OpenClaw 2026.9.6 makes on load, and keeps a note of every value that was
// changed or has no place here. A bad row or file is reported, and the rest
// arrives. An import can be repeated, or interrupted and run again.
package importer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// MaxRowBytes is the size of the largest row that is imported, counting all of
// its values. A larger one is skipped and reported.
const MaxRowBytes = 8 << 20

// sharedFile replaced the two older files, which OpenClaw calls sidecars.
const sharedFile = "openclaw.sqlite"

// Find returns OpenClaw's stores in a state root, the shared file first.
// dir may also be the folder that holds one of them, or a file, whatever its name.
func Find(dir string) []string {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return []string{dir}
	}
	var found []string
	for _, name := range []string{"state/" + sharedFile, "tasks/runs.sqlite", "flows/registry.sqlite", jobsFile} {
		for _, path := range []string{filepath.Join(dir, name), filepath.Join(dir, filepath.Base(name))} {
			// A path that may not be looked at is listed, so that Import says why.
			if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
				found = append(found, path)
				break
			}
		}
	}
	return found
}

// Import reads the files at paths into the ledger. When two have the same id,
// the shared file wins, and otherwise the earlier path. What is wrong with a
// file or a row is in the report; the error is the ledger's or the context's,
// and the report then covers what had arrived.
func Import(ctx context.Context, l *ledger.Ledger, retention task.Retention, paths []string) (Report, error) {
	host, _ := os.Hostname() // With no name, no task is taken to have run here.
	im := &importer{
		ledger: l, retention: retention, now: l.Now(), host: host, orphans: map[task.FlowID]task.Time{},
		report: Report{Sources: []Source{}, Skipped: []Problem{}, Damaged: []Problem{}},
	}
	isShared := func(path string) bool { return filepath.Base(path) == sharedFile }
	shared := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !isShared(path) })
	for _, path := range append(shared, slices.DeleteFunc(slices.Clone(paths), isShared)...) {
		if isJobsFile(path) {
			continue // It is for ImportJobs.
		}
		err := im.importFile(ctx, path)
		im.report.Sources = append(im.report.Sources, Source{Path: path})
		if failure, ok := errors.AsType[ledgerError](err); ok {
			return im.report, fmt.Errorf("import %s: %w", path, failure.error)
		}
		if ctx.Err() != nil {
			return im.report, fmt.Errorf("import %s: %w", path, ctx.Err())
		}
		if err != nil {
			im.report.Sources[len(im.report.Sources)-1].Error = plain.Line(err.Error())
		}
	}
	return im.report, nil
}

// ledgerError is a failure on our side, which ends the whole import.
type ledgerError struct{ error }

// importer is one run of Import.
type importer struct {
	ledger    *ledger.Ledger
	retention task.Retention
	now       task.Time
	host      string
	// orphans has, by flow, the end of each task that endOrphan cancelled.
	orphans map[task.FlowID]task.Time
	report  Report
}

func (im *importer) importFile(ctx context.Context, path string) error {
	src, err := openSource(ctx, path)
	if err != nil {
		return err
	}
	defer src.close()
	jobs, _ := findTable(ctx, src.tx, "cron_jobs", "job_id")
	if src.tasks == nil && src.flows == nil && jobs == nil {
		return errors.New(
			"it is an SQLite database, but has neither of OpenClaw's tables task_runs and flow_runs; check the path")
	}

	// One table's trouble must not keep the other from arriving.
	tasksErr := copyTable(ctx, im, src, src.tasks, im.taskKind(src))
	if _, ours := errors.AsType[ledgerError](tasksErr); ours || errors.Is(tasksErr, errChanged) {
		return tasksErr
	}
	flowsErr := copyTable(ctx, im, src, src.flows, im.flowKind())
	if tasksErr != nil && flowsErr != nil {
		return fmt.Errorf("%w; also, %w", tasksErr, flowsErr)
	}
	return errors.Join(tasksErr, flowsErr)
}

// kind is what differs between tasks and flows on their way in.
type kind[T any] struct {
	name     string
	counts   *Counts
	required []string // the columns without which no row is a record
	convert  func(context.Context, *row) T
	// store returns the ids of the records that were new.
	store func(context.Context, []T) ([]string, error)
}

// A batch is one transaction. A small one holds up no other writer for long.
const (
	batchRows  = 200
	batchBytes = 4 << 20
)

// copyTable streams a table, which may be nil, into the ledger.
func copyTable[T any](ctx context.Context, im *importer, src *source, from *table, k kind[T]) error {
	if from == nil {
		return nil
	}
	missing := slices.DeleteFunc(slices.Clone(k.required), from.has)
	if len(missing) > 0 {
		return fmt.Errorf("its table %s lacks %s, so no %s in it can be read; check that OpenClaw wrote the file",
			from.name, strings.Join(missing, ", "), k.name)
	}

	var (
		records []T
		rows    = map[string]*row{}
		size    int64
	)
	flush := func() error {
		if err := src.checkUnchanged(); err != nil || len(records) == 0 {
			return err
		}
		added, err := k.store(ctx, records)
		if err != nil {
			return ledgerError{err}
		}
		k.counts.Imported += len(added)
		k.counts.AlreadyThere += len(records) - len(added)
		for _, id := range added {
			im.report.countImported(k.name, k.counts, rows[id])
		}
		records, size = nil, 0
		clear(rows)
		return nil
	}

	damage, err := from.each(ctx, func(r *row) error {
		var record T
		if r.unusable == "" {
			record = k.convert(ctx, r)
		}
		if r.unusable != "" {
			im.report.skipped(k.name, k.counts, r)
			return nil
		}
		if rows[r.id] == nil {
			rows[r.id] = r
		}
		records, size = append(records, record), size+r.size
		if len(records) < batchRows && size < batchBytes {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	if err != nil {
		return err
	}
	return damage
}
