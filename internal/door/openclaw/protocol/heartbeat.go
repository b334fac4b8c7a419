package protocol

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

type wakeParams struct {
	Mode       api.WakeMode `json:"mode"`
	Text       string       `json:"text"`
	SessionKey string       `json:"sessionKey"`
	AgentID    string       `json:"agentId"`
}

type done struct {
	OK      bool  `json:"ok"`
	Enabled *bool `json:"enabled,omitempty"`
}

func (d *Door) wake(ctx context.Context, p wakeParams) (done, error) {
	if p.SessionKey != "" && p.Mode == api.WakeNextHeartbeat {
		// As in OpenClaw, whose CLI sends that mode by default. Only main sessions have heartbeats.
		p.Mode = api.WakeNow
	}
	_, err := d.service.SystemEvent(ctx, api.SystemEvent{
		Text:       p.Text,
		Mode:       p.Mode,
		SessionKey: p.SessionKey,
		AgentID:    p.AgentID,
	})
	return done{OK: true}, err
}

type switchParams struct {
	Enabled *bool `json:"enabled"`
}

func (d *Door) setHeartbeats(ctx context.Context, p switchParams) (done, error) {
	if p.Enabled == nil {
		return done{}, badParams("enabled is missing; it must be true or false")
	}
	return done{true, p.Enabled}, d.service.SetHeartbeats(ctx, *p.Enabled)
}

type lastHeartbeatView struct {
	At         task.Time `json:"ts"`
	Status     string    `json:"status"`
	Reason     string    `json:"reason,omitempty"`
	Preview    string    `json:"preview,omitempty"`
	DurationMs int64     `json:"durationMs,omitempty"`
}

func (d *Door) lastHeartbeat(ctx context.Context, _ struct{}) (*lastHeartbeatView, error) {
	const previewed = 200
	beat, err := d.service.LastHeartbeat(ctx)
	if beat.At == 0 || err != nil {
		return nil, err
	}
	view := &lastHeartbeatView{
		At:         beat.At,
		Status:     string(beat.Status),
		DurationMs: max(0, beat.EndedAt.Sub(beat.At).Milliseconds()),
	}
	switch {
	case beat.Status != task.Succeeded:
		view.Reason = beat.Text
	case beat.Text == "":
		view.Status = "ok-token"
	default:
		view.Status, view.Preview = "sent", clip(beat.Text, previewed)
	}
	return view, nil
}
