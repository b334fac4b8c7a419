package ledger

import (
	"context"
	"time"

	"github.com/errand-run/errand/internal/sqldb"
)

// keepReceipts is far longer than any client goes on repeating a request.
const keepReceipts = 24 * time.Hour

// RequestKey identifies a request whose sender may repeat it. The zero value is one that is never repeated.
type RequestKey struct {
	ID string
	// Digest tells the request from another that was given the same id by mistake.
	Digest string
}

// Receipt returns what WriteOnce has stored for a request, if anything.
func Receipt[T any](ctx context.Context, r Reader, key RequestKey) (result T, found bool, err error) {
	if key.ID == "" {
		return result, false, nil
	}
	type row struct {
		digest string
		result T
	}
	fields := func(r *row) []any { return []any{sqldb.Text(&r.digest), sqldb.JSONAlways(&r.result)} }
	stored, found, err := sqldb.First(ctx, r, fields,
		`SELECT digest, result_json FROM request_receipts WHERE request_id = $1`, key.ID)
	if found && stored.digest != key.Digest {
		return result, false, Conflict("another request had the id %s; give each its own requestId", key.ID)
	}
	return stored.result, found, err
}

// WriteOnce is WriteResult for a request that may be repeated. It stores the result with the change,
// and answers a repeat with that. The result must be small: ids, and not records.
func WriteOnce[T any](
	ctx context.Context, l *Ledger, key RequestKey, change func(context.Context, *Tx) (T, error),
) (T, error) {
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) (T, error) {
		result, found, err := Receipt[T](ctx, tx.Reader, key)
		if found || err != nil {
			return result, err
		}
		if result, err = change(ctx, tx); err != nil || key.ID == "" {
			return result, err
		}
		err = tx.Send(ctx, `DELETE FROM request_receipts WHERE made_at < $1`, tx.Now.Add(-keepReceipts))
		if err != nil {
			return result, err
		}
		return result, tx.Send(ctx,
			`INSERT INTO request_receipts (request_id, digest, made_at, result_json) VALUES ($1, $2, $3, $4)`,
			key.ID, key.Digest, tx.Now, sqldb.JSONAlways(&result))
	})
}
