package ledger

import (
	"context"

	"github.com/errand-run/errand/client/api"
)

// maxTokens bounds the tokens that are not revoked.
const maxTokens = 1000

// TopicTokens is woken when a token is revoked.
const TopicTokens Topic = "tokens"

func tokenColumns(t *api.Token) columns {
	return columns{
		{"token_id", text(&t.ID)},
		{"name", optText(&t.Name)},
		{"scopes_json", asList(&t.Scopes)},
		{"post_to_json", asList(&t.PostTo)},
		{"destinations_json", asList(&t.Destinations)},
		{"created_at", number(&t.CreatedAt)},
		{"revoked_at", optNumber(&t.RevokedAt)},
	}
}

func (r reader) tokens(ctx context.Context, rest string, args ...any) ([]api.Token, error) {
	return collect(ctx, r.statements, func(t *api.Token) []any { return tokenColumns(t).fields() },
		`SELECT `+tokenColumns(&api.Token{}).names("")+` FROM api_tokens `+rest, args...)
}

// Tokens returns every token, oldest first.
func (r reader) Tokens(ctx context.Context) ([]api.Token, error) {
	return r.tokens(ctx, `ORDER BY created_at, token_id`)
}

// TokenByHash returns the token that has this hash, if one has and is not revoked.
func (r reader) TokenByHash(ctx context.Context, hash string) (api.Token, bool, error) {
	return one(r.tokens(ctx, `WHERE sha256 = $1 AND revoked_at IS NULL`, hash))
}

// TokenByID is TokenByHash for a token's id.
func (r reader) TokenByID(ctx context.Context, id string) (api.Token, bool, error) {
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
	return writeFor(ctx, l, func(ctx context.Context, tx *tx) (api.Token, error) {
		valid, err := tx.tokens(ctx, `WHERE revoked_at IS NULL`)
		if err != nil {
			return t, err
		}
		if len(valid) >= maxTokens {
			return t, conflict("there are %d tokens, which is the limit; revoke one", maxTokens)
		}
		for _, other := range valid {
			if t.Name != "" && (other.Name == t.Name || other.ID == t.Name) {
				return t, conflict("there is a token named %q already; revoke it, or choose another name", t.Name)
			}
		}
		t.CreatedAt = tx.now
		cs := append(tokenColumns(&t), column{"sha256", text(&hash)})
		err = tx.send(ctx, cs.insertInto("api_tokens"), cs.fields()...)
		return t, err
	})
}

// RevokeToken ends the token with this id or name. To do that again changes nothing.
func (l *Ledger) RevokeToken(ctx context.Context, lookup string) (api.Token, error) {
	return writeFor(ctx, l, func(ctx context.Context, tx *tx) (api.Token, error) {
		t, found, err := one(tx.tokens(ctx, `WHERE token_id = $1 OR name = $1
			ORDER BY revoked_at IS NOT NULL, created_at DESC`, lookup))
		if !found && err == nil {
			err = errorOf(ErrNotFound, "no token has that id or name") // What was given may be the token itself.
		}
		if err != nil || t.RevokedAt != 0 {
			return t, err
		}
		t.RevokedAt, tx.changed = tx.now, append(tx.changed, TopicTokens)
		err = tx.send(ctx, `UPDATE api_tokens SET revoked_at = $1 WHERE token_id = $2`, t.RevokedAt, t.ID)
		return t, err
	})
}
