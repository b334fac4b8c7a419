package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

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

// readMembers returns the fleet's nodes by name, without their counts and duties.
func readMembers(ctx context.Context, r ledger.Reader) ([]Member, error) {
	all, err := sqldb.All(ctx, r, func(m *Member) []any {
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
		r.Dialect().Clock()+` FROM nodes ORDER BY name`)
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

// List returns the fleet's nodes by name.
func List(ctx context.Context, l *ledger.Ledger) ([]task.Node, error) {
	members, err := readMembers(ctx, l.Reader)
	if err != nil {
		return nil, err
	}
	if len(members) == 0 { // Outside a fleet, status need not read the running tasks for this.
		return []task.Node{}, nil
	}
	// A row is one duty of a node or, if duty is empty, one task that is under way there.
	type row struct{ node, duty string }
	rows, err := sqldb.All(ctx, l, func(f *row) []any { return []any{sqldb.OptText(&f.node), sqldb.Text(&f.duty)} },
		`SELECT node, duty FROM node_duties UNION ALL SELECT t.node, '' FROM task_runs t WHERE `+ledger.IsUnderwaySQL+`
			ORDER BY 2`)
	nodes, byName := make([]task.Node, len(members)), map[string]*task.Node{}
	for i, m := range members {
		nodes[i], byName[m.Name] = m.Node, &nodes[i]
		nodes[i].Labels, nodes[i].Duties = append([]string{}, m.Labels...), []string{}
	}
	for _, f := range rows {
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

// ListAbsent returns the nodes that are away or lost.
func ListAbsent(ctx context.Context, l *ledger.Ledger) ([]task.Node, error) {
	nodes, err := List(ctx, l)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(nodes, func(n task.Node) bool { return n.State == task.NodeUp }), nil
}

// Drain stops a node from taking new work, or lets it again.
func Drain(ctx context.Context, l *ledger.Ledger, name string, draining bool) error {
	return changeNode(ctx, l, name, func(ctx context.Context, tx *ledger.Tx, m Member) error {
		if err := tx.Send(ctx, `UPDATE nodes SET draining = $2 WHERE name = $1`, name,
			sqldb.Bool(&draining)); err != nil {
			return err
		}
		if err := tx.SetPlaces(ctx, m.Node, !draining && m.State == task.NodeUp && m.verdict == ""); err != nil {
			return err
		}
		return tx.PlaceAgain(ctx, name)
	})
}

// Remove forgets a node that is not up, and gives up its tasks without waiting for
// the rest of its grace period.
func Remove(ctx context.Context, l *ledger.Ledger, name string) error {
	return changeNode(ctx, l, name, func(ctx context.Context, tx *ledger.Tx, m Member) error {
		if m.State == task.NodeUp {
			return ledger.Conflict("the node %s is up; drain it and stop its gateway first", name)
		}
		if err := giveUpNode(ctx, tx, m, "was removed"); err != nil {
			return err
		}
		return deleteNode(ctx, tx, name)
	})
}

func changeNode(
	ctx context.Context, l *ledger.Ledger, name string, change func(context.Context, *ledger.Tx, Member) error,
) error {
	return l.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		members, err := readMembers(ctx, tx.Reader)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(members, func(m Member) bool { return m.Name == name })
		if i >= 0 {
			return change(ctx, tx, members[i])
		}
		return ledger.NotFound("no node is named %q", name)
	})
}

func deleteNode(ctx context.Context, tx *ledger.Tx, name string) error {
	running, err := tx.Number(ctx, `SELECT COUNT(*) FROM task_runs t WHERE t.node = $1 AND `+ledger.IsUnderwaySQL, name)
	switch {
	case err != nil:
		return err
	case running > 0:
		return ledger.Conflict(
			"it has work under way; set node under [gateway] back to %s, and rename it once that has ended",
			name)
	}
	for _, query := range []string{`DELETE FROM nodes WHERE name = $1`, `DELETE FROM node_duties WHERE node = $1`} {
		if err := tx.Send(ctx, query, name); err != nil {
			return err
		}
	}
	if err := tx.SetPlaces(ctx, task.Node{Name: name}, false); err != nil {
		return err
	}
	return tx.PlaceAgain(ctx, name)
}
