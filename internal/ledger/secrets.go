package ledger

import (
	"context"

	"github.com/errand-run/errand/internal/sqldb"
)

// The kinds of a task's secrets. A job's kind is its revision.
const (
	SecretEnv     = "env"     // the variables that travel with it
	SecretPrivate = "private" // what the ledger has of it only masked
)

// OwnerFleet owns the secrets that are kept for good.
const OwnerFleet = "fleet"

// Sealed is bytes that only the holder of a key can read. The ledger never has that key
// in a form that it could use.
type Sealed struct {
	KeyID string
	Data  []byte
}

func sealedFields(s *Sealed) []any { return []any{sqldb.Text(&s.KeyID), &s.Data} }

// PutSecret stores a secret. One of the fleet's own is never replaced.
func (l *Ledger) PutSecret(ctx context.Context, owner, kind string, s Sealed) error {
	_, err := l.ExecUnordered(ctx, `INSERT INTO parcels (owner_id, kind, key_id, sealed, at) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (owner_id, kind) DO UPDATE SET key_id = $3, sealed = $4, at = $5
		WHERE parcels.owner_id <> $6`, owner, kind, s.KeyID, s.Data, l.Now(), OwnerFleet)
	return err
}

// Secret returns a secret, if there is one.
func (r Reader) Secret(ctx context.Context, owner, kind string) (Sealed, bool, error) {
	return sqldb.First(ctx, r, sealedFields, `SELECT key_id, sealed FROM parcels
		WHERE owner_id = $1 AND kind = $2`, owner, kind)
}

// PutKey stores a key as it was encrypted for a node's public key.
func (l *Ledger) PutKey(ctx context.Context, publicKey string, key Sealed) error {
	_, err := l.ExecUnordered(ctx, `INSERT INTO node_keys (reader, key_id, sealed) VALUES ($1, $2, $3)
		ON CONFLICT DO NOTHING`, publicKey, key.KeyID, key.Data)
	return err
}

// Keys returns those that were encrypted for a public key, in the order of their ids.
func (r Reader) Keys(ctx context.Context, publicKey string) ([]Sealed, error) {
	return sqldb.All(ctx, r, sealedFields, `SELECT key_id, sealed FROM node_keys WHERE reader = $1
		ORDER BY key_id`, publicKey)
}

// WithoutKey returns the public keys of the nodes that have not been given a key.
func (r Reader) WithoutKey(ctx context.Context, keyID string) ([]string, error) {
	return sqldb.All(ctx, r, sqldb.OneText[string],
		`SELECT public_key FROM nodes WHERE NOT EXISTS (SELECT 1 FROM node_keys
			WHERE reader = public_key AND key_id = $1)`, keyID)
}
