// Package cron_test drives jobs and flow files through the built binary.
package cron_test

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/internal/testkit/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.MainOnBoth(m)) }

// notify makes each notice a line of the file "notices".
const notify = "[notify]\ncommand = ['sh', '-c', 'echo \"$0\" | tr \"\\n\" \" \" >> ~/notices; echo >> ~/notices']\n"

type world struct{ *rig.Rig }

func start(t *testing.T) world {
	t.Parallel()
	w := world{rig.New(t)}
	w.Config(notify)
	return w
}

func (w world) write(name, text string) {
	w.T.Helper()
	path := filepath.Join(w.Dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		w.T.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		w.T.Fatal(err)
	}
}

// lines returns those of a file, which may not exist yet.
func (w world) lines(name string) []string {
	data, _ := os.ReadFile(filepath.Join(w.Dir, name))
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
}

func (w world) awaitLines(name string, n int) []string {
	w.T.Helper()
	rig.Eventually(w.T, name+" has its lines", func() bool { return len(w.lines(name)) >= n })
	return w.lines(name)
}

func (w world) add(args ...string) api.Job {
	w.T.Helper()
	return rig.Decode[api.Job](w.T, w.Run(append([]string{"cron", "add", "--json"}, args...)...))
}

func (w world) job(name string) api.Job {
	w.T.Helper()
	return rig.Decode[api.Job](w.T, w.Run("cron", "get", name))
}

func (w world) runs(name string) []api.Run {
	w.T.Helper()
	return rig.Decode[api.RunPage](w.T,
		w.Run("cron", "runs", name, "--json", "--sort", "asc", "--limit", "1000")).Entries
}

// sql changes the ledger while no gateway runs.
func (w world) sql(statement string) {
	w.T.Helper()
	db, err := sql.Open("sqlite", filepath.Join(w.Root, "state", "errand.sqlite"))
	if err != nil {
		w.T.Fatal(err)
	}
	defer db.Close()
	if w.Database != "" {
		db = ledgertest.Dial(w.T, w.Database).DB
	}
	if _, err := db.ExecContext(w.T.Context(), statement); err != nil {
		w.T.Fatal(err)
	}
}

// moveDueTimes stands in for time that has passed while no gateway ran.
func (w world) moveDueTimes(by time.Duration) {
	w.T.Helper()
	w.sql(fmt.Sprintf(`UPDATE cron_jobs SET due_at = due_at + (%d)`, by.Milliseconds()))
}
