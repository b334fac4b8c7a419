package cron

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/task"
)

// This file decides where a job's results and alerts go.

// address gives the draft of a run its destination.
func (c *Jobs) address(ctx context.Context, d *admission.Draft, spec task.JobSpec) error {
	if spec.Delivery.Mode == task.DeliverWebhook {
		return d.SendToWebhook(spec.Delivery.To)
	}
	origin, err := c.destination(ctx, spec)
	d.SendTo(origin)
	return err
}

// destination returns where a job with no webhook reports now, or nil for nowhere but its session.
// A job that delivers no results still needs a place for its alerts and approvals.
func (c *Jobs) destination(ctx context.Context, spec task.JobSpec) (*task.Origin, error) {
	delivery := spec.Delivery
	switch {
	case delivery.Mode != task.DeliverAnnounce:
		return cmp.Or(c.notifyOrigin(), c.ownerChat(spec.AgentID, "")), nil
	case delivery.Channel != task.ChannelLast:
		return &delivery.Origin, nil
	case spec.SessionKey == "":
		return c.defaultDestination(ctx, spec.AgentID)
	}
	stored, found, err := session.Find(ctx, c.Ledger.Reader, spec.SessionKey)
	switch {
	case stored.LastRoute != nil:
		return &stored.LastRoute.Origin, err
	case !found:
		// [notify] may be a group, which is too wide an audience for the result of a conversation.
		return c.ownerChat(spec.AgentID, ""), err
	}
	return nil, err
}

// defaultDestination returns the owner's direct chat, or else where [notify] says. A bot may be
// unable to open a chat, so [notify] comes first until the owner has written to the bot.
func (c *Jobs) defaultDestination(ctx context.Context, agentID string) (*task.Origin, error) {
	owner, notify := c.ownerChat(agentID, ""), c.notifyOrigin()
	if owner == nil || notify == nil {
		return cmp.Or(owner, notify), nil
	}
	account, err := c.Config().Account(owner.Channel, owner.AccountID)
	if err != nil {
		return nil, err
	}
	past, err := c.KnownChats(ctx, account)
	if slices.ContainsFunc(past.Conversations, func(c chat.Conversation) bool { return !c.Group }) {
		return owner, err
	}
	return notify, err
}

func (c *Jobs) notifyOrigin() *task.Origin {
	origin, _ := c.Admission.DefaultOrigin() // Each command that uses [notify] reports what is wrong with it.
	return origin
}

// ownerChat returns the direct chat of the one person whom an account allows, on a channel or on
// any. The agent's own accounts count, or all if it has none. If that leaves no person or several,
// it returns nil: a guess could show one person's results to another.
func (c *Jobs) ownerChat(agentID, channel string) *task.Origin {
	var own, others []config.Account
	for _, a := range c.Config().Accounts() {
		switch {
		case channel != "" && !strings.EqualFold(a.Channel, strings.TrimSpace(channel)):
		case strings.EqualFold(cmp.Or(a.Agent, config.MainAgent), cmp.Or(agentID, config.MainAgent)):
			own = append(own, a)
		default:
			others = append(others, a)
		}
	}
	if own == nil {
		own = others
	}
	var owner *task.Origin
	for _, a := range own {
		if len(slices.Compact(slices.Clone(a.AllowFrom))) != 1 {
			continue
		}
		person, err := c.Admission.ResolveOrigin(c.DirectChat(a, a.AllowFrom[0].Text))
		switch {
		case err != nil: // The account has no token, or the id is not a person's.
		case owner == nil:
			owner = &person
		case owner.Channel != person.Channel || owner.To != person.To:
			return nil
		}
	}
	return owner
}

// resolveChat checks a chat that a job names. Any part that is left out comes from the last chat of
// the job's session, or else from the owner's, and is stored with the job.
func (c *Jobs) resolveChat(ctx context.Context, spec task.JobSpec, o task.Origin) (task.Origin, error) {
	named := api.Chat{Channel: o.Channel, To: o.To, ThreadID: o.Thread(), Account: o.AccountID}
	if named.Channel == task.ChannelLast {
		named.Channel = ""
	}
	switch {
	// An agent's job answers through the [notify] command if it was asked there.
	case named == (api.Chat{}), named.Channel == task.ChannelCommand:
		return task.Origin{Channel: o.Channel}, nil
	case named.Channel != "" && named.To != "":
	case spec.SessionKey != "":
		stored, _, err := session.Find(ctx, c.Ledger.Reader, spec.SessionKey)
		if err != nil {
			return o, err
		}
		named = admission.CompleteChat(named, stored.LastRoute)
	case named.Account == "" && (named.Channel != "" || len(c.Config().Accounts()) == 1):
		named = admission.CompleteChat(named, routeTo(c.ownerChat(spec.AgentID, named.Channel)))
	}
	return c.Admission.ResolveChat(named)
}

// eventRoute returns where the agent answers a job's system event. last is its session's last route.
func (c *Jobs) eventRoute(ctx context.Context, spec task.JobSpec, last *task.Route) (*task.Route, error) {
	delivery := spec.Delivery
	switch {
	case delivery.Channel != task.ChannelLast && delivery.Channel != "":
		// That is where an agent was asked for the job.
		return &task.Route{Origin: delivery.Origin, Group: last != nil && last.Group}, nil
	case spec.SessionKey != "" && last != nil:
		return last, nil
	}
	origin, err := c.defaultDestination(ctx, spec.AgentID)
	return routeTo(origin), err
}

func routeTo(origin *task.Origin) *task.Route {
	if origin == nil {
		return nil
	}
	return &task.Route{Origin: *origin}
}
