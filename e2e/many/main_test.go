// Package many_test tests the commands that act on many tasks at once, on SQLite and on PostgreSQL.
package many_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestMain(m *testing.M) { os.Exit(rig.MainOnBoth(m)) }

const (
	forever = "sleep 3600"
	// failsUntilMended is a command that fails until world.mend is called.
	failsUntilMended = "test -e mended"
)

type world struct{ *rig.Rig }

func newWorld(t *testing.T) world {
	t.Parallel()
	w := world{rig.New(t)}
	w.Config("")
	return w
}

// run submits a shell line, and ended also waits for its end.
func (w world) run(line string, flags ...string) string {
	w.T.Helper()
	return w.Start(slices.Concat([]string{"run"}, flags, []string{"--", "sh", "-c", line})...)
}

func (w world) ended(line string, flags ...string) string {
	w.T.Helper()
	return string(w.Wait(w.run(line, flags...)).ID)
}

func (w world) write(name, content string) {
	w.T.Helper()
	must(w.T, os.WriteFile(filepath.Join(w.Dir, name), []byte(content), 0o600))
}

func (w world) mend() { w.write("mended", "") }

// listed returns the ids that errand ls prints, oldest first.
func (w world) listed(flags ...string) (ids []string) {
	w.T.Helper()
	list := rig.Decode[api.TaskList](w.T, w.Run(append([]string{"ls", "--json"}, flags...)...))
	for _, t := range slices.Backward(list.Tasks) {
		ids = append(ids, string(t.ID))
	}
	return ids
}

func (w world) wantIssues(n int) {
	w.T.Helper()
	status := rig.Decode[api.Status](w.T, w.Run("status", "--json"))
	rig.Same(w.T, "issues and failures", []int{status.Issues, status.Tasks.Failures}, []int{n, n})
}

// fails runs a command that must exit 1, with each part on standard error.
func (w world) fails(line string, parts ...string) {
	w.T.Helper()
	result := w.Try(strings.Fields(line)...)
	rig.Same(w.T, "the exit code of "+line, result.Code, 1)
	rig.Has(w.T, result.Stderr, parts...)
}

// keeps runs an rm that must exit 0, with one line on standard error that has each part.
func (w world) keeps(line string, parts ...string) rig.Result {
	w.T.Helper()
	result := w.Try(strings.Fields(line)...)
	rig.Same(w.T, "the exit code of "+line, result.Code, 0)
	rig.Same(w.T, "lines on standard error", strings.Count(result.Stderr, "\n"), 1)
	rig.Has(w.T, result.Stderr, parts...)
	return result
}

func (w world) untilRunning(id string) {
	w.T.Helper()
	w.Until(id, "it runs", func(t task.Task) bool { return t.Status == task.Running })
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
