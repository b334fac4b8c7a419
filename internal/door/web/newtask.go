package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/a-h/templ"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/task"
)

const newTaskPath = "/ui/new"

func (u *UI) newTaskPage(r *http.Request) (page, error) {
	choices, err := u.Service.WorkChoices(r.Context())
	fields := fieldsFor(workForm{kind: workCommand}, choices, admission.DefaultAgentTimeout)
	layout := func(parts) templ.Component { return newTaskLayout(fields, choices.Projects) }
	return page{title: "New task", section: "Tasks", layout: layout}, err
}

func (u *UI) startTask(ctx context.Context, _ string, form url.Values) (outcome, error) {
	in, err := submissionOf(form)
	if err != nil {
		return outcome{}, err
	}
	in.TaskID = actionID(ctx)
	t, err := u.Service.Submit(ctx, in)
	result := taskOutcome(cmp.Or(when(t.IsHeldBack(), "Queued"), "Started"), t)
	result.Open = taskURL(t.ID)
	return result, err
}

// submissionOf gives the work no environment, so it gets that of all work that has no shell behind it: the
// gateway's PATH and a few more variables, and no secret that the config does not pass on by name.
func submissionOf(form url.Values) (api.Submit, error) {
	f := readWorkForm(form)
	dir, dirErr := f.directory()
	limit, limitErr := f.timeLimit()
	if err := cmp.Or(f.checkText(), dirErr, limitErr); err != nil {
		return api.Submit{}, err
	}
	in := api.Submit{Project: cleaned(form.Get("project"))}
	in.Common = api.Common{Label: cleaned(form.Get("label")), Queue: f.queue, UseDefaultDestination: true}
	in.Request = task.Request{Dir: task.OSString(dir), Check: f.check, TimeoutMs: limit.Milliseconds()}
	in.Worktree, in.Sandbox = switchValue(f.worktree), switchValue(f.sandbox)
	switch {
	case f.kind == workCommand:
		in.Command = process.ShellCommand(f.text)
	case f.codingAgent() != "" && dir == "" && in.Project == "":
		return api.Submit{}, errNoDirectory
	default:
		in.Prompt, in.Agent, in.AgentID = f.text, f.codingAgent(), f.builtinAgent()
		in.Approve = task.ApprovalPolicy(f.approve)
	}
	return in, nil
}

func projectDefaults(p config.Project) workDefaults {
	return workDefaults{
		Dir: p.Dir, Check: p.Check, Worktree: switchText(p.Worktree),
		Sandbox: cmp.Or(when(len(p.AllowHosts) > 0, switchOn), switchText(p.Sandbox)),
		Approve: approvalWords(task.ApprovalPolicy(p.Approve)),
	}
}

// projectFacts are all of a project's settings, with those that the form has no field for.
func projectFacts(p config.Project) (facts factList) {
	defaults := projectDefaults(p)
	facts.add("Directory", p.Dir)
	facts.add("Agent", p.Agent)
	facts.add("Model", p.Model)
	facts.add("Requests", defaults.Approve)
	facts.add("Check", p.Check)
	facts.add("Retries", when(p.Retry > 0, strconv.Itoa(p.Retry)))
	facts.add("Worktree", defaults.Worktree)
	facts.add("Sandbox", defaults.Sandbox)
	facts.add("Hosts", strings.Join(p.AllowHosts, ", "))
	return facts
}

// projectAgent is the agent that spawn --project would take, as the form's list names it.
func projectAgent(p config.Project) string {
	if p.Agent == "" {
		return builtinPrefix + config.MainAgent
	}
	return codingPrefix + p.Agent
}
