package importer

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/task"
)

// This file brings a job from any of OpenClaw's earlier forms into its present one, as
// openclaw doctor --fix does.

// object is a JSON object whose values are left as they were written. An empty one stands for a
// value that is absent or is no object.
type object map[string]json.RawMessage

func (o object) object(name string) object {
	var inner object
	if json.Unmarshal(o[name], &inner) != nil || inner == nil {
		return object{}
	}
	return inner
}

// text returns a string without the spaces around it, or a number as it was written, or else "".
func (o object) text(name string) string {
	var text string
	if json.Unmarshal(o[name], &text) == nil {
		return strings.TrimSpace(text)
	}
	var number json.Number
	_ = json.Unmarshal(o[name], &number) // Anything else is no text.
	return number.String()
}

func (o object) word(name string) string { return strings.ToLower(o.text(name)) }

// integer reads a number, also from a string, without its fraction.
func (o object) integer(name string) (n int64, ok bool) {
	value, err := strconv.ParseFloat(o.text(name), 64)
	return int64(value), err == nil && math.Abs(value) < 1<<53
}

func (o object) setText(name, value string) {
	delete(o, name)
	if value != "" {
		o[name], _ = json.Marshal(value) // A string cannot fail.
	}
}

func (o object) setInteger(name string, n int64) { o[name] = strconv.AppendInt(nil, n, 10) }

func (o object) json() json.RawMessage {
	data, _ := json.Marshal(o) // Values that were read as JSON cannot fail.
	return data
}

// upgradeJob rewrites a job in place.
func upgradeJob(job object) {
	job.setText("id", cmp.Or(job.text("id"), job.text("jobId")))
	payload := upgradePayload(job)
	job["delivery"] = upgradeDelivery(job, payload).json()
	job["schedule"] = upgradeSchedule(job).json()
	job["payload"] = payload.json()

	for _, name := range []string{"name", "description", "sessionKey", "agentId"} {
		job.setText(name, job.text(name))
	}
	if job.word("wakeMode") != string(task.WakeAtHeartbeat) {
		delete(job, "wakeMode")
	}
	target := job.word("sessionTarget")
	switch {
	case strings.HasPrefix(target, task.TargetNamed):
	case target == task.TargetCurrent && job.text("sessionKey") != "":
	default:
		delete(job, "sessionTarget") // It follows from the payload.
	}
}

func upgradePayload(job object) object {
	payload := job.object("payload")
	if len(payload) == 0 {
		// The oldest jobs have no payload. Their "command" is words for the agent, and never ran in a shell.
		payload.setText("message", job.text("message"))
		if job.text("message") == "" {
			payload.setText("text", cmp.Or(job.text("text"), job.text("command")))
		}
	}
	kind := payload.word("kind")
	switch {
	case kind == "agentturn", kind == "" && payload.text("message") != "":
		payload.setText("kind", string(task.PayloadAgentTurn))
		for _, name := range []string{
			"model", "thinking", "timeoutSeconds", "deliver", "channel", "provider", "to", "threadId",
			"bestEffortDeliver",
		} {
			if isAbsent(payload[name]) && !isAbsent(job[name]) {
				payload[name] = job[name]
			}
		}
		payload.setText("model", payload.text("model"))
		payload.setText("thinking", payload.text("thinking"))
	case kind == "systemevent", kind == "" && payload.text("text") != "":
		event := object{}
		event.setText("kind", string(task.PayloadSystemEvent))
		event.setText("text", cmp.Or(payload.text("text"), payload.text("message")))
		return event
	case kind == string(task.PayloadCommand):
		pipeInput(payload)
	}
	return payload
}

// pipeInput has a shell give a command the standard input that its job has a setting for.
func pipeInput(payload object) {
	var argv []string
	var input string
	if json.Unmarshal(payload["argv"], &argv) != nil || json.Unmarshal(payload["input"], &input) != nil ||
		len(argv) == 0 {
		return
	}
	if input != "" {
		piped := append([]string{"sh", "-c", `text=$1; shift; printf %s "$text" | "$@"`, "sh", input}, argv...)
		payload["argv"], _ = json.Marshal(piped) // Strings cannot fail.
	}
	delete(payload, "input")
}

func isAbsent(value json.RawMessage) bool {
	return slices.Contains([]string{"", "null", `""`}, string(value))
}

// upgradeDelivery returns a job's delivery. What an old payload says of it comes first.
func upgradeDelivery(job, payload object) object {
	delivery := job.object("delivery")
	mode := delivery.word("mode")
	if mode == "deliver" {
		mode = string(task.DeliverAnnounce)
	}
	hints := object{}
	hints.setText("channel", cmp.Or(payload.word("channel"), payload.word("provider")))
	hints.setText("to", payload.text("to"))
	hints.setText("threadId", payload.text("threadId"))
	bestEffort := payload["bestEffortDeliver"]
	if isBool(bestEffort) {
		hints["bestEffort"] = bestEffort
	}
	deliver := string(payload["deliver"])
	switch {
	case deliver == "false":
		mode = string(task.DeliverNone)
	case deliver == "true", len(hints) > 0:
		mode = string(task.DeliverAnnounce)
	}
	maps.Copy(delivery, hints)
	delivery.setText("mode", mode)
	if mode == string(task.DeliverWebhook) {
		for _, name := range []string{"channel", "accountId", "threadId"} {
			delete(delivery, name)
		}
		return delivery
	}
	upgradeAddress(delivery)
	return delivery
}

func isBool(value json.RawMessage) bool { return string(value) == "true" || string(value) == "false" }

// upgradeAddress moves the service out of a recipient such as "telegram:12345".
func upgradeAddress(address object) {
	channel, to := address.word("channel"), address.text("to")
	prefix, rest, found := strings.Cut(to, ":")
	service := map[string]string{
		"telegram": "telegram",
		"tg":       "telegram",
		"slack":    "slack",
		"discord":  "discord",
	}[strings.ToLower(prefix)]
	if found && service != "" && slices.Contains([]string{"", task.ChannelLast, service}, channel) {
		channel, to = service, rest
	}
	if channel == "telegram" {
		to = strings.TrimPrefix(to, "group:")
	}
	address.setText("channel", channel)
	address.setText("to", to)
}

// upgradeSchedule returns only the fields that belong to the schedule's kind.
func upgradeSchedule(job object) object {
	old, present := job.object("schedule"), object{}
	expr := cmp.Or(job.text("schedule"), old.text("expr"), old.text("cron"))
	at := cmp.Or(old.text("atMs"), old.text("at"))
	kind := task.ScheduleKind(old.word("kind"))
	switch {
	case kind == task.ScheduleAt, kind == "" && at != "":
		kind = task.ScheduleAt
		present.setText("at", upgradeTime(at))
	case kind == task.ScheduleCron, kind == "" && expr != "":
		kind = task.ScheduleCron
		present.setText("expr", expr)
		present.setText("tz", old.text("tz"))
		stagger, ok := old.integer("staggerMs")
		if ok {
			present.setInteger("staggerMs", max(stagger, 0))
		}
	case kind == task.ScheduleEvery, kind == "" && old.text("everyMs") != "":
		kind = task.ScheduleEvery
		for _, name := range []string{"everyMs", "anchorMs"} {
			ms, ok := old.integer(name)
			if ok {
				present.setInteger(name, max(ms, 0))
			}
		}
	}
	present.setText("kind", string(kind))
	return present
}

// upgradeTime reads milliseconds since 1970, or a date that is in UTC unless it has an offset, as it
// is to OpenClaw. Anything else is left for the check of the job to refuse.
func upgradeTime(text string) string {
	if ms, err := strconv.ParseInt(text, 10, 64); err == nil {
		return time.UnixMilli(ms).UTC().Format(time.RFC3339Nano)
	}
	at, err := schedule.ParseAt(text, "UTC", time.Time{})
	if err != nil || !strings.Contains(text, "-") { // A period such as 20m is no time.
		return text
	}
	return at.Format(time.RFC3339Nano)
}
