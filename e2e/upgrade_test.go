package e2e

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// database is a connection to a SQLite file, behind errand's back.
type database struct {
	*sql.DB
	t *testing.T
}

func (s world) database(path string) database {
	s.t.Helper()
	db, err := sql.Open("sqlite", "file:"+path+"?_pragma=busy_timeout(30000)")
	must(s.t, err)
	db.SetMaxOpenConns(1) // So a transaction can span calls.
	s.t.Cleanup(func() { must(s.t, db.Close()) })
	return database{db, s.t}
}

func (db database) run(statement string, args ...any) {
	db.t.Helper()
	_, err := db.ExecContext(db.t.Context(), statement, args...)
	must(db.t, err)
}

func (db database) value(query string, args ...any) (value string) {
	db.t.Helper()
	must(db.t, db.QueryRowContext(db.t.Context(), query, args...).Scan(&value))
	return value
}

// rewindLedger puts the ledger's rows in a file that has had only its first migrations.
func (s world) rewindLedger(version int) {
	s.t.Helper()
	path := s.ledgerPath() + ".older"
	must(s.t, os.WriteFile(path, nil, 0o600))
	db := s.database(path)
	migrations, err := filepath.Glob("../internal/sqldb/migrations/*.sql")
	must(s.t, err)
	for _, name := range migrations[:version] {
		text, err := os.ReadFile(name)
		must(s.t, err)
		db.run(regexp.MustCompile(`(?s)/\*sqlite:(.*?)\*/`).ReplaceAllString(string(text), "$1"))
	}
	db.run(`ATTACH $1 AS newer`, s.ledgerPath())
	db.run(db.value(`SELECT sql FROM newer.sqlite_schema WHERE name = 'errand_migrations'`))
	for _, table := range words(db.value(`SELECT group_concat(name, ' ') FROM main.sqlite_schema
		WHERE type = 'table' AND name NOT LIKE 'sqlite%'`)) {
		columns := db.value(`SELECT group_concat(name) FROM pragma_table_info($1, 'main')`, table)
		db.run(fmt.Sprintf(`DELETE FROM main.%s; INSERT INTO main.%[1]s (%s) SELECT %[2]s FROM newer.%[1]s`, table,
			columns))
	}
	db.run(`DELETE FROM main.errand_migrations WHERE version_id > $1`, version)
	db.run(`DETACH newer; PRAGMA journal_mode = WAL`)
	must(s.t, db.Close())
	must(s.t, os.Rename(path, s.ledgerPath()))
}

func TestUpgradeKeepsJobsNoticesAndRunningWork(t *testing.T) {
	t.Parallel()
	const firstWithJobs = 4
	s := newWorld(t)
	hooks, held := s.receiver(), s.gate()
	for i := range 12 {
		s.Run("cron", "add", "--name", fmt.Sprint("job ", i), "--every", "1d", "--command", "echo it runs")
	}
	jobs := rig.Decode[api.JobPage](t, s.Run("cron", "list", "--json"))
	hooks.down.Store(true)
	owed := s.run("true", "--webhook", hooks.url)
	s.Until(owed, "a send has failed", func(t task.Task) bool { return t.DeliveryError != "" })
	live := s.run("echo $$ > pid; echo before; " + held.String() + "; echo after")
	command := s.process("pid")
	s.Run("gateway", "stop")
	s.rewindLedger(firstWithJobs)

	// The lock lets the first gateway make its backup, and holds it in its migration.
	db, backup := s.database(s.ledgerPath()), fmt.Sprintf("%s.v%d.bak", s.ledgerPath(), firstWithJobs)
	db.run(`BEGIN IMMEDIATE`)
	first := s.background("gateway", "run")
	rig.Eventually(t, "there is a backup", func() bool { _, err := os.Stat(backup); return err == nil })
	gateway, alive := proc.Find(first.cmd.Process.Pid)
	if alive {
		rig.Kill(t, gateway)
	}
	first.wait()
	db.run(`ROLLBACK`)

	hooks.down.Store(false)
	second := s.background("gateway", "run")
	second.shows("the gateway is ready")
	counts := regexp.MustCompile(`before="(.*?)" after="(.*?)" backup=(\S+)`).FindStringSubmatch(second.stderr.String())
	if counts == nil {
		t.Fatalf("the log lacks the counts:\n%s", second.stderr.String())
	}
	rig.Has(t, counts[1], "2 tasks", "1 notices", "12 jobs")
	rig.Same(t, "the counts afterwards, and the backup", counts[2:], []string{counts[1], backup})
	rig.Same(t, "jobs and notices in the backup",
		s.database(backup).value(`SELECT (SELECT COUNT(*) FROM cron_jobs) || ' ' || COUNT(*) FROM task_outbox`), "12 1")

	rig.Same(t, "the jobs", rig.Decode[api.JobPage](t, s.Run("cron", "list", "--json")), jobs)
	rig.Same(t, "a job's run", s.Run("cron", "run", "job 11", "--wait"), "it runs\n")
	rig.Same(t, "the notice's id", hooks.await(owed, "task.succeeded").id, hooks.about(owed)[0].id)
	rig.Same(t, "the command is alive", command.Alive(), true)
	held.open()
	s.ends(live, task.Succeeded)
	rig.Same(t, "its log", strings.Fields(s.logs(live)), words("before after"))
}
