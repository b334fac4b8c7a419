package admission

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

// route decides who is told of a draft: a destination, the session that asked, both or neither.
func (a *Admitter) route(ctx context.Context, d *Draft, spec Spec) error {
	var err error
	switch {
	case spec.SessionKey != "":
		err = a.routeToSession(ctx, d, spec.Common)
	case spec.UseDefaultDestination && !namesDestination(spec.Common):
		var origin *task.Origin
		origin, err = a.DefaultOrigin()
		d.SendTo(origin)
	default:
		err = a.sendToNamed(d, spec.Common, nil)
	}
	d.defaultNotify()
	if spec.delivery != nil {
		spec.delivery.applyTo(d)
	}
	return err
}

func (a *Admitter) routeToSession(ctx context.Context, d *Draft, c api.Common) error {
	session, err := a.ChatSession(c.SessionKey, "")
	if err != nil {
		return err
	}
	last, err := a.lastRoute(ctx, session.Key)
	if err != nil {
		return err
	}
	if err := a.sendToNamed(d, c, last); err != nil {
		return err
	}
	d.defaultOwner(session)
	switch {
	case d.Destination == "":
		d.ReportTo(session, last)
		d.reportToAgentFirst()
	case d.goesToGroup(last):
		d.ReportTo(session, &task.Route{Origin: *d.Task.Origin, Group: true})
	default:
		d.ReportTo(session, nil)
	}
	return nil
}

func namesDestination(c api.Common) bool { return c.Webhook != "" || c.Chat != (api.Chat{}) }

// sendToNamed applies the webhook or the chat that a caller names, if any. last completes a chat.
func (a *Admitter) sendToNamed(d *Draft, c api.Common, last *task.Route) error {
	namesChat := c.Chat != (api.Chat{})
	switch {
	case c.Webhook != "" && namesChat:
		return input.Invalid("a task has one destination; give a webhook or a channel, not both")
	case c.Webhook != "":
		return d.SendToWebhook(c.Webhook)
	case namesChat:
		origin, err := a.ResolveChat(CompleteChat(c.Chat, last))
		d.SendTo(&origin)
		return err
	}
	return nil
}

// defaultNotify has a task report its end if it is an agent's, or if there is anyone to tell.
func (d *Draft) defaultNotify() {
	usual := task.Silent
	if d.Destination != "" || d.Via != "" || d.Task.IsDelegated() {
		usual = task.DoneOnly
	}
	d.Task.Notify = cmp.Or(d.Task.Notify, usual)
}

func (d *Draft) defaultOwner(session ledger.SessionRef) {
	if d.Task.OwnerKey == api.DefaultOwner {
		d.Task.OwnerKey = session.Key
	}
}

// goesToGroup reports whether the destination is the group chat in which a session was last addressed.
func (d *Draft) goesToGroup(last *task.Route) bool {
	return last != nil && last.Group && ledger.DestinationOf(last.Origin) == d.Destination
}

// SendTo makes a chat, or the notify command, the draft's destination. nil changes nothing.
func (d *Draft) SendTo(origin *task.Origin) {
	if origin != nil {
		d.Task.Origin, d.Destination = origin, ledger.DestinationOf(*origin)
	}
}

// SendToWebhook makes a URL the draft's destination. The ledger gets it with its secrets masked.
func (d *Draft) SendToWebhook(address string) error {
	if err := input.CheckSize("the webhook URL", len(address), input.MaxURL); err != nil {
		return err
	}
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		// The address is not repeated: it may hold a password.
		return input.Invalid("the webhook is not an HTTP address; write it in full, such as https://example.com/hook")
	}
	if _, err := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16); err != nil {
		return input.Invalid("the webhook's port must be at most 65535")
	}
	d.private.Webhook = u.String()
	d.Task.Origin = &task.Origin{Channel: task.ChannelWebhook, To: d.secrets.HideURL(*u)}
	d.Destination = fmt.Sprintf("%s %x", task.ChannelWebhook, sha256.Sum256([]byte(d.private.Webhook)))
	return nil
}

// ParseWebhook returns a webhook's URL as it may be shown, and as the outbox names it.
func (a *Admitter) ParseWebhook(address string) (shown, destination string, err error) {
	d := Draft{secrets: a.Secrets()}
	if err := d.SendToWebhook(address); err != nil {
		return "", "", err
	}
	return d.Task.Origin.To, d.Destination, nil
}

// ListUnder shows the task among a session's own. It does not have the session told of the end.
func (d *Draft) ListUnder(session ledger.SessionRef) {
	d.Task.RequesterSessionKey, d.Task.RequesterAgentID = session.Key, session.AgentID
	d.Task.Scope = task.ScopeSession
}

// ReportTo has the session that asked for the task told of its end. route, if set, is the chat in
// which the session was asked, and becomes the destination.
func (d *Draft) ReportTo(session ledger.SessionRef, route *task.Route) {
	d.Requester = &session
	d.ListUnder(session)
	if route != nil {
		d.SendTo(&route.Origin)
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

// reportToAgentFirst has the result wake the session's agent, whose answer then goes to the destination.
func (d *Draft) reportToAgentFirst() {
	if d.Via == ledger.ViaDirect {
		d.Via = ledger.ViaSession
	}
}

// ChatSession names the conversation that a caller means by a session key, an agent's id, both or neither.
func (a *Admitter) ChatSession(key, agentID string) (ledger.SessionRef, error) {
	key, agentID, err := sessionkey.Parse(key, agentID)
	if err == nil {
		_, err = a.Config().Agent(agentID)
	}
	if err != nil {
		return ledger.SessionRef{}, input.Invalid("%v", err)
	}
	return ledger.SessionRef{Key: key, AgentID: agentID, Kind: task.SessionChat}, nil
}

// lastRoute returns the chat in which a session was last addressed, or nil.
func (a *Admitter) lastRoute(ctx context.Context, sessionKey string) (*task.Route, error) {
	stored, _, err := session.Find(ctx, a.Ledger.Reader, sessionKey)
	return stored.LastRoute, err
}

// CompleteChat fills in what a chat lacks from a session's last route, if that is on the same channel.
func CompleteChat(c api.Chat, last *task.Route) api.Chat {
	if last == nil || c.Channel != "" && !strings.EqualFold(strings.TrimSpace(c.Channel), last.Channel) {
		return c
	}
	if c.To == "" {
		c.To, c.ThreadID = last.To, cmp.Or(c.ThreadID, last.Thread())
	}
	c.Channel, c.Account = last.Channel, cmp.Or(c.Account, last.AccountID)
	return c
}

// ResolveChat checks a chat that a caller names, and returns it as the ledger stores it.
func (a *Admitter) ResolveChat(c api.Chat) (task.Origin, error) {
	if err := input.CheckSize("the destination", len(c.Channel+c.To+c.ThreadID+c.Account), input.MaxName); err != nil {
		return task.Origin{}, err
	}
	if c.Channel == "" {
		return task.Origin{}, input.Invalid("the destination lacks a channel; give --channel and --to")
	}
	origin, err := a.ResolveOrigin(task.Origin{Channel: c.Channel, To: c.To, AccountID: c.Account}.InThread(c.ThreadID))
	if err != nil {
		return origin, input.Invalid("%v", err)
	}
	return origin, nil
}

// DefaultChat returns the chat under [notify] in the config.
func (a *Admitter) DefaultChat() api.Chat {
	notify := a.Config().Notify
	return api.Chat{
		Channel:  notify.Channel,
		To:       notify.To.Text,
		ThreadID: notify.ThreadID.Text,
		Account:  notify.Account,
	}
}

// DefaultOrigin returns the destination under [notify] in the config, or nil if there is none.
func (a *Admitter) DefaultOrigin() (*task.Origin, error) {
	notify := a.Config().Notify
	switch {
	case len(notify.Command) > 0:
		return &task.Origin{Channel: task.ChannelCommand}, nil
	case notify.Channel == "":
		return nil, nil
	}
	origin, err := a.ResolveChat(a.DefaultChat())
	if err != nil {
		return nil, input.Invalid("[notify] in errand.toml: %v", err)
	}
	return &origin, nil
}
