// Package admission turns a request into a task: it checks the request, fills in its defaults, decides
// who is told of the result, and masks its secrets. Every door, job and flow makes its tasks here.
//
// That takes two calls. The first builds a Draft and changes nothing. There is one for each kind of task:
// Work, Batch, Turn, ToolCall, Remote, Question, Group and Record. The second, Admit, stores the draft.
//
// An option of the work is a field of task.Request, which is stored whole, so a rerun repeats it. Its check
// goes in check.go, and its default in work.go. An option of every task is applied in newDraft, and
// repeated in repeatCommon. If a flow hands an option down to its steps, Spec.Child copies it.
package admission

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// Admitter builds and stores new tasks.
type Admitter struct {
	Ledger    *ledger.Ledger
	Files     *process.Store
	Config    func() *config.Config
	Sandboxes *process.Sandboxes
	// Secrets returns the gateway's own secrets.
	Secrets func() secret.Set
	// Environ returns the environment for work whose caller passes none.
	Environ func() []string
	// ResolveOrigin checks a destination on a chat service, and returns it as the ledger stores it.
	ResolveOrigin func(task.Origin) (task.Origin, error)
	// FindFlow returns the flow that a request names.
	FindFlow func(ctx context.Context, lookup string) (task.Flow, error)
	// Checkouts, if set, gives work its git checkout.
	Checkouts Checkouts

	locks sync.Map // From a locked task.ID to a channel that is closed when it is unlocked.
}

// Spec asks for one task. Submit is what a caller can say, and the rest is what only errand can.
type Spec struct {
	api.Submit
	// Parent is the task that asks, if one does.
	Parent task.ID
	// Runtime is needed only if the request does not imply it, as for a job's run.
	Runtime task.Runtime
	// Kind and SourceID become the task's.
	Kind, SourceID string
	// AgentSession is the session that an agent works in. The default is a new one.
	AgentSession *ledger.SessionRef
	// Needs are tasks to wait for, besides those that After names.
	Needs []ledger.Need
	// RerunOf is the task that this one repeats, and whose failure is then no longer an issue.
	RerunOf task.ID
	// Secrets are masked too, besides those of the environment and of the gateway.
	Secrets secret.Set
	// FromTool says that an agent's tool asks, so that nobody may have approved of the directory yet.
	FromTool bool
	// Shared is the worktree of the task that this one is a part of, which may not be stored yet.
	Shared *task.Worktree
	// Incoming is the body of the webhook that started the work, if one did.
	Incoming *Payload

	// hasStepParams says that the request's Params come from a flow's step. A caller cannot set them.
	hasStepParams bool
	// promptIsWhole is set if the prompt quotes Incoming already, or is not to.
	promptIsWhole bool
	// together has, by the id of the task that each repeats, the reruns that are stored in the same change
	// before this one. It follows those in place of the earlier tasks.
	together map[task.ID]task.ID
	// repeats and delivery are set by Repeat.
	repeats  []task.ID
	delivery *repeatedDelivery
	// repliesTo is set by Reply.
	repliesTo task.ID
	// fromProject names the project whose defaults the request has taken.
	fromProject string
	// sibling is an earlier member of the same batch.
	sibling *Draft
}

// Child returns the spec for a part of s, such as a step of a flow. It runs where and as s does, and
// sends no notices. The caller adds the work.
func (s Spec) Child(label string) Spec {
	return Spec{
		Submit: api.Submit{
			Common: api.Common{
				Label: label, On: s.On, Queue: s.Queue, Priority: s.Priority, StartAt: s.StartAt, Notify: task.Silent,
			},
			Request: task.Request{Dir: s.Dir, Umask: s.Umask, PassEnv: s.PassEnv, Confinement: s.Confinement},
			Env:     s.Env,
		},
		Parent:   s.Parent,
		Secrets:  s.Secrets,
		Shared:   s.Shared,
		Incoming: s.Incoming,
		repeats:  s.repeats,
	}
}

// Draft is a task that is ready to be stored.
type Draft struct {
	// Admission is what enters the ledger. Its secrets are masked.
	ledger.Admission
	// Children are the drafts that enter the ledger in the same change, such as a flow's steps.
	Children []*Draft

	// private, env and stdin are as the caller sent them. They go to the task's directory.
	private rundir.Private
	env     []string
	stdin   []byte
	payload *Payload
	secrets secret.Set
	// reader is set if the caller will read all of the output.
	reader *api.Reader
}

// Hide masks the draft's secrets in a text that is to be stored with it.
func (d *Draft) Hide(text string) string { return d.secrets.Hide(text) }

// HideVariables is Hide for the values of variables.
func (d *Draft) HideVariables(values map[string]string) map[string]string {
	return d.secrets.RedactVariables(values)
}

// newDraft applies what all kinds of task have in common. It leaves out the request and the destination.
func (a *Admitter) newDraft(ctx context.Context, spec Spec, runner task.Runner, env []string) (*Draft, error) {
	notify, notifyErr := input.ChooseIfSet("the notify policy", spec.Notify, task.NotifyPolicies()...)
	id, idErr := input.IDOrNew("taskId", spec.TaskID)
	on, onErr := a.placement(spec.On)
	if err := cmp.Or(notifyErr, idErr, onErr, checkCommon(spec.Common)); err != nil {
		return nil, err
	}

	d := &Draft{env: env, reader: spec.Reader, secrets: a.secretsFor(spec, env)}
	d.payload = spec.Incoming
	d.Task = task.Task{
		ID:           id,
		RunID:        string(id),
		Runtime:      cmp.Or(spec.Runtime, task.CLI),
		Runner:       runner,
		Kind:         spec.Kind,
		SourceID:     spec.SourceID,
		Scope:        task.ScopeSystem,
		Key:          strings.TrimSpace(spec.Key),
		Label:        plain.Line(d.secrets.Redact(spec.Label)),
		ParentTaskID: spec.Parent,
		On:           on,
		Notify:       notify,
	}
	d.RerunOf = spec.RerunOf
	d.Notes = ledger.RequestNotes{Env: ledger.EnvKept, EnvNode: a.Ledger.Node(), Repeats: spec.repeats}
	d.Notes.RepliesTo, d.Notes.Project = spec.repliesTo, spec.fromProject
	if env == nil && runner == task.RunnerAgent {
		d.Notes.Env, d.Notes.EnvNode = ledger.EnvNone, ""
	}
	if err := a.setTurn(ctx, &d.Task, spec); err != nil {
		return nil, err
	}
	if err := a.setOwner(ctx, d, spec); err != nil {
		return nil, err
	}
	if err := a.setNeeds(ctx, d, spec); err != nil {
		return nil, err
	}
	if spec.Parent == "" {
		return d, nil
	}
	// What an agent starts through a command counts towards its limit on wakes too.
	depth, err := a.Ledger.WakeDepth(ctx, spec.Parent)
	d.Depth = depth
	return d, err
}

// setOwner gives a draft its owner, between whom the queue takes turns, and the flow that it joins.
func (a *Admitter) setOwner(ctx context.Context, d *Draft, spec Spec) error {
	usual := api.DefaultOwner
	switch {
	case spec.FlowID != "":
		flow, err := a.FindFlow(ctx, string(spec.FlowID))
		if err != nil {
			return err
		}
		d.Task.ParentFlowID, usual = flow.ID, flow.OwnerKey
	case spec.Requester == "" && spec.Parent != "":
		// A task that starts many others takes its own turns, and not those of the person who started it.
		usual = "task:" + plain.Fit(string(spec.Parent), 64)
	}
	d.Task.OwnerKey = cmp.Or(plain.Line(spec.Requester), usual)
	return nil
}

// placement checks where a task is to run. A gateway outside a fleet takes what is placed on its own labels.
func (a *Admitter) placement(on string) (string, error) {
	if on == "" {
		return "", nil
	}
	label, err := config.Label(on)
	if err != nil {
		return "", input.Invalid("%v", err)
	}
	gateway := a.Config().Gateway
	if !a.inFleet() && label != gateway.Node && !slices.Contains(gateway.Labels, label) {
		return "", input.Invalid("this gateway is not in a fleet and lacks the label %s, so nothing could ever run "+
			"the task; leave the placement out, or add it to labels under [gateway] in errand.toml", label)
	}
	return label, nil
}

// MayRunHere reports whether this gateway takes work with a placement, which may be empty.
func (a *Admitter) MayRunHere(on string) bool {
	return !a.inFleet() || on == "" || on == a.Ledger.Node() || slices.Contains(a.Config().Gateway.Labels, on)
}

func (a *Admitter) inFleet() bool { return a.Ledger.Node() != "" }

// setRequest keeps a request as it is for the task's directory, and masked for the ledger.
func (d *Draft) setRequest(r task.Request) {
	r.Payload = d.payload.fileFor(d.Task.ID)
	masked := r
	if r.Command != nil {
		masked.Command = task.OSStrings(d.secrets.RedactEach(task.Strings(r.Command)))
	}
	masked.Prompt = d.secrets.Redact(r.Prompt)
	masked.Check = d.secrets.Redact(r.Check)
	masked.Setup = d.secrets.Redact(r.Setup)
	if r.Check != "" {
		d.Task.Check = &task.Check{
			Command: plain.Cut(plain.Text(masked.Check), input.MaxText),
			Status:  task.CheckPending,
		}
	}
	masked.Params = d.secrets.RedactVariables(r.Params)
	d.private.Request, d.Request = r, &masked

	text := cmp.Or(masked.Prompt, describe.Command(task.Strings(masked.Command)))
	d.Task.Text = plain.Cut(plain.Text(text), input.MaxText)
	d.Task.Dir = plain.Text(string(r.Dir))
	d.Task.Sandboxed = r.IsSandboxed() && !d.Task.RunsNothing()
}

// Line makes a caller's text fit for one line of the ledger.
func (a *Admitter) Line(text string) string { return plain.Line(a.Secrets().Hide(text)) }
