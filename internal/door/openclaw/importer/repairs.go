package importer

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/errand-run/errand/task"
)

// repairOwner gives an owner and a scope to a task from the days when OpenClaw
// did so on every open. Its later versions do the same when they take over a
// sidecar, but leave the owner of their own cron runs empty.
func repairOwner(r *row, t *task.Task) {
	system := fmt.Sprintf("system:%s:%s", t.Runtime, cmp.Or(t.SourceID, string(t.ID)))
	owner := cmp.Or(strings.TrimSpace(t.OwnerKey), strings.TrimSpace(t.RequesterSessionKey), system)
	repair(r, "owner_key", &t.OwnerKey, owner, "each task from an older file gets an owner")
	switch {
	case strings.HasPrefix(owner, "system:"):
		repair(r, "scope_kind", &t.Scope, task.ScopeSystem, "the system owns the task")
	case t.Scope == "":
		repair(r, "scope_kind", &t.Scope, task.ScopeSession, "a session owns the task")
	}
}

// repairAgents tells the agent that asked from the one that worked. Before there
// was a column for the first, a spawned task kept it in agent_id.
func repairAgents(r *row, t *task.Task) {
	worker := agentOf(t.ChildSessionKey)
	if worker == "" || !t.IsDelegated() {
		return
	}
	requester := cmp.Or(agentOf(t.OwnerKey), agentOf(t.RequesterSessionKey))
	if requester == "" && t.AgentID != worker {
		requester = t.AgentID
	}
	if requester != "" {
		repair(r, "requester_agent_id", &t.RequesterAgentID, requester, "that agent asked for the task")
		repair(r, "agent_id", &t.AgentID, worker, "the child session is that agent's")
	}
}

// agentOf returns the NAME of a session key agent:NAME:REST, and otherwise "".
func agentOf(sessionKey string) string {
	parts := strings.SplitN(sessionKey, ":", 3)
	if len(parts) < 3 || parts[0] != "agent" {
		return ""
	}
	return parts[1]
}

func repairRequester(r *row, t *task.Task) {
	requester, why := strings.TrimSpace(t.RequesterSessionKey), "white space around it does not count"
	switch {
	case t.Scope == task.ScopeSystem:
		requester, why = "", "no session asks for a system task"
	case requester == "":
		requester, why = t.OwnerKey, "the owner stands in for a missing requester"
	}
	repair(r, "requester_session_key", &t.RequesterSessionKey, requester, why)
}

func repairDelivery(r *row, t *task.Task) {
	if t.Delivery == "not-requested" || r.isNull("delivery_status") {
		repair(r, "delivery_status", &t.Delivery, task.DeliveryNotApplicable, "no delivery was asked for")
	}
}

// repairTimes reads a task's times, and leaves created <= started <= ended <=
// last event among those that it has.
func repairTimes(r *row, t *task.Task) {
	started, ended, lastEvent := r.time("started_at"), r.time("ended_at"), r.time("last_event_at")
	stored, created := t.CreatedAt, t.CreatedAt
	for _, at := range []*task.Time{started, ended, lastEvent} {
		if at != nil {
			created = min(created, *at)
		}
	}
	repair(r, "created_at", &t.CreatedAt, created, "nothing happens to a task before it is created")

	begun := *cmp.Or(started, &created)
	switch {
	case ended != nil:
		repair(r, "ended_at", ended, max(*ended, begun), "a task cannot end before it starts")
	case t.Status.Terminal():
		ended = new(max(*cmp.Or(lastEvent, &stored), begun))
		r.note("ended_at", nil, fmt.Sprintf("now %d, as the task has ended", *ended))
	}
	if lastEvent != nil {
		repair(r, "last_event_at", lastEvent, max(*lastEvent, *cmp.Or(ended, &begun)),
			"the start and the end are events too")
	}
	t.StartedAt = r.orUnset("started_at", started)
	t.EndedAt = r.orUnset("ended_at", ended)
	t.LastEventAt = r.orUnset("last_event_at", lastEvent)
}
