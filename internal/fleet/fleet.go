// Package fleet makes a gateway one node of many on a PostgreSQL ledger. It owns the node's
// lease and duties, River, and the secrets that travel between nodes.
//
// Nodes never speak to each other, and nothing here decides a task's fate: each decision
// is a guarded change in the ledger.
package fleet

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
)

// Options are a node's parts.
type Options struct {
	Root   home.Root
	URL    string
	Config func() *config.Config
	Ledger ledger.Options
	Log    *slog.Logger
}

// Node is this state root's place in a fleet. Without Join and Run it serves a command
// that only reads. It is an engine.Queue.
type Node struct {
	*ledger.Ledger
	*Vault
	opts Options
	db   *sqldb.Postgres

	version string
	// These belong to the goroutine that beats.
	joined       ledger.Member
	secretShared bool
	// standing is nil until the first beat.
	standing atomic.Pointer[standing]
	failing  atomic.Bool // the last beat did
	// offered holds the lanes for which River has chosen this node.
	offered sync.Map
}

// Open connects to the fleet's ledger. The caller closes the node.
func Open(ctx context.Context, opts Options) (*Node, error) {
	db, err := sqldb.Dial(opts.URL)
	if err != nil {
		return nil, err
	}
	n := &Node{opts: opts, db: db}
	if err := n.open(ctx); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return n, nil
}

func (n *Node) open(ctx context.Context) error {
	me, err := identityOf(n.opts.Root, n.opts.Config().Gateway.Node)
	if err != nil {
		return err
	}
	opts := n.opts.Ledger
	opts.Node = me.Name
	if opts.Offer, err = offerer(n.db); err != nil {
		return err
	}
	if n.Vault, err = newVault(me); err != nil {
		return err
	}
	if n.Ledger, err = ledger.OnPostgres(ctx, n.db, opts); err != nil {
		return err
	}
	n.ledger = n.Ledger
	if err := n.CheckName(ctx, n.publicKey()); err != nil {
		return errors.Join(err, n.Close())
	}
	return nil
}
