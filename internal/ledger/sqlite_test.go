package ledger_test

import (
	"bytes"
	"database/sql"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

// files is a ledger's bytes on disk.
type files struct{ DB, WAL []byte }

func readFiles(path string) files {
	db, _ := os.ReadFile(path) // A missing file compares as an empty one.
	wal, _ := os.ReadFile(path + "-wal")
	return files{db, wal}
}

func (f files) equal(other files) bool {
	return bytes.Equal(f.DB, other.DB) && bytes.Equal(f.WAL, other.WAL)
}

// write puts the files in a new directory, as a crash would have left them.
func (f files) write(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "errand.sqlite")
	got(0, os.WriteFile(path, f.DB, 0o600)).must(t)
	if f.WAL != nil {
		got(0, os.WriteFile(path+"-wal", f.WAL, 0o600)).must(t)
	}
	return path
}

// at returns a world for the file at path, which it has not opened as a ledger.
func at(t *testing.T, path string) world {
	db := got(sql.Open("sqlite", path)).must(t)
	t.Cleanup(func() { same(t, "closing", db.Close(), nil) })
	return world{&ledgertest.Fixture{Clock: &ledgertest.Clock{}, DB: db, Path: path}, t, t.Context()}
}

// openLogged opens the world's ledger, and returns what that logged.
func (w world) openLogged(t *testing.T) string {
	var log strings.Builder
	opts := w.Options()
	opts.Log = slog.New(slog.NewTextHandler(&log, nil))
	w.Ledger = got(ledger.Open(w.ctx, w.Path, opts)).must(t)
	t.Cleanup(func() { w.ok(w.Close()) })
	return log.String()
}

func large(a *ledger.Admission) { a.Task.Text = strings.Repeat("x", 200_000) }

func TestALedgerThatCannotBeTrustedIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	w.admit("old", large)
	w.ok(w.Shrink(w.ctx))
	w.admit("in the WAL")
	live := readFiles(w.Path)
	w.sql(`INSERT INTO errand_migrations (version_id, is_applied) VALUES ($1, 1)`, ledger.SchemaVersion+1)
	newer := readFiles(w.Path)
	w.sql(`DELETE FROM errand_migrations WHERE version_id > 0`)
	unversioned := readFiles(w.Path)
	w.sql(`DROP TABLE errand_migrations`)
	foreign := readFiles(w.Path)
	garbage := bytes.Repeat([]byte("not a database. "), 1024)

	for name, c := range map[string]struct {
		files
		want error
	}{
		"newer":                 {newer, ledger.ErrNewer},
		"without a version":     {unversioned, ledger.ErrDamaged},
		"another program's":     {foreign, ledger.ErrDamaged},
		"garbage":               {files{garbage, nil}, ledger.ErrDamaged},
		"garbage with a WAL":    {files{garbage, live.WAL}, ledger.ErrDamaged},
		"empty":                 {files{nil, live.WAL}, ledger.ErrDamaged},
		"one byte":              {files{live.DB[:1], live.WAL}, ledger.ErrDamaged},
		"cut short":             {files{live.DB[:len(live.DB)-8192], nil}, ledger.ErrDamaged},
		"cut in its last page":  {files{live.DB[:len(live.DB)-100], nil}, ledger.ErrDamaged},
		"cut to a page and WAL": {files{live.DB[:4096], live.WAL}, ledger.ErrDamaged},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := c.write(t)
			opened := got(ledger.Open(t.Context(), path, w.Options()))
			if opened.err == nil {
				defer opened.value.Close()
			}
			opened.is(t, c.want)
			same(t, "file and WAL unchanged", readFiles(path).equal(c.files), true)
		})
	}
}

func TestVerifyFindsDamageDeepInTheFile(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	w.admit("t", large)
	w.ok(w.Verify(w.ctx, true))
	w.ok(w.Shrink(w.ctx))
	zeroed := readFiles(w.Path)
	clear(zeroed.DB[len(zeroed.DB)-5*4096:])
	w.admit("in the WAL", large)
	cut := readFiles(w.Path)
	cut.DB = cut.DB[:len(cut.DB)-5*4096]

	for _, damaged := range []files{zeroed, cut} {
		w := at(t, damaged.write(t))
		w.openLogged(t)
		got(0, w.Verify(w.ctx, false)).is(t, ledger.ErrDamaged)
		w.ok(w.Close())
		same(t, "file and WAL unchanged", readFiles(w.Path).equal(damaged), true)
	}
}

func TestWhatWasAdmittedSurvivesACrash(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	admitted := w.admit("t")
	w = at(t, readFiles(w.Path).write(t))
	w.openLogged(t)
	same(t, "the task", w.task("t"), admitted)
	same(t, "claimed", w.claim(1), []task.ID{"t"})
}

func TestAWALWithoutItsLedgerIsSetAsideWithAWarning(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	w.admit("t")
	left := readFiles(w.Path)
	w = at(t, left.write(t))
	w.ok(os.Remove(w.Path))
	same(t, "warned", strings.Contains(w.openLogged(t), w.Path+"-wal.orphan"), true)
	same(t, "kept", bytes.Equal(got(os.ReadFile(w.Path+"-wal.orphan")).must(t), left.WAL), true)
	same(t, "tasks", w.list(ledger.Filter{}), nil)
}

func TestMigrationKeepsEverythingAndABackup(t *testing.T) {
	t.Parallel()
	for name, leftovers := range map[string][]string{
		"at the first try":            nil,
		"after a try that was killed": {".v1.bak.tmp", ".v1.bak"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := at(t, filepath.Join(t.TempDir(), "errand.sqlite"))
			w.ok(ledger.CreateAt(w.ctx, w.Path, 1))
			w.sql(`INSERT INTO task_runs (task_id, runtime, owner_key, scope_kind, task, status, delivery_status,
				notify_policy, created_at)
				VALUES ('t', 'cli', '', 'system', 'true', 'failed', 'pending', 'done_only', 1)`)
			w.sql(`INSERT INTO task_outbox (event_id, task_id, destination, type, task_json, at, owed_since)
				VALUES (1, 't', $1, 'task.failed', '{}', 1, 1)`, hook)
			for _, suffix := range leftovers {
				w.ok(os.WriteFile(w.Path+suffix, []byte("half"), 0o600))
			}
			if leftovers != nil {
				// The name of the migration's last table is taken, so it stops there.
				w.sql(`CREATE TABLE imports (x)`)
				if _, err := ledger.Open(w.ctx, w.Path, w.Options()); err == nil {
					t.Fatal("the migration did not stop")
				}
				w.sql(`DROP TABLE imports`)
			}

			const counts = `"1 tasks, 0 events, 1 notices, 0 jobs, 0 flows"`
			log := w.openLogged(t)
			if !strings.Contains(log, "before="+counts+" after="+counts) {
				t.Errorf("the log lacks the counts: %s", log)
			}
			same(t, "notices", w.deliverAll(), []string{"t task.failed"})
			w.createFlow("f")
			same(t, "the backup's mode", got(os.Stat(w.Path+".v1.bak")).must(t).Mode(), fs.FileMode(0o600))
			same(t, "the backup's version and task", at(t, w.Path+".v1.bak").column(
				`SELECT MAX(version_id) FROM errand_migrations UNION ALL SELECT task_id FROM task_runs`),
				[]string{"1", "t"})
			same(t, "the log of the next start", at(t, w.Path).openLogged(t), "")
		})
	}
}

func TestFirstOpensThatRaceShareOnePrivateLedger(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "a dir? #1 100%")
	got(0, os.Mkdir(dir, 0o700)).must(t)
	f := &ledgertest.Fixture{Clock: &ledgertest.Clock{}, Path: filepath.Join(dir, "errand.sqlite")}
	got(0, os.WriteFile(f.Path+".tmp", []byte("left by a crash"), 0o600)).must(t)
	errs := make([]error, 6)
	var wg sync.WaitGroup
	for i := range errs {
		wg.Go(func() {
			var l *ledger.Ledger
			l, errs[i] = ledger.Open(t.Context(), f.Path, f.Options())
			if errs[i] == nil {
				defer l.Close()
				_, errs[i] = l.Admit(t.Context(), admission(task.ID(fmt.Sprint("t", i))))
			}
		})
	}
	wg.Wait()
	same(t, "errors", errs, make([]error, len(errs)))
	f.Ledger = f.OpenAgain(t)
	same(t, "tasks", len(world{f, t, t.Context()}.claim(10)), len(errs))

	modes := map[string]fs.FileMode{}
	for _, entry := range got(os.ReadDir(dir)).must(t) {
		modes[entry.Name()] = got(entry.Info()).must(t).Mode()
	}
	same(t, "files", modes, map[string]fs.FileMode{
		"errand.sqlite":     0o600,
		"errand.sqlite-wal": 0o600,
		"errand.sqlite-shm": 0o600,
	})
}

func TestAFullDiskRefusesWritesUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	seen := w.run("running", notify(task.DoneOnly))
	end := task.Ending{Status: task.Succeeded, Summary: strings.Repeat("x", 200_000)}
	w.ok(w.Pragma(w.ctx, `PRAGMA max_page_count = 1`)) // SQLite raises it to the present size.
	got(w.Admit(w.ctx, admission("refused", large))).is(t, ledger.ErrDiskFull)
	got(w.EndAttempt(w.ctx, seen, end, ledger.Progress{})).is(t, ledger.ErrDiskFull)
	errs := w.CommitAsGroup(w.ctx, ledger.Change{Admit: admission("small")}, ledger.Change{
		Admit: admission("large", large),
	})
	got(0, errs[1]).is(t, ledger.ErrDiskFull)
	same(t, "the small task is stored if and only if it was accepted",
		len(w.list(ledger.Filter{Status: task.Queued})) == 1, errs[0] == nil)
	same(t, "the running task", w.task("running"), seen)

	w.ok(w.Pragma(w.ctx, `PRAGMA max_page_count = 1000000`))
	got(w.EndAttempt(w.ctx, seen, end, ledger.Progress{})).must(t)
	same(t, "notices", w.deliverAll(), []string{"running task.succeeded"})
	w.ok(w.Verify(w.ctx, true))
}

func TestShrinkGivesBackWhatWasPruned(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	empty := len(readFiles(w.Path).DB)
	for _, id := range []task.ID{"first", "second"} {
		big := imported(id, task.Failed)
		big.Task.Text = strings.Repeat("x", 4_500_000) // More than one step frees.
		w.importTasks(big)
		w.ok(w.Checkpoint(w.ctx))
		same(t, "the file grew", len(readFiles(w.Path).DB) > len(big.Task.Text), true)
		w.Clock.Advance(ledgertest.KeepEnded)
		w.sweep()
		w.ok(w.Shrink(w.ctx))
		after := readFiles(w.Path)
		same(t, "the sizes of file and WAL", []int{len(after.DB), len(after.WAL)}, []int{empty, 0})
	}
}
