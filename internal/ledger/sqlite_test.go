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
	"github.com/errand-run/errand/internal/sqldb"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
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
	Got(0, os.WriteFile(path, f.DB, 0o600)).Must(t)
	if f.WAL != nil {
		Got(0, os.WriteFile(path+"-wal", f.WAL, 0o600)).Must(t)
	}
	return path
}

// at returns a world for the file at path, which it has not opened as a ledger.
func at(t *testing.T, path string) world {
	db := Got(sql.Open("sqlite", path)).Must(t)
	t.Cleanup(func() { Same(t, "closing", db.Close(), nil) })
	return world{NewWorld(t, &Fixture{Clock: &Clock{}, DB: db, Path: path})}
}

// openLogged opens the world's ledger, and returns what that logged.
func (w world) openLogged(t *testing.T) string {
	var log strings.Builder
	opts := w.Options()
	opts.Log = slog.New(slog.NewTextHandler(&log, nil))
	w.Ledger = Got(ledger.Open(w.Ctx, w.Path, opts)).Must(t)
	t.Cleanup(func() { w.OK(w.Close()) })
	return log.String()
}

func large(a *ledger.Admission) { a.Task.Text = strings.Repeat("x", 200_000) }

func TestALedgerThatCannotBeTrustedIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	w.MustAdmit("old", large)
	w.OK(w.Shrink(w.Ctx))
	w.MustAdmit("in the WAL")
	live := readFiles(w.Path)
	w.SQL(`INSERT INTO errand_migrations (version_id, is_applied) VALUES ($1, 1)`, sqldb.SchemaVersion+1)
	newer := readFiles(w.Path)
	w.SQL(`DELETE FROM errand_migrations WHERE version_id > 0`)
	unversioned := readFiles(w.Path)
	w.SQL(`DROP TABLE errand_migrations`)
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
			opened := Got(ledger.Open(t.Context(), path, w.Options()))
			if opened.Err == nil {
				defer opened.Value.Close()
			}
			opened.Is(t, c.want)
			Same(t, "file and WAL unchanged", readFiles(path).equal(c.files), true)
		})
	}
}

func TestVerifyFindsDamageDeepInTheFile(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	w.MustAdmit("t", large)
	w.OK(w.Verify(w.Ctx, true))
	w.OK(w.Shrink(w.Ctx))
	zeroed := readFiles(w.Path)
	clear(zeroed.DB[len(zeroed.DB)-5*4096:])
	w.MustAdmit("in the WAL", large)
	cut := readFiles(w.Path)
	cut.DB = cut.DB[:len(cut.DB)-5*4096]

	for _, damaged := range []files{zeroed, cut} {
		w := at(t, damaged.write(t))
		w.openLogged(t)
		Got(0, w.Verify(w.Ctx, false)).Is(t, ledger.ErrDamaged)
		w.OK(w.Close())
		Same(t, "file and WAL unchanged", readFiles(w.Path).equal(damaged), true)
	}
}

func TestWhatWasAdmittedSurvivesACrash(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	admitted := w.MustAdmit("t")
	w = at(t, readFiles(w.Path).write(t))
	w.openLogged(t)
	Same(t, "the task", w.MustTask("t"), admitted)
	Same(t, "claimed", w.MustClaim(1), []task.ID{"t"})
}

func TestAWALWithoutItsLedgerIsSetAsideWithAWarning(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	w.MustAdmit("t")
	left := readFiles(w.Path)
	w = at(t, left.write(t))
	w.OK(os.Remove(w.Path))
	Same(t, "warned", strings.Contains(w.openLogged(t), w.Path+"-wal.orphan"), true)
	Same(t, "kept", bytes.Equal(Got(os.ReadFile(w.Path+"-wal.orphan")).Must(t), left.WAL), true)
	Same(t, "tasks", w.List(ledger.Filter{}), nil)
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
			w.OK(sqldb.CreateSQLite(w.Ctx, w.Path, 1))
			w.SQL(`INSERT INTO task_runs (task_id, runtime, owner_key, scope_kind, task, status, delivery_status,
				notify_policy, created_at)
				VALUES ('t', 'cli', '', 'system', 'true', 'failed', 'pending', 'done_only', 1)`)
			w.SQL(`INSERT INTO task_outbox (event_id, task_id, destination, type, task_json, at, owed_since)
				VALUES (1, 't', $1, 'task.failed', '{}', 1, 1)`, Webhook)
			for _, suffix := range leftovers {
				w.OK(os.WriteFile(w.Path+suffix, []byte("half"), 0o600))
			}
			if leftovers != nil {
				// The name of the migration's last table is taken, so it stops there.
				w.SQL(`CREATE TABLE imports (x)`)
				if _, err := ledger.Open(w.Ctx, w.Path, w.Options()); err == nil {
					t.Fatal("the migration did not stop")
				}
				w.SQL(`DROP TABLE imports`)
			}

			const counts = `"1 tasks, 0 events, 1 notices, 0 jobs, 0 flows"`
			log := w.openLogged(t)
			if !strings.Contains(log, "before="+counts+" after="+counts) {
				t.Errorf("the log lacks the counts: %s", log)
			}
			Same(t, "notices", w.deliverAll(), []string{"t task.failed"})
			w.MustCreateFlow("f")
			Same(t, "the backup's mode", Got(os.Stat(w.Path+".v1.bak")).Must(t).Mode(), fs.FileMode(0o600))
			Same(t, "the backup's version and task", at(t, w.Path+".v1.bak").Column(
				`SELECT MAX(version_id) FROM errand_migrations UNION ALL SELECT task_id FROM task_runs`),
				[]string{"1", "t"})
			Same(t, "the log of the next start", at(t, w.Path).openLogged(t), "")
		})
	}
}

func TestFirstOpensThatRaceShareOnePrivateLedger(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "a dir? #1 100%")
	Got(0, os.Mkdir(dir, 0o700)).Must(t)
	f := &Fixture{Clock: &Clock{}, Path: filepath.Join(dir, "errand.sqlite")}
	Got(0, os.WriteFile(f.Path+".tmp", []byte("left by a crash"), 0o600)).Must(t)
	errs := make([]error, 6)
	var wg sync.WaitGroup
	for i := range errs {
		wg.Go(func() {
			var l *ledger.Ledger
			l, errs[i] = ledger.Open(t.Context(), f.Path, f.Options())
			if errs[i] == nil {
				defer l.Close()
				_, errs[i] = l.Admit(t.Context(), Admission(task.ID(fmt.Sprint("t", i))))
			}
		})
	}
	wg.Wait()
	Same(t, "errors", errs, make([]error, len(errs)))
	f.Ledger = f.OpenAgain(t)
	Same(t, "tasks", len(world{NewWorld(t, f)}.MustClaim(10)), len(errs))

	modes := map[string]fs.FileMode{}
	for _, entry := range Got(os.ReadDir(dir)).Must(t) {
		modes[entry.Name()] = Got(entry.Info()).Must(t).Mode()
	}
	Same(t, "files", modes, map[string]fs.FileMode{
		"errand.sqlite":     0o600,
		"errand.sqlite-wal": 0o600,
		"errand.sqlite-shm": 0o600,
	})
}

func TestAFullDiskRefusesWritesUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	seen := w.MustRun("running", Notify(task.DoneOnly))
	end := task.Ending{Status: task.Succeeded, Summary: strings.Repeat("x", 200_000)}
	w.OK(w.Pragma(w.Ctx, `PRAGMA max_page_count = 1`)) // SQLite raises it to the present size.
	Got(w.Admit(w.Ctx, Admission("refused", large))).Is(t, ledger.ErrDiskFull)
	Got(w.EndAttempt(w.Ctx, seen, end, ledger.Progress{})).Is(t, ledger.ErrDiskFull)
	Same(t, "the running task", w.MustTask("running"), seen)

	w.OK(w.Pragma(w.Ctx, `PRAGMA max_page_count = 1000000`))
	Got(w.EndAttempt(w.Ctx, seen, end, ledger.Progress{})).Must(t)
	Same(t, "notices", w.deliverAll(), []string{"running task.succeeded"})
	w.OK(w.Verify(w.Ctx, true))
}

func TestShrinkGivesBackWhatWasPruned(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	empty := len(readFiles(w.Path).DB)
	for _, id := range []task.ID{"first", "second"} {
		big := imported(id, task.Failed)
		big.Task.Text = strings.Repeat("x", 4_500_000) // More than one step frees.
		w.importTasks(big)
		w.OK(w.Checkpoint(w.Ctx))
		Same(t, "the file grew", len(readFiles(w.Path).DB) > len(big.Task.Text), true)
		w.Clock.Advance(KeepEnded)
		w.Sweep()
		w.OK(w.Shrink(w.Ctx))
		after := readFiles(w.Path)
		Same(t, "the sizes of file and WAL", []int{len(after.DB), len(after.WAL)}, []int{empty, 0})
	}
}
