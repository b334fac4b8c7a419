package web

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/sse"
	"github.com/errand-run/errand/task"
)

const (
	inputLines, inputBytes = 12, 2000
	shownChildren          = service.ShownChildren
)

func (u *UI) taskPage(r *http.Request) (page, error) {
	t, err := u.Service.Task(r.Context(), r.PathValue("id"))
	if err != nil {
		return page{section: "Tasks"}, err
	}
	record := func(ctx context.Context) (parts, error) {
		d, err := u.Service.Detail(ctx, string(t.ID))
		return parts{
			"head": taskHead(d), "result": taskResult(d.Task, u.filesAt(d.Files)), "notices": taskNotices(d.Task),
			"family": taskFamily(d), "history": taskHistory(d.Events), "facts": taskFacts(d),
		}, err
	}
	p := page{
		title: titleOf(t, 60), section: "Tasks",
		layout: func(p parts) templ.Component { return taskLayout(t, p) },
		feeds:  []feed{{draw: record, topics: on(ledger.TopicEvents)}}, // Its children's events count too.
	}
	if t.HasTranscript() {
		p.feeds = append(p.feeds, u.transcriptFeed(t))
	}
	if t.IsProcess() {
		p.feeds = append(p.feeds, u.logSizeFeed(t))
		p.extra = func(ctx context.Context, s *sse.Writer) error {
			return u.followLog(ctx, s, t, r.URL.Query().Get("log"))
		}
	}
	return p, nil
}

// logSizeFeed looks every few seconds while the task is active, as no commit tells of output that is dropped.
func (u *UI) logSizeFeed(t task.Task) feed {
	f := feed{topics: on(ledger.TopicTask(t.ID)), gap: 250 * time.Millisecond}
	if t.Status.Active() {
		f.every = 3 * time.Second
	}
	f.draw = func(ctx context.Context) (parts, error) {
		size, err := u.Service.LogSize(ctx, string(t.ID))
		return parts{"dropped": droppedOutput(size)}, err
	}
	return f
}

func checkState(c task.Check) (mark, word string) {
	switch c.Status {
	case task.CheckPassed:
		return "succeeded", "Passed"
	case task.CheckFailed:
		return "failed", "Failed"
	case task.CheckPending:
		return "queued", "Pending"
	}
	return "cancelled", heading(c.Status)
}

func factsOf(d service.Detail) (facts factList) {
	t := d.Task
	add := func(name, value, link string) { facts.addLink(name, plain.Fit(value, 300), link) }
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
	add("Project", d.Project, "")
	add("Directory", t.Dir, "")
	if t.Worktree != nil {
		add("Worktree", t.Worktree.Branch, "")
	}
	if t.HasLog() {
		limit := d.Asked.Timeout()
		add("Sandbox", capital(cmp.Or(describe.Sandbox(d.Asked.Confinement), when(t.IsProcess(), "no"))), "")
		add("Time limit", when(limit > 0 || t.IsProcess(), limitWords(limit)), "")
	}
	add("Queue", t.Queue, "")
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
