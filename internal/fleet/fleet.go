// Package fleet makes a gateway one node of many on a PostgreSQL ledger. It owns the list of nodes,
// their leases and duties, failover, River, and the secrets, logs and files that travel between nodes.
//
// Nodes never speak to each other, only to the database. Each renews a lease there. When one stops,
// any other marks it away and later lost, and moves or ends its tasks in the same transaction.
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
	// CanConfine says that a sandbox starts on this machine.
	CanConfine bool
}

// Node is this state root's place in a fleet. Without Join and Run it serves a command
// that only reads. It is an engine.Queue.
type Node struct {
	*ledger.Ledger
	*Vault
	opts Options
	db   *sqldb.Postgres

	version string
	// These belong to the goroutine that renews the lease.
	joined       Member
	secretShared bool
	// state is nil until the first renewal.
	state   atomic.Pointer[leaseState]
	failing atomic.Bool // the last renewal failed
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
	if err := checkName(ctx, n.Ledger, n.publicKey()); err != nil {
		return errors.Join(err, n.Close())
	}
	return nil
}
