package tokens

import (
	"context"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// SignIn lets one browser act with a token, until it expires, is ended, or the token is revoked.
type SignIn struct {
	// ID is a hash of the secret that the browser holds.
	ID      string
	TokenID string
	// Address is the scheme and host at which the browser reaches the gateway.
	Address   string
	ExpiresAt task.Time
}

func signInColumns(s *SignIn) sqldb.Columns {
	return sqldb.Columns{
		sqldb.Col("sign_in_id", sqldb.Text(&s.ID)),
		sqldb.Col("token_id", sqldb.Text(&s.TokenID)),
		sqldb.Col("address", sqldb.Text(&s.Address)),
		sqldb.Col("expires_at", sqldb.Number(&s.ExpiresAt)),
	}
}

// SignInByID returns a sign-in, unless it has ended or expired.
func SignInByID(ctx context.Context, l *ledger.Ledger, id string) (SignIn, bool, error) {
	found, err := sqldb.Select(ctx, l.Reader, signInColumns,
		`FROM sign_ins WHERE sign_in_id = $1 AND expires_at > $2`, id, l.Now())
	if len(found) == 0 {
		return SignIn{}, false, err
	}
	return found[0], true, nil
}

// SaveSignIn stores a sign-in, in place of any with its id. It prunes those that have expired, so the table
// never grows past the sign-ins of one lifetime.
func SaveSignIn(ctx context.Context, l *ledger.Ledger, s SignIn) error {
	return l.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		if err := tx.Send(ctx, `DELETE FROM sign_ins WHERE expires_at <= $1`, tx.Now); err != nil {
			return err
		}
		return tx.Send(ctx, `INSERT INTO sign_ins (sign_in_id, token_id, address, expires_at) VALUES ($1, $2, $3, $4)
			ON CONFLICT (sign_in_id) DO UPDATE
			SET token_id = excluded.token_id, address = excluded.address, expires_at = excluded.expires_at`,
			s.ID, s.TokenID, s.Address, s.ExpiresAt)
	})
}

// EndSignIn ends one sign-in, and the requests that are using it.
func EndSignIn(ctx context.Context, tx *ledger.Tx, id string) error {
	tx.WakeOnCommit(Revoked)
	return tx.Send(ctx, `DELETE FROM sign_ins WHERE sign_in_id = $1`, id)
}

// EndAllSignIns is EndSignIn for every browser, on every node.
func EndAllSignIns(ctx context.Context, tx *ledger.Tx) error {
	tx.WakeOnCommit(Revoked)
	return tx.Send(ctx, `DELETE FROM sign_ins`)
}
