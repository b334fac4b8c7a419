package protocol

import (
	"encoding/json"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

// object is a JSON object whose values are left as they were written.
type object map[string]json.RawMessage

func (o object) has(name string) bool { return o[name] != nil }

// patched returns a job's settings with a patch merged in.
func patched(spec task.JobSpec, patch object) (api.PutJob, error) {
	if patch.has("declarationKey") {
		return api.PutJob{}, badParams("declarationKey cannot be changed")
	}
	changes, err := json.Marshal(patch)
	if err != nil {
		return api.PutJob{}, err
	}
	// Only a few values are needed here. The whole is checked once it is merged.
	var to task.JobSpec
	_ = json.Unmarshal(changes, &to)

	// When a patch changes a kind, the fields of the old kind are dropped.
	if patch.has("schedule") {
		if to.Schedule.Kind != spec.Schedule.Kind {
			spec.DeleteAfterRun, spec.Schedule.StaggerMs = nil, 0
		}
		spec.Schedule = task.Schedule{StaggerMs: spec.Schedule.StaggerMs}
	}
	kind := to.Payload.Kind
	if kind != "" && kind != spec.Payload.Kind {
		if kind == task.PayloadSystemEvent || spec.Payload.Kind == task.PayloadSystemEvent {
			spec.SessionTarget, spec.Delivery = "", task.JobDelivery{}
		}
		// OpenClaw's clients know of no sandbox, so they would not ask for it again.
		confinement := spec.Payload.Confinement
		spec.Payload = task.Payload{}
		if !kind.RunsNothing() && (to.Payload.Sandbox == nil || *to.Payload.Sandbox) {
			spec.Payload.Confinement = confinement
		}
	}
	mode, was := to.Delivery.Mode, spec.Delivery.Mode
	if mode != "" && (mode == task.DeliverWebhook) != (was == task.DeliverWebhook) {
		spec.Delivery.Origin = task.Origin{}
	}

	stored, err := json.Marshal(jobSettings{JobSpec: spec, FailureAlert: alert(spec.FailureAlert)})
	if err != nil {
		return api.PutJob{}, err
	}
	var merged jobSettings
	err = decode(merge(stored, changes, settingsDepth), &merged)
	return merged.put(), err
}

// settingsDepth reaches the values of a payload. The variables in it are one value, as in OpenClaw.
const settingsDepth = 2

// merge applies a JSON merge patch, in which null clears a field, down to a depth.
func merge(base, patch json.RawMessage, depth int) json.RawMessage {
	var fields, changes object
	if depth == 0 || json.Unmarshal(patch, &changes) != nil {
		return patch
	}
	if json.Unmarshal(base, &fields) != nil || fields == nil {
		fields = object{}
	}
	for name, value := range changes {
		if string(value) == "null" {
			delete(fields, name)
		} else {
			fields[name] = merge(fields[name], value, depth-1)
		}
	}
	merged, _ := json.Marshal(fields) // Values that were read as JSON cannot fail.
	return merged
}
