package ledger

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/sqldb"
)

// maxTokens bounds the tokens that are not revoked.
const maxTokens = 1000

// TopicTokens is woken when a token is revoked.
const TopicTokens Topic = "tokens"

func tokenColumns(t *api.Token) sqldb.Columns {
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

func (r Reader) tokens(ctx context.Context, rest string, args ...any) ([]api.Token, error) {
	return sqldb.All(ctx, r, func(t *api.Token) []any { return tokenColumns(t).Fields() },
		`SELECT `+tokenColumns(&api.Token{}).Names("")+` FROM api_tokens `+rest, args...)
}

// Tokens returns every token, oldest first.
func (r Reader) Tokens(ctx context.Context) ([]api.Token, error) {
	return r.tokens(ctx, `ORDER BY created_at, token_id`)
}

// TokenByHash returns the token that has this hash, if one has and is not revoked.
func (r Reader) TokenByHash(ctx context.Context, hash string) (api.Token, bool, error) {
	return one(r.tokens(ctx, `WHERE sha256 = $1 AND revoked_at IS NULL`, hash))
}

// TokenByID is TokenByHash for a token's id.
func (r Reader) TokenByID(ctx context.Context, id string) (api.Token, bool, error) {
	return one(r.tokens(ctx, `WHERE token_id = $1 AND revoked_at IS NULL`, id))
}

func one(tokens []api.Token, err error) (api.Token, bool, error) {
	if len(tokens) == 0 {
		return api.Token{}, false, err
	}
	return tokens[0], true, nil
}

// AddToken stores a token's record with its hash.
func (l *Ledger) AddToken(ctx context.Context, t api.Token, hash string) (api.Token, error) {
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) (api.Token, error) {
		valid, err := tx.tokens(ctx, `WHERE revoked_at IS NULL`)
		if err != nil {
			return t, err
		}
		if len(valid) >= maxTokens {
			return t, Conflict("there are %d tokens, which is the limit; revoke one", maxTokens)
		}
		for _, other := range valid {
			if t.Name != "" && (other.Name == t.Name || other.ID == t.Name) {
				return t, Conflict("there is a token named %q already; revoke it, or choose another name", t.Name)
			}
		}
		t.CreatedAt = tx.Now
		cs := append(tokenColumns(&t), sqldb.Col("sha256", sqldb.Text(&hash)))
		err = tx.Insert(ctx, "api_tokens", cs)
		return t, err
	})
}

// RevokeToken ends the token with this id or name. To do that again changes nothing.
func (l *Ledger) RevokeToken(ctx context.Context, lookup string) (api.Token, error) {
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) (api.Token, error) {
		t, found, err := one(tx.tokens(ctx, `WHERE token_id = $1 OR name = $1
			ORDER BY revoked_at IS NOT NULL, created_at DESC`, lookup))
		if !found && err == nil {
			err = NotFound("no token has that id or name") // What was given may be the token itself.
		}
		if err != nil || t.RevokedAt != 0 {
			return t, err
		}
		t.RevokedAt = tx.Now
		tx.WakeOnCommit(TopicTokens)
		err = tx.Send(ctx, `UPDATE api_tokens SET revoked_at = $1 WHERE token_id = $2`, t.RevokedAt, t.ID)
		return t, err
	})
}
