package ledger

import (
	"context"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// Via says how a task that a session asked for reports. It is stored.
type Via string

// The values of Via. A task that no session asked for has none, and reports to its destination.
const (
	// ViaDirect sends to the destination or, with none, shows in the session's
	// transcript. The agent reads it at its next turn.
	ViaDirect Via = "direct"
	// ViaGroup wakes the session, and sends if the agent does not answer in time.
	ViaGroup Via = "group"
	// ViaSession wakes the session. It sends only the end, and only if no agent
	// reports that in its own words.
	ViaSession Via = "session"
	// ViaNobody is for a task whose requester has called it off.
	ViaNobody Via = "nobody"
)

// DeliveryRoute says where a task's notices go, and what part its requester's session has in that.
type DeliveryRoute struct {
	// Destination names the receiver of the task's notices, if it has one.
	Destination string
	Via         Via
	// Depth counts the wakes since a person spoke, with the one that the task will cause.
	Depth int

	statusSentAt task.Time
}

func routeColumns(route *DeliveryRoute) sqldb.Columns {
	return sqldb.Columns{
		sqldb.Col("destination", sqldb.OptText(&route.Destination)),
		sqldb.Col("via", sqldb.OptText(&route.Via)),
		sqldb.Col("wake_depth", sqldb.OptNumber(&route.Depth)),
		sqldb.Col("status_sent_at", sqldb.OptNumber(&route.statusSentAt)),
	}
}

// DeliveryRoute returns the route of a task, which is empty if nobody is to be told.
func (r Reader) DeliveryRoute(ctx context.Context, id task.ID) (DeliveryRoute, error) {
	route, _, err := sqldb.First(ctx, r, func(route *DeliveryRoute) []any { return routeColumns(route).Fields() },
		`SELECT destination, via, wake_depth, status_sent_at FROM task_delivery_state WHERE task_id = $1`, id)
	return route, err
}

// Route returns where an agent's words about a task go, or nil.
func (route DeliveryRoute) Route(t task.Task) *task.Route {
	if t.Origin == nil || t.Origin.Channel == task.ChannelWebhook {
		return nil
	}
	return &task.Route{Origin: *t.Origin, Group: route.Via == ViaGroup}
}

// WakeDepth returns how many wakes have led to a task since a person spoke, with the
// one that it would cause. It is zero for a task that no agent is behind.
func (r Reader) WakeDepth(ctx context.Context, id task.ID) (int, error) {
	route, err := r.DeliveryRoute(ctx, id)
	return route.Depth, err
}

// Via returns how a task reports to the session that asked for it. It is empty if none asked, or
// if that one has since called the task off.
func (r Reader) Via(ctx context.Context, t task.Task) (Via, error) {
	route, err := r.DeliveryRoute(ctx, t.ID)
	if route.Via == ViaNobody {
		return "", err
	}
	return route.Via, err
}
