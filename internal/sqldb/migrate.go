package sqldb

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/pressly/goose/v3"

	"github.com/errand-run/errand/internal/util/seam"
)

// SchemaVersion is the number of migrations that this binary has.
const SchemaVersion = 33 // One for each file, in the order of their names.

const versionTable = "errand_migrations"

//go:embed migrations/*.sql
var migrationFiles embed.FS

// migrate brings db up to a version, one transaction for each migration.
func migrate(ctx context.Context, db *sql.DB, d Dialect, version int64) error {
	names, err := fs.Glob(migrationFiles, "migrations/*.sql")
	if err != nil {
		return err
	}
	// A comment such as /*sqlite: X*/ stands for X on that engine alone.
	only := regexp.MustCompile(`(?s)/\*` + string(d) + `:(.*?)\*/`)
	var migrations []*goose.Migration
	for i, name := range names {
		up := func(ctx context.Context, tx *sql.Tx) error {
			text, err := migrationFiles.ReadFile(name)
			if err == nil {
				_, err = tx.ExecContext(ctx, only.ReplaceAllString(string(text), "$1"))
				seam.At(seam.MigrationRun)
			}
			return err
		}
		migrations = append(migrations, goose.NewGoMigration(int64(i+1), &goose.GoFunc{RunTx: up}, nil))
	}
	engine := goose.DialectSQLite3
	if d == PostgreSQL {
		engine = goose.DialectPostgres
	}
	provider, err := goose.NewProvider(engine, db, nil, goose.WithTableName(versionTable),
		goose.WithGoMigrations(migrations...))
	if err != nil {
		return err
	}
	current, err := provider.GetDBVersion(ctx)
	if err != nil {
		return err
	}
	if err := refuseNewer("", current); err != nil {
		return err
	}
	_, err = provider.UpTo(ctx, version)
	seam.At(seam.Migrated)
	return err
}

func refuseNewer(name string, version int64) error {
	if version <= SchemaVersion {
		return nil
	}
	if name != "" {
		name += " "
	}
	return Errorf(ErrNewer,
		"the ledger %swas written by a newer errand (schema %d; this one knows %d) and was left untouched; "+
			"upgrade errand",
		name, version, SchemaVersion)
}

// countRows says, for the log, how many records a migration found or left. An older ledger lacks some of the tables.
func countRows(ctx context.Context, db *sql.DB) string {
	var counts []string
	for _, table := range []struct{ name, holds string }{
		{"task_runs", "tasks"}, {"task_events", "events"}, {"task_outbox", "notices"}, {"cron_jobs", "jobs"},
		{"flow_runs", "flows"},
	} {
		var n int64
		if err := db.QueryRowContext(ctx, `SELECT COUNT(*) FROM `+table.name).Scan(&n); err != nil &&
			!strings.Contains(err.Error(), "no such table") {
			return err.Error()
		}
		counts = append(counts, fmt.Sprint(n, " ", table.holds))
	}
	return strings.Join(counts, ", ")
}
