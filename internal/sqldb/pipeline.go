package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

// pipeline is the querier of a transaction on PostgreSQL. It holds back what is given to send, and
// sends that in one batch with the next exec or query. The whole fleet waits for the write lock
// meanwhile, so each round trip counts.
type pipeline struct {
	conn  *sql.Conn
	batch pgx.Batch
}

func (p *pipeline) send(_ context.Context, query string, args []any) error {
	_, err := p.queue(query, args)
	return err
}

func (p *pipeline) exec(ctx context.Context, query string, args []any) (n int64, err error) {
	queued, err := p.queue(query, args)
	if err != nil {
		return 0, err
	}
	queued.Exec(func(tag pgconn.CommandTag) error {
		n = tag.RowsAffected()
		return nil
	})
	err = p.flush(ctx)
	return n, err
}

func (p *pipeline) query(ctx context.Context, query string, args []any, read func(rows) error) error {
	queued, err := p.queue(query, args)
	if err != nil {
		return err
	}
	queued.Query(func(r pgx.Rows) error { return read(r) })
	return p.flush(ctx)
}

// queue takes the arguments' values now, as a field points at what its caller goes on to change.
func (p *pipeline) queue(query string, args []any) (_ *pgx.QueuedQuery, err error) {
	args = slices.Clone(args)
	for i, arg := range args {
		if _, isList := arg.([]string); !isList {
			if args[i], err = driver.DefaultParameterConverter.ConvertValue(arg); err != nil {
				return nil, err
			}
		}
	}
	return p.batch.Queue(query, args...), nil
}

func (p *pipeline) flush(ctx context.Context) (err error) {
	batch := p.batch
	p.batch = pgx.Batch{}
	if batch.Len() == 0 {
		return nil
	}
	// Keep the batch's error from Raw, which could close the connection in mid-transaction.
	rawErr := p.conn.Raw(func(conn any) error {
		err = conn.(*stdlib.Conn).Conn().SendBatch(ctx, &batch).Close()
		return nil
	})
	return cmp.Or(rawErr, err)
}
