package fleet

import (
	"context"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// A duty is a job that only one node of a fleet may do at a time. Besides these two, sending to
// each channel and each account of a chat service is one.
const (
	DutyCron     = "cron"
	DutySessions = "sessions" // the turns that have no task, and heartbeats
)

// DutyOfAccount names the duty to listen and to send for a chat account.
func DutyOfAccount(channel, account string) string { return strings.TrimSpace(channel + " " + account) }

// DutyOf names the duty to send to a destination.
func DutyOf(destination string) string {
	channel, rest, _ := strings.Cut(destination, " ")
	account, _, _ := strings.Cut(rest, " ")
	if (task.Origin{Channel: channel}).IsChat() {
		return DutyOfAccount(channel, account)
	}
	return channel
}

// holdDuties takes those of the wanted duties that are free, gives up any others, and
// returns the ones that this node has. A node that drains keeps its own only until
// another wants them.
func holdDuties(ctx context.Context, l *ledger.Ledger, wanted []string) (held []string, err error) {
	if held, err = sqldb.All(ctx, l, sqldb.OneText[string], `SELECT duty FROM node_duties WHERE node = $1`,
		l.Node()); err != nil {
		return nil, err
	}
	for _, duty := range held {
		if !slices.Contains(wanted, duty) {
			if _, err := l.ExecUnordered(ctx, `DELETE FROM node_duties WHERE duty = $1 AND node = $2`, duty,
				l.Node()); err != nil {
				return nil, err
			}
		}
	}
	held = slices.DeleteFunc(held, func(duty string) bool { return !slices.Contains(wanted, duty) })
	for _, duty := range wanted {
		if slices.Contains(held, duty) {
			continue
		}
		n, err := l.ExecUnordered(ctx, `INSERT INTO node_duties (duty, node) VALUES ($1, $2)
			ON CONFLICT (duty) DO UPDATE
			SET node = $2
			WHERE NOT EXISTS (SELECT 1 FROM nodes holder, nodes me WHERE holder.name = node_duties.node AND me.name = $2
				AND holder.seen_at + holder.lease_ms > `+l.Dialect().Clock()+` AND holder.draining <= me.draining)`,
			duty,
			l.Node())
		if err != nil {
			return nil, err
		}
		if n > 0 {
			held = append(held, duty)
			_ = l.Announce(ctx, ledger.TopicNodes) // Whoever had it finds out at their next renewal anyway.
		}
	}
	slices.Sort(held)
	return held, nil
}
