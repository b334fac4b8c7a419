package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config/home"
)

const usualSize = 100_000

// cacheLifetime ends before the first of the seeded tasks is due to be pruned.
const cacheLifetime = 3 * time.Hour

var (
	//go:embed seed.sql
	seedSQL string
	//go:embed seed_openclaw.sql
	seedOpenClawSQL string
)

// This part only fills the cache, so that a later run has less to do.
func init() {
	register("seed", func(b *bench, ctx context.Context) error {
		_, err := b.largeLedgers(ctx)
		return err
	})
}

// ledgers are errand and OpenClaw with the same tasks.
type ledgers struct {
	errand, openClaw program
	root             string // errand's
	size             int
	id               string // of a task from the middle
}

// largeLedgers takes them from the cache, unless they are old or the schema has changed. They
// are in the page cache when it returns.
func (b *bench) largeLedgers(ctx context.Context) (l ledgers, err error) {
	l.size = usualSize * *scale
	dir := filepath.Join(*cache, fmt.Sprint(l.size))
	l.root = filepath.Join(dir, "errand")
	l.errand = b.errandIn(l.root)
	ours := home.Root(l.root).Ledger()
	recipe, err := b.seedVersion(ctx)
	if err == nil {
		err = once(dir, recipe, func() error { return seed(ctx, l.errand, home.Root(l.root), l.size) })
	}
	if err == nil {
		l.id, err = queryText(ctx, ours, fmt.Sprint("SELECT task_id FROM task_runs WHERE rowid = ", l.size/2))
	}
	if err = cmp.Or(err, warm(ours)); err != nil || *alone {
		return l, err
	}

	dir = filepath.Join(dir, "openclaw")
	theirs := filepath.Join(dir, "state", "openclaw.sqlite")
	err = once(dir, recipe, func() error { return seedOpenClaw(ctx, dir, theirs, ours, l.size) })
	if err == nil {
		l.openClaw, err = openClawIn(dir, noModel)
	}
	return l, cmp.Or(err, warm(theirs))
}

// seedVersion returns a name for the present schema and the way to fill it.
func (b *bench) seedVersion(ctx context.Context) (string, error) {
	p, root, err := b.newErrand()
	if err == nil {
		_, err = p.run(ctx, "status")
	}
	if err != nil {
		return "", err
	}
	schema, err := queryText(ctx, home.Root(root).Ledger(), `SELECT group_concat(sql) FROM sqlite_schema`)
	return fmt.Sprintf("%x", sha256.Sum256([]byte(schema+seedSQL+seedOpenClawSQL))), err
}

// once empties dir and calls create, unless that was done by this recipe within cacheLifetime.
func once(dir, recipe string, create func() error) error {
	stamp := filepath.Join(dir, recipe)
	if info, err := os.Stat(stamp); err == nil && time.Since(info.ModTime()) < cacheLifetime {
		return nil
	}
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	if err := create(); err != nil {
		return err
	}
	syscall.Sync()
	return os.WriteFile(stamp, nil, 0o600)
}

func warm(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(io.Discard, f)
	return err
}

func queryText(ctx context.Context, path, query string) (text string, err error) {
	db, err := sql.Open("sqlite", "file:"+path)
	if err != nil {
		return "", err
	}
	err = db.QueryRowContext(ctx, query).Scan(&text)
	return text, errors.Join(err, db.Close())
}

// fill runs a script as fast as SQLite can.
func fill(ctx context.Context, path, script string) error {
	db, err := sql.Open("sqlite", "file:"+path+"?_pragma=synchronous(OFF)&_pragma=cache_size(-2000000)")
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, script)
	return errors.Join(err, db.Close())
}

// seed fills a new ledger.
func seed(ctx context.Context, p program, root home.Root, n int) error {
	if _, err := p.run(ctx, "status"); err != nil {
		return err
	}
	if err := fill(ctx, root.Ledger(),
		fmt.Sprintf("CREATE TEMP TABLE given AS SELECT %d AS n, %d AS now;", n, time.Now().UnixMilli())+
			seedSQL); err != nil {
		return err
	}
	status, err := runJSON[api.Status](ctx, p, "status", "--json")
	if err == nil && (status.Tasks.Total != n || len(status.Findings) == 0) {
		err = fmt.Errorf("the seeded ledger has %d tasks and %d findings", status.Tasks.Total, len(status.Findings))
	}
	return err
}

// seedOpenClaw has OpenClaw make its ledger at path, and copies into it the n tasks of errand's.
func seedOpenClaw(ctx context.Context, dir, path, from string, n int) error {
	p, err := openClawIn(dir, noModel)
	if err == nil {
		_, err = p.run(ctx, "tasks", "maintenance", "--apply")
	}
	if err != nil {
		return err
	}
	if err := fill(ctx, path,
		"ATTACH '"+strings.ReplaceAll(from, "'", "''")+"' AS errand;"+seedOpenClawSQL); err != nil {
		return err
	}
	list, err := runJSON[struct{ Count int }](ctx, p, "tasks", "list", "--json", "--status", "lost")
	if err == nil && list.Count != n/200 {
		err = fmt.Errorf("OpenClaw lists %d of the %d lost tasks", list.Count, n/200)
	}
	return err
}
