package protocol

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/task"
)

// alert is a job's failure alert, which the protocol writes as false when it is off.
type alert task.FailureAlert

func (a alert) MarshalJSON() ([]byte, error) {
	if a.Disabled {
		return []byte("false"), nil
	}
	return json.Marshal(task.FailureAlert(a))
}

func (a *alert) UnmarshalJSON(data []byte) error {
	a.Disabled = string(data) == "false"
	if a.Disabled {
		return nil
	}
	return decode(data, (*task.FailureAlert)(a))
}

// jobSettings is what a caller can say about a job.
type jobSettings struct {
	task.JobSpec
	FailureAlert alert `json:"failureAlert,omitzero"`
	Enabled      *bool `json:"enabled,omitempty"`
}

func (s jobSettings) put() api.PutJob {
	s.JobSpec.FailureAlert = task.FailureAlert(s.FailureAlert)
	return api.PutJob{JobSpec: s.JobSpec, Enabled: s.Enabled}
}

type jobView struct {
	api.Job
	FailureAlert     alert  `json:"failureAlert,omitzero"`
	EffectiveAgentID string `json:"effectiveAgentId"`
}

func viewJob(j api.Job) jobView {
	return jobView{j, alert(j.FailureAlert), cmp.Or(j.AgentID, config.MainAgent)}
}

type compactJob struct {
	ID            task.JobID        `json:"id"`
	Name          string            `json:"name"`
	Enabled       bool              `json:"enabled"`
	ScheduleKind  task.ScheduleKind `json:"scheduleKind"`
	NextRunAt     task.Time         `json:"nextRunAtMs,omitempty"`
	LastRunStatus task.RunStatus    `json:"lastRunStatus,omitempty"`
}

func viewCompactJob(j api.Job) compactJob {
	return compactJob{j.ID, j.Name, j.Enabled, j.Schedule.Kind, j.State.NextRunAt, j.State.LastRunStatus}
}

type deliveryPreview struct {
	Label  string `json:"label"`
	Detail string `json:"detail"`
}

func previewDelivery(d task.JobDelivery) deliveryPreview {
	switch {
	case d.Mode == task.DeliverNone:
		return deliveryPreview{"not requested", "not requested"}
	case d.Mode == task.DeliverAnnounce && d.Channel == task.ChannelLast:
		return deliveryPreview{"announce -> last", "its session's chat, or else the owner's, or else [notify]"}
	}
	return deliveryPreview{string(d.Mode) + " -> " + strings.Trim(d.Channel+":"+d.To, ":"), "explicit"}
}
