package protocol

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

type heartbeatView struct {
	AgentID string `json:"agentId"`
	Enabled bool   `json:"enabled"`
	Every   string `json:"every"`
	EveryMs *int64 `json:"everyMs"`
}

func viewHeartbeat(a service.AgentState) heartbeatView {
	if a.Heartbeat == 0 {
		return heartbeatView{AgentID: a.ID, Every: "disabled"}
	}
	return heartbeatView{a.ID, true, plain.Duration(a.Heartbeat), new(a.Heartbeat.Milliseconds())}
}

type sessionCount struct {
	AgentID string    `json:"agentId"`
	Path    string    `json:"path"`
	Count   int       `json:"count"`
	Recent  emptyList `json:"recent"`
}

func (d *Door) sessionsOf(a service.AgentState) sessionCount {
	return sessionCount{AgentID: a.ID, Path: filepath.Base(d.service.Root.Ledger()), Count: a.Sessions}
}

type agentHealth struct {
	AgentID   string        `json:"agentId"`
	IsDefault bool          `json:"isDefault"`
	Heartbeat heartbeatView `json:"heartbeat"`
	Sessions  sessionCount  `json:"sessions"`
}

type healthResult struct {
	OK               bool          `json:"ok"`
	At               task.Time     `json:"ts"`
	DurationMs       int64         `json:"durationMs"`
	Channels         struct{}      `json:"channels"`
	ChannelOrder     emptyList     `json:"channelOrder"`
	ChannelLabels    struct{}      `json:"channelLabels"`
	HeartbeatSeconds int64         `json:"heartbeatSeconds"`
	DefaultAgentID   string        `json:"defaultAgentId"`
	Agents           []agentHealth `json:"agents"`
	Sessions         sessionCount  `json:"sessions"`
}

// The answer is never cached, so it is what probe asks for.
type healthParams struct {
	Probe bool `json:"probe"`
}

func (d *Door) health(ctx context.Context, _ healthParams) (healthResult, error) {
	h := healthResult{OK: true, At: d.service.Ledger.Now(), DefaultAgentID: config.MainAgent}
	agents, err := d.service.AgentStates(ctx)
	for _, a := range agents {
		h.Agents = append(h.Agents, agentHealth{a.ID, a.ID == config.MainAgent, viewHeartbeat(a), d.sessionsOf(a)})
		if a.ID == config.MainAgent {
			h.HeartbeatSeconds, h.Sessions = int64(a.Heartbeat.Seconds()), d.sessionsOf(a)
		}
	}
	h.DurationMs = d.service.Ledger.Now().Sub(h.At).Milliseconds()
	return h, err
}

// OpenClaw's CLI always sends these.
type statusParams struct {
	IncludeChannelSummary bool `json:"includeChannelSummary"`
	IncludeCLIProjection  bool `json:"includeCliProjection"`
}

type statusResult struct {
	RuntimeVersion string `json:"runtimeVersion"`
	Heartbeat      struct {
		DefaultAgentID string          `json:"defaultAgentId"`
		Agents         []heartbeatView `json:"agents"`
	} `json:"heartbeat"`
	ChannelSummary       emptyList         `json:"channelSummary"`
	QueuedSystemEvents   emptyList         `json:"queuedSystemEvents"`
	DegradedSecretOwners emptyList         `json:"degradedSecretOwners"`
	DegradedPlugins      emptyList         `json:"degradedPlugins"`
	Tasks                task.Counts       `json:"tasks"`
	TaskAudit            api.Tally         `json:"taskAudit"`
	RetainedLost         *api.RetainedLost `json:"taskAuditRetainedLost,omitempty"`
	Sessions             struct {
		Paths    []string       `json:"paths"`
		Count    int            `json:"count"`
		Defaults struct{}       `json:"defaults"`
		Recent   emptyList      `json:"recent"`
		ByAgent  []sessionCount `json:"byAgent"`
	} `json:"sessions"`
}

func (d *Door) status(ctx context.Context, _ statusParams) (statusResult, error) {
	ours, statusErr := d.service.Status(ctx)
	agents, err := d.service.AgentStates(ctx)
	s := statusResult{
		RuntimeVersion: ours.Gateway.Version,
		Tasks:          ours.Tasks,
		TaskAudit:      ours.TaskAudit,
		RetainedLost:   ours.RetainedLost,
	}
	s.Heartbeat.DefaultAgentID = config.MainAgent
	for _, a := range agents {
		sessions := d.sessionsOf(a)
		s.Heartbeat.Agents = append(s.Heartbeat.Agents, viewHeartbeat(a))
		s.Sessions.ByAgent = append(s.Sessions.ByAgent, sessions)
		s.Sessions.Paths, s.Sessions.Count = []string{sessions.Path}, s.Sessions.Count+a.Sessions
	}
	return s, cmp.Or(statusErr, err)
}

func (*Door) presence(context.Context, struct{}) (emptyList, error) { return emptyList{}, nil }

type agentList struct {
	DefaultID         string     `json:"defaultId"`
	Ownership         string     `json:"ownership"`
	SelectionRequired bool       `json:"selectionRequired"`
	MainKey           string     `json:"mainKey"`
	Scope             string     `json:"scope"`
	Agents            []agentRef `json:"agents"`
}

type agentRef struct {
	ID string `json:"id"`
}

func (d *Door) listAgents(context.Context, struct{}) (agentList, error) {
	list := agentList{DefaultID: config.MainAgent, Ownership: "sole", MainKey: "main", Scope: "per-sender"}
	for _, id := range d.service.Config().AgentIDs() {
		list.Agents = append(list.Agents, agentRef{id})
	}
	if len(list.Agents) > 1 {
		list.Ownership = "legacy" // Several agents, of which one is the default.
	}
	return list, nil
}
