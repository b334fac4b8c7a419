package sqldb

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	// statementTimeout is how long a statement may go unanswered.
	statementTimeout = 30 * time.Second
	connectTimeout   = 5 * time.Second
	// poolSize bounds one process's connections, besides the two that listen.
	poolSize = 8

	// The timeout is for a gateway that freezes in a transaction, which would otherwise hold the
	// write lock of the whole fleet. Sequential scans are off because a plan that was made while a
	// table was small is kept as it grows. That in turn inflates the cost of reading a one-row
	// table, so JIT and parallel workers are off too.
	sessionSettings = `SET idle_in_transaction_session_timeout = '5s'; SET enable_seqscan = off; SET jit = off; ` +
		`SET max_parallel_workers_per_gather = 0`
)

// Postgres is a pool of connections to a PostgreSQL database, which may be unreachable for now.
type Postgres struct {
	*sql.DB
	// Name is its URL without the password.
	Name   string
	Config *pgx.ConnConfig
}

// Dial reads a database's URL. It connects on first use.
func Dial(url string) (*Postgres, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil || !strings.HasPrefix(url, "postgres://") && !strings.HasPrefix(url, "postgresql://") {
		// The parser's own message can quote a part of the password.
		return nil, errors.New("the database's URL cannot be used; write it as " +
			"postgres://USER:PASSWORD@HOST:5432/NAME, " +
			"with signs such as @ / # in the password percent-encoded, and check any options after the ?")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	db := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sessionSettings)
		return err
	}))
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	db.SetConnMaxIdleTime(time.Minute)
	address := net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port)))
	return &Postgres{
		DB:     db,
		Config: config,
		Name:   fmt.Sprintf("postgres://%s@%s/%s", config.User, address, config.Database),
	}, nil
}

// Alone runs a migration under a lock that keeps other processes from migrating too.
func (p *Postgres) Alone(ctx context.Context, migrate func() error) error {
	conn, err := pgx.ConnectConfig(ctx, p.Config)
	if err != nil {
		return p.Explain(err)
	}
	defer func() { _ = conn.Close(context.WithoutCancel(ctx)) }() // That releases the lock.
	if _, err := conn.Exec(ctx, `SELECT pg_advisory_lock(hashtext($1 || current_schema()))`, versionTable); err != nil {
		return p.Explain(err)
	}
	return migrate()
}

// OpenPostgres creates or migrates the tables if need be. Closing the result closes p.
func OpenPostgres(ctx context.Context, p *Postgres, opts Options) (*DB, error) {
	opts = opts.withDefaults()
	var schema sql.NullString
	if err := p.QueryRowContext(ctx, `SELECT current_schema()`).Scan(&schema); err != nil {
		return nil, p.Explain(err)
	}
	version := p.version(ctx)
	if version != SchemaVersion {
		if err := refuseNewer(p.Name, version); err != nil {
			return nil, err
		}
		if err := p.Alone(ctx, func() error { return p.migrate(ctx, opts) }); err != nil {
			return nil, err
		}
	}
	pool := &statements{db: direct{p.DB}, dialect: PostgreSQL, explain: p.Explain, timeout: statementTimeout}
	db := newDB(p.Name, pool, opts)
	// Ledgers in two schemas of one database must not get each other's notifications.
	db.server, db.channel = p, fmt.Sprintf("errand_%.8x", sha256.Sum256([]byte(schema.String)))
	db.start(&postgresTransactions{db: db}, p.Close)
	return db, nil
}

// version is 0 if it cannot be read. Any cause but missing tables stops the migration too.
func (p *Postgres) version(ctx context.Context) (version int64) {
	_ = p.QueryRowContext(ctx, `SELECT MAX(version_id) FROM `+versionTable).Scan(&version)
	return version
}

func (p *Postgres) migrate(ctx context.Context, opts Options) error {
	from := p.version(ctx)
	if from >= SchemaVersion {
		return refuseNewer(p.Name, from)
	}
	if err := migrate(ctx, p.DB, PostgreSQL, SchemaVersion); err != nil || from == 0 {
		return p.Explain(err)
	}
	opts.Log.Warn("migrated the ledger", "from", from, "to", SchemaVersion, "after", countRows(ctx, p.DB))
	return nil
}

// postgresTransactions makes the writer's transactions on PostgreSQL.
type postgresTransactions struct {
	db *DB
	// These are set from begin until the transaction is over.
	pipe  *pipeline
	tx    *sql.Tx
	stmts *statements
	stop  context.CancelFunc
}

func (w *postgresTransactions) begin(ctx context.Context) (*statements, error) {
	// BEGIN and COMMIT take no context of their own, so this one bounds them.
	ctx, stop := context.WithTimeout(ctx, 2*statementTimeout)
	conn, err := w.db.server.Conn(ctx)
	if err != nil {
		stop()
		return nil, w.db.server.Explain(err)
	}
	w.pipe, w.stop = &pipeline{conn: conn}, stop
	w.stmts = &statements{db: w.pipe, dialect: PostgreSQL, explain: w.db.server.Explain, timeout: statementTimeout}
	w.tx, err = conn.BeginTx(ctx, nil)
	return w.stmts, w.db.server.Explain(err)
}

func (w *postgresTransactions) commit(ctx context.Context, changed []Topic) error {
	defer w.abort()
	ctx, cancel := w.stmts.withTimeout(ctx)
	defer cancel()
	if err := w.db.notify(ctx, w.stmts, changed); err != nil {
		return err
	}
	err := w.pipe.flush(ctx)
	if err == nil && w.db.opts.BeforeCommit != nil {
		err = w.db.opts.BeforeCommit(ctx, w.tx)
	}
	if err == nil {
		err = w.tx.Commit()
	}
	return w.db.server.Explain(err)
}

func (w *postgresTransactions) abort() {
	if w.pipe == nil {
		return
	}
	if w.tx != nil {
		_ = w.tx.Rollback() // The transaction may be over already.
	}
	w.stop()
	_ = w.pipe.conn.Close()
	w.pipe, w.tx = nil, nil
}

// ExecOnServer runs one statement on PostgreSQL outside any change, and so without the write lock.
func (db *DB) ExecOnServer(ctx context.Context, query string, args ...any) (int64, error) {
	return db.pool.exec(ctx, query, args...)
}
