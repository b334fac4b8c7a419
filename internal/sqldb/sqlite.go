package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/errand-run/errand/internal/util/durable"
)

const (
	commonParams = "_pragma=busy_timeout(5000)&_pragma=temp_store(MEMORY)"
	// A read-only connection never checkpoints, so it leaves a ledger that
	// errand refuses, and that ledger's WAL, as they are.
	readParams = "mode=ro&" + commonParams
	// The WAL is emptied at about 6 MiB, and cut back to 8 if a reader has let it grow.
	writeParams = "mode=rw&_txlock=immediate&" + commonParams +
		"&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)" +
		"&_pragma=wal_autocheckpoint(1600)&_pragma=journal_size_limit(8388608)"
	createParams = "_pragma=auto_vacuum(INCREMENTAL)&_pragma=journal_mode(MEMORY)&_pragma=synchronous(OFF)"

	maxReaders  = 4
	minPageSize = 512
)

func connectSQLite(path, params string) *sql.DB {
	// Open only fails for an unknown driver; the file is opened on first use.
	db, _ := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: params}).String())
	return db
}

// OpenSQLite opens the SQLite ledger at an absolute path, creating or migrating it if
// need be. It refuses one that is damaged or newer, and changes nothing then.
func OpenSQLite(ctx context.Context, path string, opts Options) (*DB, error) {
	opts = opts.withDefaults()
	params := readParams
	if opts.ShortLived {
		params += "&_pragma=cache_size(-6000)"
	}
	readers := connectSQLite(path, params)
	readers.SetMaxOpenConns(maxReaders)
	readers.SetMaxIdleConns(maxReaders)
	version, err := schemaVersion(ctx, readers, path)
	if err == nil && version < SchemaVersion {
		err = upgrade(ctx, readers, path, opts)
	}
	if err != nil {
		return nil, errors.Join(err, readers.Close())
	}
	writers := connectSQLite(path, writeParams)
	explainer := func(err error) error { return explain(path, err) }
	pool := &prepared{prepare: readers.PrepareContext}
	db := newDB(path, &statements{db: direct{pool}, dialect: SQLite, explain: explainer}, opts)
	db.start(&sqliteTransactions{db: writers, explain: explainer}, func() error {
		pool.close()
		return errors.Join(readers.Close(), writers.Close()) // The last connection empties the WAL, if it can write.
	})
	return db, nil
}

// sqliteTransactions makes the writer's transactions on SQLite, all on one connection.
type sqliteTransactions struct {
	db      *sql.DB
	explain func(error) error

	conn  *sql.Conn // nil until the first write, and after a failed one
	cache *prepared
	stmts *statements
}

func (w *sqliteTransactions) connect(ctx context.Context) (err error) {
	if w.conn != nil {
		return nil
	}
	if w.conn, err = w.db.Conn(ctx); err != nil {
		return w.explain(err)
	}
	w.cache = &prepared{prepare: w.conn.PrepareContext}
	w.stmts = &statements{db: direct{w.cache}, dialect: SQLite, explain: w.explain}
	return nil
}

func (w *sqliteTransactions) begin(ctx context.Context) (*statements, error) {
	err := w.connect(ctx)
	if err == nil {
		_, err = w.stmts.exec(ctx, `BEGIN`)
	}
	return w.stmts, err
}

func (w *sqliteTransactions) commit(ctx context.Context, _ []Topic) error {
	_, err := w.stmts.exec(ctx, `COMMIT`)
	return err
}

func (w *sqliteTransactions) abort() {
	if w.conn != nil {
		_, _ = w.conn.ExecContext(context.Background(), `ROLLBACK`) // There may be no transaction.
		w.cache.close()
		_ = w.conn.Close()
		w.conn = nil
	}
}

// schemaVersion returns 0 when there is no file.
func schemaVersion(ctx context.Context, db *sql.DB, path string) (int64, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	// errand never leaves an empty file, since a new database is renamed into place. SQLite would
	// take one for a new database, and delete its WAL.
	if info.Size() == 0 {
		return 0, damaged(path, "the file is empty")
	}
	// SQLite would fill the rest of the last page with zeros.
	if info.Size()%minPageSize != 0 {
		return 0, damaged(path, "the file was cut short, or is not a database")
	}
	var version int64
	err = db.QueryRowContext(ctx, `SELECT COALESCE(MAX(version_id), 0) FROM `+versionTable).Scan(&version)
	if err != nil && strings.Contains(err.Error(), "no such table") {
		return 0, damaged(path, "it does not have errand's tables")
	}
	if err != nil {
		return 0, explain(path, err)
	}
	if version < 1 {
		return 0, damaged(path, "it has lost its schema version")
	}
	return version, refuseNewer(path, version)
}

// upgrade creates or migrates the ledger, one process at a time.
func upgrade(ctx context.Context, readers *sql.DB, path string, opts Options) error {
	lock := flock.New(filepath.Dir(path), flock.SetFlag(os.O_RDONLY))
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	defer lock.Close()
	version, err := schemaVersion(ctx, readers, path)
	switch {
	case err != nil || version == SchemaVersion:
		return err
	case version == 0:
		if err := setAsideWAL(path, opts.Log); err != nil {
			return err
		}
		return explain(path, CreateSQLite(ctx, path, SchemaVersion))
	}

	db := connectSQLite(path, writeParams)
	defer db.Close()
	backup := fmt.Sprintf("%s.v%d.bak", path, version)
	if err := snapshotTo(ctx, db, backup); err != nil {
		return fmt.Errorf("back up before migrating: %w", explain(path, err))
	}
	before := countRows(ctx, db)
	if err := migrate(ctx, db, SQLite, SchemaVersion); err != nil {
		return explain(path, err)
	}
	opts.Log.Warn("migrated the ledger", "from", version, "to", SchemaVersion,
		"before", before, "after", countRows(ctx, db), "backup", backup)
	return nil
}

// snapshotTo writes a database, as it stands at one moment, to a file.
func snapshotTo(ctx context.Context, db *sql.DB, path string) error {
	return createAtomically(path, func(temp string) error {
		_, err := db.ExecContext(ctx, `VACUUM INTO $1`, temp)
		return err
	})
}

// setAsideWAL keeps a WAL that has lost its database from being applied to a
// new one.
func setAsideWAL(path string, log *slog.Logger) error {
	wal, kept := path+"-wal", path+"-wal.orphan"
	if info, err := os.Stat(wal); err == nil && info.Size() > 0 {
		log.Warn("the ledger is gone and its WAL is not; starting with an empty ledger", "ledger", path, "wal", kept)
		return os.Rename(wal, kept)
	}
	return nil
}

// CreateSQLite makes an empty database with the schema of a version.
func CreateSQLite(ctx context.Context, path string, version int64) error {
	return createAtomically(path, func(temp string) error {
		db := connectSQLite(temp, createParams)
		db.SetMaxOpenConns(1)
		err := migrate(ctx, db, SQLite, version)
		if err == nil {
			_, err = db.ExecContext(ctx, `PRAGMA journal_mode = WAL`)
		}
		return errors.Join(err, db.Close())
	})
}

// createAtomically has fill make a database in an empty file, which gets its real name
// only when it is whole and on disk.
func createAtomically(path string, fill func(temp string) error) error {
	temp := path + ".tmp"
	if err := os.WriteFile(temp, nil, 0o600); err != nil {
		return err
	}
	defer os.Remove(temp)
	if err := fill(temp); err != nil {
		return err
	}
	if err := durable.Sync(temp); err != nil {
		return err
	}
	if err := os.Rename(temp, path); err != nil {
		return err
	}
	return durable.Sync(filepath.Dir(path))
}
