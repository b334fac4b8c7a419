package importer

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/task"
)

// envWriter makes the test binary stand in for OpenClaw: it keeps the database
// that the variable names open, and runs each line of its input as SQL.
const envWriter = "ERRAND_TEST_SQLITE_WRITER"

func TestMain(m *testing.M) {
	path := os.Getenv(envWriter)
	if path == "" {
		os.Exit(m.Run())
	}
	db := openDB(path)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		must(db.ExecContext(context.Background(), lines.Text()))
		fmt.Println("done")
	}
}

func startWriter(t *testing.T, path string) (run func(string), crash func()) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), must(os.Executable()))
	cmd.Env, cmd.Stderr = []string{envWriter + "=" + path}, os.Stderr
	in, out := must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))
	check(cmd.Start())
	crash = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(crash)
	return func(statement string) {
		must(fmt.Fprintln(in, statement))
		must(out.ReadString('\n'))
	}, crash
}

func TestSource_IsOnlyRead(t *testing.T) {
	t.Parallel()
	const (
		committed   = `INSERT INTO task_runs (task_id) VALUES ('late')`
		uncommitted = `PRAGMA cache_size = 1; BEGIN; ` +
			`INSERT INTO task_runs (task_id, label) VALUES ('never', zeroblob(200000))`
	)
	write := func(t *testing.T, path, first string) (crash func()) {
		run, crash := startWriter(t, path)
		run(first)
		run(uncommitted)
		return crash
	}
	for name, leave := range map[string]func(*testing.T, string){
		"closed":  func(t *testing.T, path string) { execute(t, path, committed) },
		"open":    func(t *testing.T, path string) { write(t, path, committed) },
		"crashed": func(t *testing.T, path string) { write(t, path, committed)() },
		"copied without its -shm": func(t *testing.T, path string) {
			write(t, path, committed)()
			check(os.Remove(path + "-shm"))
		},
		"crashed with a rollback journal": func(t *testing.T, path string) {
			write(t, path, `PRAGMA journal_mode = DELETE; `+committed)()
		},
	} {
		for _, readOnly := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, read-only %t", name, readOnly), func(t *testing.T) {
				t.Parallel()
				l, path := newLedger(t, now), newSource(t, manyTasks(3))
				dir := filepath.Dir(path)
				leave(t, path)
				if readOnly {
					for file := range filesIn(dir) {
						check(os.Chmod(file, 0o400))
					}
					check(os.Chmod(dir, 0o500))
					t.Cleanup(func() { check(os.Chmod(dir, 0o700)) })
				}
				report := importUntouched(t, l, dir)
				if report.Tasks.Imported != 4 {
					t.Errorf("report = %+v", report)
				}
				must(l.Task(t.Context(), "late"))
			})
		}
	}
}

func TestSource_IsOneMomentOfALiveDatabase(t *testing.T) {
	t.Parallel()
	path, link := newSource(t), filepath.Join(t.TempDir(), "link")
	check(os.Symlink(path, link))
	run, _ := startWriter(t, path)
	run(`INSERT INTO task_runs (task_id) VALUES ('before')`)

	src := must(openSource(t.Context(), link))
	defer src.close()
	run(`DELETE FROM task_runs; INSERT INTO task_runs (task_id) VALUES ('after'); PRAGMA wal_checkpoint`)
	var ids []string
	check(errors.Join(src.tasks.each(t.Context(), func(r *row) error { ids = append(ids, r.id); return nil })))
	if !slices.Equal(ids, []string{"before"}) {
		t.Errorf("ids = %v", ids)
	}
}

func TestSource_NoticesAWriterThatStartsMeanwhile(t *testing.T) {
	t.Parallel()
	path := newSource(t)
	src := must(openSource(t.Context(), path))
	defer src.close()
	check(src.checkUnchanged())
	execute(t, path, manyTasks(100))
	if err := src.checkUnchanged(); !errors.Is(err, errChanged) {
		t.Errorf("error = %v", err)
	}
}

func TestSource_Corrupt(t *testing.T) {
	t.Parallel()
	const total, pageSize = 1000, 4096
	// wipe spoils each page of a type that holds the text.
	const tableLeaf, indexLeaf = 13, 10
	wipe := func(data []byte, pageType byte, text string) []byte {
		for page := range slices.Chunk(data, pageSize) {
			if page[0] == pageType && bytes.Contains(page, []byte(text)) {
				clear(page)
			}
		}
		return data
	}
	for name, c := range map[string]struct {
		spoil    func([]byte) []byte
		allNamed bool
		arrive   []task.ID
	}{
		"two pages": {
			func(data []byte) []byte { return wipe(wipe(data, tableLeaf, "work 00300"), tableLeaf, "work 00600") },
			true, []task.ID{"t00001", "t00450", "t01000"}},
		"the first page": {
			func(data []byte) []byte { return wipe(data, tableLeaf, "work 00001") }, true,
			[]task.ID{"t00050", "t01000"}},
		"a page and the index": {
			func(data []byte) []byte { return wipe(wipe(data, tableLeaf, "work 00600"), indexLeaf, "t00001") },
			false, []task.ID{"t00001", "t00650", "t01000"}},
		"cut short": {func(data []byte) []byte { return data[:len(data)/2] }, false, []task.ID{"t00001", "t00300"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l, path := newLedger(t, now), newSource(t, `INSERT INTO flow_runs (flow_id) VALUES ('f')`, manyTasks(total))
			check(os.WriteFile(path, c.spoil(must(os.ReadFile(path))), 0o600))
			report := must(Import(t.Context(), l, retention, []string{path}))

			mentions(t, report.Sources[0].Error, "task_runs is damaged", ".recover")
			accounted := report.Tasks.Imported+len(report.Skipped) == total
			if accounted != c.allNamed || strings.Contains(report.Sources[0].Error, "cannot be named") == c.allNamed ||
				report.Tasks.AlreadyThere != 0 || report.Flows.Imported != 1 {
				t.Errorf("tasks = %+v, flows = %+v, error = %s", report.Tasks, report.Flows, report.Sources[0].Error)
			}
			for _, id := range c.arrive {
				if _, err := l.Task(t.Context(), id); err != nil {
					t.Error(err)
				}
			}
		})
	}
}
