package web

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// fact is a line in the details of a task, a job or a project.
type fact struct{ name, value, link string }

// factList leaves out the facts that have no value.
type factList []fact

func (l *factList) add(name, value string) { l.addLink(name, value, "") }

func (l *factList) addLink(name, value, link string) {
	if value != "" {
		*l = append(*l, fact{name, plain.SpellOut(value), link})
	}
}

func limitWords(limit time.Duration) string {
	if limit == 0 || limit >= config.MaxDuration {
		return "None"
	}
	return exactDuration(limit)
}

// jobFacts are all that decides what a job's run does, besides its command or prompt.
func jobFacts(j api.Job) (facts factList) {
	p := j.Payload
	if j.State.WakeDepth > 0 {
		facts.addLink("Asked by", "the agent "+j.AgentID+", in "+j.SessionKey, sessionURL(j.SessionKey))
	}
	facts.add("Schedule", describe.Schedule(j.Schedule))
	facts.add("Directory", cmp.Or(p.Dir, when(p.Kind.StartsProcesses(), "~")))
	facts.add("Input", p.Input)
	facts.add("Variables", variableLines(p.Env))
	facts.add("Parameters", variableLines(p.Params))
	facts.add("Model", strings.TrimSpace(p.Model+" "+p.Effort))
	facts.add("Requests", cmp.Or(when(p.ReadOnly, "deny all, as it is read-only"), approvalWords(p.Approve)))
	facts.add("Check", p.Check)
	facts.add("Retries", when(p.Retries > 0, strconv.Itoa(p.Retries)))
	facts.add("Worktree", when(p.WantsWorktree(), "from "+cmp.Or(p.Base, "HEAD")))
	facts.add("Set-up", p.Setup)
	facts.add("Sandbox", capital(cmp.Or(describe.Sandbox(p.Confinement), when(p.Sandbox != nil, "no"))))
	facts.add("Time limit", when(!p.Kind.RunsNothing() && p.Kind != task.PayloadFlow, limitWords(p.Timeout())))
	facts.add("Queue", j.Queue)
	facts.add("Placed on", j.On)
	facts.add("Reports to", jobDestination(j))
	return facts
}

func variableLines(values map[string]string) string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		lines = append(lines, name+"="+values[name])
	}
	return strings.Join(lines, "\n")
}

func jobDestination(j api.Job) string {
	switch {
	case j.Delivery.Mode == task.DeliverWebhook:
		return "webhook " + j.Delivery.To
	case j.Delivery.Mode == task.DeliverNone:
		return ""
	case j.Destination != nil:
		return strings.TrimSpace(j.Destination.Channel + " " + j.Destination.To)
	}
	return cmp.Or(j.SessionKey, "Nowhere; set [notify] in errand.toml to be told")
}
