package fleet

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/hpke"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/errand-run/errand/internal/ledger"
)

// Vault passes secrets between nodes through the database, which cannot read them.
//
// A secret is sealed with a key of the fleet's. Every node that has a key encrypts it for
// each other node's public key, so there is nothing to set up. The first node to seal
// anything makes the key, and there is a second only if it was away when another needed one.
type Vault struct {
	ledger  *ledger.Ledger
	private hpke.PrivateKey

	mu   sync.Mutex
	keys map[string][]byte // by id
}

var errNoKey = errors.New(
	"this node has yet to get the key to its secrets, which any older node passes on when it is up")

func kem() hpke.KEM { return hpke.DHKEM(ecdh.X25519()) }

func newVault(me identity) (*Vault, error) {
	private, err := kem().DeriveKeyPair(me.Seed)
	return &Vault{private: private, keys: map[string][]byte{}}, err
}

func (v *Vault) publicKey() string { return hex.EncodeToString(v.private.PublicKey().Bytes()) }

// Put seals and stores a secret.
func (v *Vault) Put(ctx context.Context, owner, kind string, content []byte) error {
	sealed, err := v.seal(ctx, owner+" "+kind, content)
	if err != nil {
		return err
	}
	return storeSecret(ctx, v.ledger, owner, kind, sealed)
}

// Get returns a secret's content, or nil if there is no such secret.
func (v *Vault) Get(ctx context.Context, owner, kind string) ([]byte, error) {
	secret, found, err := readSecret(ctx, v.ledger.Reader, owner, kind)
	if !found {
		return nil, err
	}
	return v.unseal(ctx, owner+" "+kind, secret)
}

// Seal encrypts content that the caller stores itself. Unseal needs the same label.
func (v *Vault) Seal(ctx context.Context, label string, content []byte) ([]byte, error) {
	sealed, err := v.seal(ctx, label, content)
	return append([]byte(sealed.KeyID+" "), sealed.Data...), err
}

// Unseal returns the content of what Seal made on any node.
func (v *Vault) Unseal(ctx context.Context, label string, sealed []byte) ([]byte, error) {
	keyID, data, _ := bytes.Cut(sealed, []byte(" "))
	return v.unseal(ctx, label, sealedData{KeyID: string(keyID), Data: data})
}

func (v *Vault) seal(ctx context.Context, label string, content []byte) (sealedData, error) {
	id, key, err := v.sealingKey(ctx)
	if err != nil {
		return sealedData{}, err
	}
	return sealedData{KeyID: id, Data: cipherOf(key).Seal(nil, nil, content, []byte(label))}, nil
}

func (v *Vault) unseal(ctx context.Context, label string, sealed sealedData) ([]byte, error) {
	key, err := v.key(ctx, sealed.KeyID)
	if err != nil {
		return nil, err
	}
	content, err := cipherOf(key).Open(nil, nil, sealed.Data, []byte(label))
	if err != nil {
		return nil, fmt.Errorf("%w: the sealed secrets of %s have been altered", ledger.ErrDamaged, label)
	}
	return content, nil
}

func cipherOf(key []byte) cipher.AEAD {
	// These fail only for a key of another size.
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

func (v *Vault) key(ctx context.Context, id string) ([]byte, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.keys[id] == nil {
		if err := v.collect(ctx); err != nil {
			return nil, err
		}
	}
	if v.keys[id] == nil {
		return nil, errNoKey
	}
	return v.keys[id], nil
}

func (v *Vault) sealingKey(ctx context.Context) (id string, key []byte, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.keys) == 0 {
		if err := v.collect(ctx); err != nil {
			return "", nil, err
		}
	}
	if len(v.keys) > 0 {
		id = slices.Min(slices.Collect(maps.Keys(v.keys)))
		return id, v.keys[id], nil
	}
	id, key = rand.Text(), make([]byte, seedSize)
	_, _ = rand.Read(key) // It never fails.
	if err := errors.Join(v.give(ctx, v.publicKey(), id, key), v.giveToAll(ctx, id, key)); err != nil {
		return "", nil, err
	}
	v.keys[id] = key
	return id, key, nil
}

// collect reads the keys that were left for this node.
func (v *Vault) collect(ctx context.Context) error {
	left, err := readKeys(ctx, v.ledger.Reader, v.publicKey())
	for _, s := range left {
		if v.keys[s.KeyID] != nil {
			continue
		}
		if key, err := hpke.Open(v.private, hpke.HKDFSHA256(), hpke.AES256GCM(), []byte(s.KeyID), s.Data); err == nil &&
			len(key) == seedSize {
			v.keys[s.KeyID] = key
		}
	}
	return err
}

// share passes this node's keys to the nodes that lack them.
func (v *Vault) share(ctx context.Context) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	err := v.collect(ctx)
	for id, key := range v.keys {
		err = errors.Join(err, v.giveToAll(ctx, id, key))
	}
	return err
}

func (v *Vault) giveToAll(ctx context.Context, id string, key []byte) error {
	lacking, err := nodesWithoutKey(ctx, v.ledger.Reader, id)
	for _, reader := range lacking {
		err = errors.Join(err, v.give(ctx, reader, id, key))
	}
	return err
}

func (v *Vault) give(ctx context.Context, reader, id string, key []byte) error {
	raw, _ := hex.DecodeString(reader) // A bad one fails next.
	public, err := kem().NewPublicKey(raw)
	if err != nil {
		return fmt.Errorf("a node's public key is damaged: %w", err)
	}
	sealed, err := hpke.Seal(public, hpke.HKDFSHA256(), hpke.AES256GCM(), []byte(id), key)
	if err != nil {
		return err
	}
	return storeKey(ctx, v.ledger, reader, sealedData{KeyID: id, Data: sealed})
}
