// Package fleet makes a gateway one node of many on a PostgreSQL ledger. It owns the list of nodes,
// their leases and duties, failover, River, and the secrets, logs and files that travel between nodes.
//
// Nodes never speak to each other, only to the database. Each renews a lease there. When one stops,
// any other marks it away and later lost, and moves or ends its tasks in the same transaction.
//
// River picks the node, and the ledger picks the task. The transaction that queues a task inserts a job in River's
// queue for its label. The node that gets the job claims from the ledger, or passes the offer on if it has no slot.
// A job that held its task could not take turns between requesters, and would keep a slot through a restart only if
// River could rescue it. Each node also looks at the queue when it renews its lease, so a lost job costs a few
// seconds.
//
// Each change of an attempt checks the task's node, which fences off a node that was given up. A last commit before
// a shim's launch tells an attempt that may have run from one that is safe to move. Duties hang on the same lease
// as tasks, and not on River's leader, which takes longer to replace and may lack a chat's token. Leases go by the
// database's clock.
//
// An idle node costs about 10 small statements a second, and a task four synced commits. Towards 100 nodes, expect
// these limits, in this order:
//
//   - Connections: pool all but each node's two listening ones.
//   - The one write lock: lock by task, and number events after their commit.
//   - Every commit is announced to every node: give each node a channel for the topics that it watches.
//   - Every node reads all nodes' rows at each renewal: leave that to River's leader.
//   - The copies of logs and media: use an object store.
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
