package web

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/sse"
	"github.com/errand-run/errand/task"
)

const (
	inputLines, inputBytes = 12, 2000
	shownChildren          = 100
)

func (u *UI) taskPage(r *http.Request) (page, error) {
	t, err := u.Service.Task(r.Context(), r.PathValue("id"))
	if err != nil {
		return page{section: "Tasks"}, err
	}
	record := func(ctx context.Context) (parts, error) {
		d, err := u.Service.Detail(ctx, string(t.ID))
		return parts{
			"head": taskHead(d), "result": taskResult(d.Task, u.filesAt(d.Files)),
			"family": taskFamily(d), "history": taskHistory(d.Events), "facts": taskFacts(d.Task),
		}, err
	}
	p := page{
		title: describe.Title(t, 60), section: "Tasks",
		layout: func(p parts) templ.Component { return taskLayout(t, p) },
		feeds:  []feed{{draw: record, topics: on(ledger.TopicEvents)}}, // Its children's events count too.
	}
	if hasTranscript(t) {
		p.feeds = append(p.feeds, u.transcriptFeed(t))
	}
	if t.IsProcess() {
		p.extra = func(ctx context.Context, s *sse.Writer) error {
			return u.followLog(ctx, s, t, r.URL.Query().Get("log"))
		}
	}
	return p, nil
}

func hasTranscript(t task.Task) bool {
	return t.HasTranscript()
}

// fact is a line of a task's details.
type fact struct{ name, value, link string }

func factsOf(t task.Task) (facts []fact) {
	add := func(name, value, link string) {
		if value != "" {
			facts = append(facts, fact{name, plain.Fit(value, 300), link})
		}
	}
	add("Task", string(t.ID), "")
	add("Runtime", strings.TrimSpace(string(t.Runtime)+" "+words(t.Kind)), "")
	add("Agent", t.AgentID, "")
	add("Model", t.Model, "")
	add("Mode", t.Mode, "")
	if t.MaxAttempts > 1 {
		add("Attempt", strconv.Itoa(t.Attempt)+" of "+strconv.Itoa(t.MaxAttempts), "")
	}
	if t.ExitCode != nil {
		add("Exit code", strconv.Itoa(*t.ExitCode), "")
	}
	add("Signal", t.Signal, "")
	add("Node", t.Node, "")
	add("Placed on", t.On, "")
	add("Directory", t.Dir, "")
	add("Flow", t.ParentFlowID.Short(), flowURL(t.ParentFlowID))
	if t.Runtime == task.Cron && !t.IsImported() && !t.IsRemote() {
		add("Job", task.JobID(t.SourceID).Short(), jobURL(task.JobID(t.SourceID)))
	}
	add("Session", t.ChildSessionKey, sessionURL(t.ChildSessionKey))
	add("Asked in", t.RequesterSessionKey, sessionURL(t.RequesterSessionKey))
	if t.ToolUseCount != nil {
		add("Tool calls", comma(*t.ToolUseCount), "")
	}
	add("Usage", describe.Usage(t.Usage), "")
	if t.TreeUsage != t.Usage {
		add("With children", describe.Usage(t.TreeUsage), "")
	}
	if t.MaxTokens > 0 {
		add("Token limit", comma(int(t.MaxTokens)), "")
	}
	add("Key", t.Key, "")
	return facts
}

func destinationOf(t task.Task) string {
	if t.Origin == nil {
		return ""
	}
	return plain.Fit(t.Origin.Channel+" "+t.Origin.To, 200)
}

// toneOf colours an event of the history.
func toneOf(e task.Event) string {
	switch e.Kind {
	case task.EventEnded:
		return markOf(e.Status)
	case task.EventDelivered:
		return "succeeded"
	case task.EventDeliveryFailed, task.EventRunnerGone:
		return "failed"
	case task.EventDeliveryDelayed, task.EventDeliveryUncertain, task.EventApprovalRequested, task.EventAttemptEnded,
		task.EventStalled:
		return "waiting"
	}
	return "queued"
}

func eventName(e task.Event) string {
	if e.Kind == task.EventEnded {
		return heading(e.Status)
	}
	return heading(e.Kind)
}

// milestones keeps only the last of each run of progress events, which would bury the rest.
func milestones(events []task.Event) (kept []task.Event) {
	for i, e := range events {
		if e.Kind != task.EventProgress || i+1 == len(events) || events[i+1].Kind != task.EventProgress {
			kept = append(kept, e)
		}
	}
	return kept
}

func since(t task.Time) string { return plain.Duration(time.Since(t.Time()).Truncate(time.Second)) }
