package fleet

import (
	"context"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
)

// The kinds of a task's secrets. A job's kind is its revision.
const (
	SecretEnv     = "env"      // the variables that travel with it
	SecretPrivate = "private"  // what the ledger has of it only masked
	SecretOutputs = "outputs"  // the same of a step's outputs; the attempt's number follows
	SecretPayload = "payload"  // the body of the webhook that started it
	SecretStdin   = "stdin"    // its command's standard input
	SecretMembers = "members." // with a group's name after it, SecretPrivate for a batch's tasks
)

// ownerFleet owns the secrets that are kept for good.
const ownerFleet = "fleet"

// sealedData is bytes that only the holder of a key can read. The ledger never has that key
// in a form that it could use.
type sealedData struct {
	KeyID string
	Data  []byte
}

func sealedFields(s *sealedData) []any { return []any{sqldb.Text(&s.KeyID), &s.Data} }

// storeSecret stores a secret. One of the fleet's own is never replaced.
func storeSecret(ctx context.Context, l *ledger.Ledger, owner, kind string, s sealedData) error {
	_, err := l.ExecUnordered(ctx, `INSERT INTO parcels (owner_id, kind, key_id, sealed, at) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (owner_id, kind) DO UPDATE SET key_id = $3, sealed = $4, at = $5
		WHERE parcels.owner_id <> $6`, owner, kind, s.KeyID, s.Data, l.Now(), ownerFleet)
	return err
}

// readSecret returns a secret, if there is one.
func readSecret(ctx context.Context, r ledger.Reader, owner, kind string) (sealedData, bool, error) {
	return sqldb.First(ctx, r, sealedFields, `SELECT key_id, sealed FROM parcels
		WHERE owner_id = $1 AND kind = $2`, owner, kind)
}

// storeKey stores a key as it was encrypted for a node's public key.
func storeKey(ctx context.Context, l *ledger.Ledger, publicKey string, key sealedData) error {
	_, err := l.ExecUnordered(ctx, `INSERT INTO node_keys (reader, key_id, sealed) VALUES ($1, $2, $3)
		ON CONFLICT DO NOTHING`, publicKey, key.KeyID, key.Data)
	return err
}

// readKeys returns those that were encrypted for a public key, in the order of their ids.
func readKeys(ctx context.Context, r ledger.Reader, publicKey string) ([]sealedData, error) {
	return sqldb.All(ctx, r, sealedFields, `SELECT key_id, sealed FROM node_keys WHERE reader = $1
		ORDER BY key_id`, publicKey)
}

// nodesWithoutKey returns the public keys of the nodes that have not been given a key.
func nodesWithoutKey(ctx context.Context, r ledger.Reader, keyID string) ([]string, error) {
	return sqldb.All(ctx, r, sqldb.OneText[string],
		`SELECT public_key FROM nodes WHERE NOT EXISTS (SELECT 1 FROM node_keys
			WHERE reader = public_key AND key_id = $1)`, keyID)
}
