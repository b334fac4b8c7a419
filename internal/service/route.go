package service

import (
	"cmp"
	"context"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// address fixes who is told of a draft, and where.
func (s *Service) address(ctx context.Context, d *draft, c api.Common) error {
	var session ledger.SessionRef
	var last *task.Route
	if c.SessionKey != "" {
		var err error
		if session, err = s.conversation(c.SessionKey, ""); err != nil {
			return err
		}
		stored, _, err := s.Ledger.FindSession(ctx, session.Key)
		last = stored.LastRoute
		if err != nil {
			return err
		}
	}

	var err error
	named := c.Chat != (api.Chat{})
	switch {
	case c.Webhook != "" && named:
		return invalid("a task has one destination; give a webhook or a channel, not both")
	case c.Webhook != "":
		err = d.sendToWebhook(c.Webhook)
	case named:
		var origin task.Origin
		origin, err = s.resolve(completed(c.Chat, last))
		d.sendTo(&origin)
	case c.UseDefaultDestination && session.Key == "":
		var origin *task.Origin
		origin, err = s.defaultOrigin()
		d.sendTo(origin)
	}
	if err != nil || session.Key == "" {
		return err
	}
	if d.Task.OwnerKey == api.DefaultOwner {
		d.Task.OwnerKey = session.Key
	}
	switch {
	case d.Destination == "":
		d.askedBy(session, last)
		if d.Via == ledger.ViaDirect {
			d.Via = ledger.ViaSession // The route is for the agent's answer.
		}
	case last != nil && last.Group && ledger.DestinationOf(last.Origin) == d.Destination:
		d.askedBy(session, &task.Route{Origin: *d.Task.Origin, Group: true})
	default:
		d.askedBy(session, nil)
	}
	return nil
}

// completed fills what a destination lacks from a session's last route, if that is on
// the same channel.
func completed(c api.Chat, last *task.Route) api.Chat {
	if last == nil || c.Channel != "" && !strings.EqualFold(strings.TrimSpace(c.Channel), last.Channel) {
		return c
	}
	if c.To == "" {
		c.To, c.ThreadID = last.To, cmp.Or(c.ThreadID, last.Thread())
	}
	c.Channel, c.Account = last.Channel, cmp.Or(c.Account, last.AccountID)
	return c
}

func (d *draft) sendTo(origin *task.Origin) {
	if origin != nil {
		d.Task.Origin, d.Destination = origin, ledger.DestinationOf(*origin)
	}
}

// askedBy makes a session the draft's requester. route, if set, is where it was asked.
func (d *draft) askedBy(session ledger.SessionRef, route *task.Route) {
	d.Requester = &session
	d.Task.RequesterSessionKey, d.Task.RequesterAgentID, d.Task.Scope = session.Key, session.AgentID, task.ScopeSession
	if route != nil {
		d.sendTo(&route.Origin)
	}
	switch {
	case route != nil && route.Group:
		d.Via = ledger.ViaGroup
	case d.Destination != "":
		d.Via = ledger.ViaDirect
	default:
		d.Via = ledger.ViaSession
	}
}
