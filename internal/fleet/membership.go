package fleet

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// ErrReplaced is the answer to a node whose name another gateway has taken over.
var ErrReplaced = ledger.Conflict("another gateway has joined the fleet under this node's name; " +
	"give each machine its own gateway.node and its own state root")

// register enters this process as its node, or brings the node's row up to date. It refuses
// a name that another state root is using.
func register(ctx context.Context, l *ledger.Ledger, me Member) error {
	return l.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		members, err := readMembers(ctx, tx.Reader)
		if err != nil {
			return err
		}
		for _, m := range members {
			sameName, sameRoot := m.Name == l.Node(), m.PublicKey == me.PublicKey
			switch {
			case sameName && !sameRoot:
				if err := checkReplaceable(ctx, tx.Reader, m); err != nil {
					return err
				}
				if err := giveUpNode(ctx, tx, m, "was replaced"); err != nil {
					return err
				}
			case sameName:
				me.Draining = m.Draining
			case sameRoot:
				// Its work would be lost under the old name, while it ran on under the new.
				if err := deleteNode(ctx, tx, m.Name); err != nil {
					return ledger.Conflict("this state root is the node %s, and cannot change its name: %v", m.Name,
						err)
				}
			}
		}
		now := l.Dialect().Clock()
		err = tx.Send(ctx,
			`INSERT INTO nodes (name, public_key, process, labels_json, max_running, version, draining, lease_ms,
				grace_ms, seen_at, up_since)
			VALUES ($1, $2, $3, $4, $5, $6, 0, $7, $8, `+now+`, `+now+`)
			ON CONFLICT (name) DO UPDATE SET public_key = $2, process = $3, labels_json = $4, max_running = $5,
			version = $6, lease_ms = $7, grace_ms = $8,
			verdict = NULL, seen_at = excluded.seen_at, up_since = CASE
			WHEN nodes.seen_at + nodes.lease_ms > excluded.seen_at THEN nodes.up_since ELSE excluded.seen_at END`,
			l.Node(), me.PublicKey, l.Process(), sqldb.JSONList(&me.Labels), me.MaxRunning, me.Version,
			me.Lease.Milliseconds(),
			me.Grace.Milliseconds())
		if err != nil {
			return err
		}
		me.Name = l.Node()
		return tx.SetPlaces(ctx, me.Node, !me.Draining)
	})
}

// checkName refuses a state root that has the name of another's node. It would take that
// node's tasks for its own, and find them gone.
func checkName(ctx context.Context, l *ledger.Ledger, publicKey string) error {
	members, err := readMembers(ctx, l.Reader)
	i := slices.IndexFunc(members, func(m Member) bool { return m.Name == l.Node() && m.PublicKey != publicKey })
	if i >= 0 {
		return checkReplaceable(ctx, l.Reader, members[i])
	}
	return err
}

func checkReplaceable(ctx context.Context, r ledger.Reader, m Member) error {
	const advice = "give this one its own name, with node under [gateway] in errand.toml"
	if m.State == task.NodeUp {
		return ledger.Conflict("the node %s is up on another state root; %s", m.Name, advice)
	}
	running, err := r.Number(ctx, `SELECT COUNT(*) FROM task_runs t WHERE t.node = $1 AND `+ledger.IsUnderwaySQL,
		m.Name)
	if running > 0 && m.now.Sub(m.SeenAt) < m.Grace {
		return ledger.Conflict("the node %s has work under way on another state root; %s, or if that machine is gone, "+
			"run errand nodes rm %[1]s on any other", m.Name, advice)
	}
	return err
}

// renewLease extends this node's lease. It reports false if the node must register again, as others
// have acted on its silence. It does not wait for the write lock, which a frozen node may hold.
func renewLease(ctx context.Context, l *ledger.Ledger) (renewed bool, err error) {
	now := l.Dialect().Clock()
	n, err := l.ExecUnordered(ctx,
		`UPDATE nodes SET seen_at = `+now+`,
		up_since = CASE WHEN seen_at + lease_ms > `+now+` THEN up_since ELSE `+now+` END
		WHERE name = $1 AND process = $2 AND verdict IS NULL`, l.Node(), l.Process())
	if n > 0 || err != nil {
		return n > 0, err
	}
	others, err := l.Number(ctx, `SELECT COUNT(*) FROM nodes WHERE name = $1 AND process <> $2`, l.Node(), l.Process())
	if others == 0 {
		return false, err
	}
	return false, ErrReplaced
}

// endLease ends this node's lease at once, so that its duties need not wait for that. Its
// tasks stay its own through the grace period.
func endLease(ctx context.Context, l *ledger.Ledger) error {
	return l.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		n, err := tx.Exec(ctx, `UPDATE nodes SET lease_ms = 0 WHERE name = $1 AND process = $2`, l.Node(), l.Process())
		if n == 0 {
			return err
		}
		return tx.SetPlaces(ctx, task.Node{Name: l.Node()}, false)
	})
}
