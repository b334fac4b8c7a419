// Package tokens stores the API's tokens, and the sign-ins of browsers that act with them.
// It has only a hash of each secret.
package tokens

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
)

// maxTokens bounds the tokens that are not revoked.
const maxTokens = 1000

// Revoked is woken when a token is revoked, or a sign-in is ended.
const Revoked ledger.Topic = "tokens"

func columns(t *api.Token) sqldb.Columns {
	return sqldb.Columns{
		sqldb.Col("token_id", sqldb.Text(&t.ID)),
		sqldb.Col("name", sqldb.OptText(&t.Name)),
		sqldb.Col("scopes_json", sqldb.JSONList(&t.Scopes)),
		sqldb.Col("post_to_json", sqldb.JSONList(&t.PostTo)),
		sqldb.Col("destinations_json", sqldb.JSONList(&t.Destinations)),
		sqldb.Col("created_at", sqldb.Number(&t.CreatedAt)),
		sqldb.Col("revoked_at", sqldb.OptNumber(&t.RevokedAt)),
	}
}

func query(ctx context.Context, r ledger.Reader, rest string, args ...any) ([]api.Token, error) {
	return sqldb.Select(ctx, r, columns, `FROM api_tokens `+rest, args...)
}

// All returns every token, oldest first.
func All(ctx context.Context, r ledger.Reader) ([]api.Token, error) {
	return query(ctx, r, `ORDER BY created_at, token_id`)
}

// ByHash returns the token that has this hash, if one has and is not revoked.
func ByHash(ctx context.Context, r ledger.Reader, hash string) (api.Token, bool, error) {
	return first(query(ctx, r, `WHERE sha256 = $1 AND revoked_at IS NULL`, hash))
}

// ByID is ByHash for a token's id.
func ByID(ctx context.Context, r ledger.Reader, id string) (api.Token, bool, error) {
	return first(query(ctx, r, `WHERE token_id = $1 AND revoked_at IS NULL`, id))
}

func first(tokens []api.Token, err error) (api.Token, bool, error) {
	if len(tokens) == 0 {
		return api.Token{}, false, err
	}
	return tokens[0], true, nil
}

// Add stores a token's record with its hash.
func Add(ctx context.Context, l *ledger.Ledger, t api.Token, hash string) (api.Token, error) {
	return ledger.WriteResult(ctx, l, func(ctx context.Context, tx *ledger.Tx) (api.Token, error) {
		valid, err := query(ctx, tx.Reader, `WHERE revoked_at IS NULL`)
		if err != nil {
			return t, err
		}
		if len(valid) >= maxTokens {
			return t, ledger.Conflict("there are %d tokens, which is the limit; revoke one", maxTokens)
		}
		for _, other := range valid {
			if t.Name != "" && (other.Name == t.Name || other.ID == t.Name) {
				return t, ledger.Conflict("there is a token named %q already; revoke it, or choose another name",
					t.Name)
			}
		}
		t.CreatedAt = tx.Now
		cs := append(columns(&t), sqldb.Col("sha256", sqldb.Text(&hash)))
		err = tx.Insert(ctx, "api_tokens", cs)
		return t, err
	})
}

// Revoke ends the token with this id or name. To do that again changes nothing.
func Revoke(ctx context.Context, l *ledger.Ledger, lookup string) (api.Token, error) {
	return ledger.WriteResult(ctx, l, func(ctx context.Context, tx *ledger.Tx) (api.Token, error) {
		t, found, err := first(query(ctx, tx.Reader, `WHERE token_id = $1 OR name = $1
			ORDER BY revoked_at IS NOT NULL, created_at DESC`, lookup))
		if !found && err == nil {
			err = ledger.NotFound("no token has that id or name") // What was given may be the token itself.
		}
		if err != nil || t.RevokedAt != 0 {
			return t, err
		}
		t.RevokedAt = tx.Now
		tx.WakeOnCommit(Revoked)
		err = tx.Send(ctx, `UPDATE api_tokens SET revoked_at = $1 WHERE token_id = $2`, t.RevokedAt, t.ID)
		return t, err
	})
}
