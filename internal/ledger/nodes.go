package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// ErrReplaced is the answer to a node whose name another gateway has taken over.
var ErrReplaced = Conflict("another gateway has joined the fleet under this node's name; " +
	"give each machine its own gateway.node and its " +
	"own state root")

// Member is a node with what only the fleet itself needs.
type Member struct {
	task.Node
	PublicKey string
	// Lease is how long it may be silent before its duties go to others, and Grace how
	// long before its tasks do.
	Lease, Grace time.Duration

	process string
	verdict task.NodeState
	upSince task.Time
	// now is the database's clock when the row was read.
	now task.Time
}

// millis reads a column of milliseconds.
type millis struct{ p *time.Duration }

func (f millis) Scan(src any) error {
	ms, _ := src.(int64)
	*f.p = time.Duration(ms) * time.Millisecond
	return nil
}

func (l *Ledger) members(ctx context.Context, s Reader) ([]Member, error) {
	all, err := sqldb.All(ctx, s, func(m *Member) []any {
		return []any{
			sqldb.Text(&m.Name), sqldb.Text(&m.PublicKey), sqldb.Text(&m.process), sqldb.JSONList(&m.Labels),
			sqldb.Number(&m.MaxRunning),
			sqldb.OptText(&m.Version), sqldb.Bool(&m.Draining),
			sqldb.OptText(&m.verdict), millis{&m.Lease}, millis{&m.Grace}, sqldb.Number(&m.SeenAt),
			sqldb.Number(&m.upSince),
			sqldb.Number(&m.now),
		}
	}, `SELECT name, public_key, process, labels_json, max_running, version, draining, verdict, lease_ms, grace_ms,
		seen_at, up_since, `+
		l.Dialect().Clock()+` FROM nodes ORDER BY name`)
	for i, m := range all {
		switch {
		case m.SeenAt.Add(m.Lease) > m.now:
			all[i].State = task.NodeUp
		case m.verdict == task.NodeLost:
			all[i].State = task.NodeLost
		default:
			all[i].State = task.NodeAway
		}
	}
	return all, err
}

// Members returns the fleet's nodes by name, without their counts and duties.
func (l *Ledger) Members(ctx context.Context) ([]Member, error) { return l.members(ctx, l.Reader) }

// Nodes returns the fleet's nodes by name.
func (l *Ledger) Nodes(ctx context.Context) ([]task.Node, error) {
	members, err := l.Members(ctx)
	if err != nil {
		return nil, err
	}
	if len(members) == 0 { // Outside a fleet, status need not read the running tasks for this.
		return []task.Node{}, nil
	}
	type fact struct{ node, duty string }
	facts, err := sqldb.All(ctx, l, func(f *fact) []any { return []any{sqldb.OptText(&f.node), sqldb.Text(&f.duty)} },
		`SELECT node, duty FROM node_duties UNION ALL SELECT t.node, '' FROM task_runs t WHERE `+IsUnderwaySQL+`
			ORDER BY 2`)
	nodes, byName := make([]task.Node, len(members)), map[string]*task.Node{}
	for i, m := range members {
		nodes[i], byName[m.Name] = m.Node, &nodes[i]
		nodes[i].Labels, nodes[i].Duties = append([]string{}, m.Labels...), []string{}
	}
	for _, f := range facts {
		n := byName[f.node]
		switch {
		case n == nil:
		case f.duty == "":
			n.Running++
		case n.State == task.NodeUp:
			n.Duties = append(n.Duties, f.duty)
		}
	}
	return nodes, err
}

// AbsentNodes returns those of Nodes that are away or lost.
func (l *Ledger) AbsentNodes(ctx context.Context) ([]task.Node, error) {
	nodes, err := l.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(nodes, func(n task.Node) bool { return n.State == task.NodeUp }), nil
}

// Join enters this process as its node, or brings the node's row up to date. It refuses
// a name that another state root is using.
func (l *Ledger) Join(ctx context.Context, me Member) error {
	return l.Write(ctx, func(ctx context.Context, tx *Tx) error {
		members, err := l.members(ctx, tx.Reader)
		if err != nil {
			return err
		}
		for _, m := range members {
			sameName, sameRoot := m.Name == l.Node(), m.PublicKey == me.PublicKey
			switch {
			case sameName && !sameRoot:
				if err := tx.mayReplace(ctx, m); err != nil {
					return err
				}
				if err := tx.giveUpNode(ctx, m, "was replaced"); err != nil {
					return err
				}
			case sameName:
				me.Draining = m.Draining
			case sameRoot:
				// Its work would be lost under the old name, while it ran on under the new.
				if err := tx.removeNode(ctx, m.Name); err != nil {
					return Conflict("this state root is the node %s, and cannot change its name: %v", m.Name, err)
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
		return tx.setPlaces(ctx, me.Node, !me.Draining)
	})
}

// CheckName refuses a state root that has the name of another's node. It would take that
// node's tasks for its own, and find them gone.
func (l *Ledger) CheckName(ctx context.Context, publicKey string) error {
	members, err := l.Members(ctx)
	i := slices.IndexFunc(members, func(m Member) bool { return m.Name == l.Node() && m.PublicKey != publicKey })
	if i >= 0 {
		return l.mayReplace(ctx, members[i])
	}
	return err
}

func (r Reader) mayReplace(ctx context.Context, m Member) error {
	const cure = "give this one its own name, with node under [gateway] in errand.toml"
	if m.State == task.NodeUp {
		return Conflict("the node %s is up on another state root; %s", m.Name, cure)
	}
	running, err := r.Number(ctx, `SELECT COUNT(*) FROM task_runs t WHERE t.node = $1 AND `+IsUnderwaySQL, m.Name)
	if running > 0 && m.now.Sub(m.SeenAt) < m.Grace {
		return Conflict("the node %s has work under way on another state root; %s, or if that machine is gone, "+
			"run errand nodes rm %[1]s on any other", m.Name, cure)
	}
	return err
}

// Renew extends this node's lease. It reports false if the node must Join again, as others
// have acted on its silence. It does not wait for the write lock, which a frozen node may hold.
func (l *Ledger) Renew(ctx context.Context) (renewed bool, err error) {
	now := l.Dialect().Clock()
	n, err := l.ExecUnordered(ctx,
		`UPDATE nodes SET up_since = CASE WHEN seen_at + lease_ms > `+now+` THEN up_since ELSE `+now+` END, seen_at = `+
			now+`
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

// Leave ends this node's lease at once, so that its duties need not wait for that. Its
// tasks stay its own through the grace period.
func (l *Ledger) Leave(ctx context.Context) error {
	return l.Write(ctx, func(ctx context.Context, tx *Tx) error {
		n, err := tx.Exec(ctx, `UPDATE nodes SET lease_ms = 0 WHERE name = $1 AND process = $2`, l.Node(), l.Process())
		if n == 0 {
			return err
		}
		return tx.setPlaces(ctx, task.Node{Name: l.Node()}, false)
	})
}

// Drain stops a node from taking new work, or lets it again.
func (l *Ledger) Drain(ctx context.Context, name string, draining bool) error {
	return l.changeNode(ctx, name, func(ctx context.Context, tx *Tx, m Member) error {
		if err := tx.Send(ctx, `UPDATE nodes SET draining = $2 WHERE name = $1`, name,
			sqldb.Bool(&draining)); err != nil {
			return err
		}
		if err := tx.setPlaces(ctx, m.Node, !draining && m.State == task.NodeUp && m.verdict == ""); err != nil {
			return err
		}
		return tx.placeAgain(ctx, name)
	})
}

// RemoveNode forgets a node that is not up, and gives up its tasks without waiting for
// the rest of its grace period.
func (l *Ledger) RemoveNode(ctx context.Context, name string) error {
	return l.changeNode(ctx, name, func(ctx context.Context, tx *Tx, m Member) error {
		if m.State == task.NodeUp {
			return Conflict("the node %s is up; drain it and stop its gateway first", name)
		}
		if err := tx.giveUpNode(ctx, m, "was removed"); err != nil {
			return err
		}
		return tx.removeNode(ctx, name)
	})
}

func (l *Ledger) changeNode(ctx context.Context, name string, change func(context.Context, *Tx, Member) error) error {
	return l.Write(ctx, func(ctx context.Context, tx *Tx) error {
		members, err := l.members(ctx, tx.Reader)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(members, func(m Member) bool { return m.Name == name })
		if i >= 0 {
			return change(ctx, tx, members[i])
		}
		return NotFound("no node is named %q", name)
	})
}

func (tx *Tx) removeNode(ctx context.Context, name string) error {
	running, err := tx.Number(ctx, `SELECT COUNT(*) FROM task_runs t WHERE t.node = $1 AND `+IsUnderwaySQL, name)
	switch {
	case err != nil:
		return err
	case running > 0:
		return Conflict("it has work under way; set node under [gateway] back to %s, and rename it once that has ended",
			name)
	}
	for _, query := range []string{`DELETE FROM nodes WHERE name = $1`, `DELETE FROM node_duties WHERE node = $1`} {
		if err := tx.Send(ctx, query, name); err != nil {
			return err
		}
	}
	if err := tx.setPlaces(ctx, task.Node{Name: name}, false); err != nil {
		return err
	}
	return tx.placeAgain(ctx, name)
}
