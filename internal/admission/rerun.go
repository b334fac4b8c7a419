package admission

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// maxRepeats is how far back a chain of reruns is remembered.
const maxRepeats = 16

// original is a task that is to be repeated, by a rerun or by the resume of its flow.
type original struct {
	task.Task
	// private is its request and its webhook, with their secrets.
	private rundir.Private
	notes   ledger.RequestNotes
}

func (a *Admitter) readOriginal(ctx context.Context, t task.Task) (original, error) {
	private, err := a.Files.Private(ctx, t)
	if err != nil {
		return original{}, err
	}
	notes, err := a.Ledger.RequestNotes(ctx, t.ID)
	return original{t, private, notes}, err
}

// Rerun stores a new task with the request of t, and the changes that the caller asks for.
func (a *Admitter) Rerun(ctx context.Context, parent task.ID, t task.Task, in api.Rerun) (task.Task, error) {
	d, err := a.draftRerun(ctx, parent, t, in, nil)
	if err != nil {
		return task.Task{}, err
	}
	return a.Admit(ctx, d)
}

// draftRerun builds what Rerun stores. together is as in Spec.
func (a *Admitter) draftRerun(
	ctx context.Context, parent task.ID, t task.Task, in api.Rerun, together map[task.ID]task.ID,
) (*Draft, error) {
	if err := checkRepeatable(t); err != nil {
		return nil, err
	}
	var err error
	if len(in.After) == 0 && len(in.AfterAny) == 0 {
		if in.After, err = a.repeatAfter(ctx, t, together); err != nil {
			return nil, err
		}
		if in.AfterAny, err = a.repeatAfterAny(ctx, t); err != nil {
			return nil, err
		}
	}
	spec, err := a.Repeat(ctx, parent, t, in)
	if err != nil {
		return nil, err
	}
	spec.RerunOf, spec.together = t.ID, together
	d, err := a.Work(ctx, spec)
	if err != nil {
		return nil, err
	}
	d.Task.BatchItem = t.BatchItem // The label alone would not tell it from the reruns of the batch's other tasks.
	return d, nil
}

func checkRepeatable(t task.Task) error {
	id := t.ID.Short()
	switch {
	case !t.Runner.Local():
		return input.Invalid("errand did not run task %s, so it has no request to repeat", id)
	case t.IsLanding():
		return input.Conflict("errand tasks land "+t.SourceID,
			"task %s is a landing, which acts on the work as it was then; land that work again", id)
	case t.IsStep():
		return input.Conflict("errand tasks flow resume "+t.ParentFlowID.Short(),
			"task %s is a step of flow %s, and must not run without the steps that it needs; resume the flow, "+
				"or run its file again",
			id, t.ParentFlowID.Short())
	case t.LeadsBatch():
		return input.Conflict("errand tasks rerun --batch "+id+" --status failed",
			"task %s stands for a batch; rerun the tasks in it", id)
	case t.RunsNothing():
		return input.Invalid(
			"task %s ran no command and no agent; errand tasks flow resume repeats a flow, and errand cron run a job",
			id)
	case t.IsMediaJob(), t.IsConversationTask():
		return input.Invalid(
			"task %s was a part of a conversation; ask again there, as with errand agent --session-key %s",
			id, t.RequesterSessionKey)
	}
	return nil
}

// Repeat returns the spec that made t, with the changes that the caller asks for: the same request, in
// the same environment, reporting to the same place.
func (a *Admitter) Repeat(ctx context.Context, parent task.ID, t task.Task, in api.Rerun) (Spec, error) {
	old, err := a.readOriginal(ctx, t)
	if err != nil {
		return Spec{}, err
	}
	spec := Spec{Parent: parent, Secrets: task.Strings(old.private.Secrets), hasStepParams: true}
	spec.Submit = api.Submit{Request: old.private.Request, After: in.After, AfterAny: in.AfterAny, MoveSession: true}
	spec.fromProject = old.notes.Project
	spec.startAfresh(t)
	spec.Dir = cmp.Or(in.Dir, spec.Dir)
	spec.PassEnv = union(in.PassEnv, spec.PassEnv)
	if spec.Env, err = a.repeatEnv(ctx, old, in); err != nil {
		return Spec{}, err
	}
	if err := a.repeatPayload(ctx, &spec); err != nil {
		return Spec{}, err
	}
	spec.Stdin, err = a.Files.Stdin(ctx, t, spec.Request)
	if lost, ok := errors.AsType[*engine.Refusal](err); ok {
		err = input.Conflict("", "%s", lost.Reason)
	}
	if err != nil {
		return Spec{}, err
	}
	if a.inFleet() && !replacesEnv(in) {
		// The whole environment is on the node that the first of these was submitted to.
		repeats := append([]task.ID{old.ID}, old.notes.Repeats...)
		spec.repeats = repeats[:min(len(repeats), maxRepeats)]
	}
	if spec.Common, err = a.repeatCommon(ctx, old, in.Common); err != nil {
		return Spec{}, err
	}
	if old.IsJobRun() || old.InBatch() || namesDestination(in.Common) {
		return spec, nil
	}
	via, err := a.Ledger.Via(ctx, t)
	spec.delivery = &repeatedDelivery{origin: old.Origin, sessionKey: old.RequesterSessionKey, via: via}
	return spec, err
}

// repeatAfter returns the tasks that a rerun must follow, or refuses if they can never succeed.
func (a *Admitter) repeatAfter(ctx context.Context, old task.Task, together map[task.ID]task.ID) ([]string, error) {
	notes, err := a.Ledger.RequestNotes(ctx, old.ID)
	if err != nil {
		return nil, err
	}
	hint := "errand tasks rerun " + old.ID.Short() + " --after NEW-ID"
	if notes.Env == "" && a.neverGotToRun(ctx, old) {
		return nil, input.Conflict(hint,
			"task %s never got past what it had to wait for; name the tasks that it is to follow", old.ID.Short())
	}
	var after []string
	for _, id := range notes.After {
		needed, found, err := a.Ledger.FindTask(ctx, id)
		switch {
		case err != nil:
			return nil, err
		case !found:
			return nil, input.Conflict(hint,
				"task %s was to follow task %s, which has been pruned; run that work again, and follow the new task",
				old.ID.Short(), id.Short())
		case needed.Status.Terminal() && needed.Status != task.Succeeded && together[id] == "":
			return nil, input.Conflict(hint,
				"task %s was to follow task %s, whose status is %s; rerun that one, and follow the new task",
				old.ID.Short(), id.Short(), describe.Status(needed.Status))
		}
		after = append(after, string(id))
	}
	return after, nil
}

// repeatAfterAny returns the tasks whose end a rerun must wait for. One that was pruned has ended.
func (a *Admitter) repeatAfterAny(ctx context.Context, old task.Task) ([]string, error) {
	notes, err := a.Ledger.RequestNotes(ctx, old.ID)
	var after []string
	for _, id := range notes.AfterAny {
		_, found, err := a.Ledger.FindTask(ctx, id)
		if err != nil {
			return nil, err
		}
		if found {
			after = append(after, string(id))
		}
	}
	return after, err
}

// neverGotToRun tells from a task's record that it had conditions which were not met. It is for the
// tasks of older versions, which did not note what they followed.
func (a *Admitter) neverGotToRun(ctx context.Context, t task.Task) bool {
	if t.StartedAt != 0 {
		return false
	}
	events, err := a.Ledger.Events(ctx, t.ID, 0, math.MaxInt32)
	waited := slices.ContainsFunc(events, func(e task.Event) bool { return e.Kind == task.EventPaused })
	return err != nil || waited || strings.HasPrefix(t.Error, describe.Skipped)
}

func replacesEnv(in api.Rerun) bool { return in.ReplaceEnv != nil && *in.ReplaceEnv }

// repeatEnv returns the environment for a task that repeats old. It is nil if neither has one.
func (a *Admitter) repeatEnv(ctx context.Context, old original, in api.Rerun) ([]task.OSString, error) {
	given := task.Strings(in.Env)
	kept, known, err := a.keptEnv(ctx, old)
	if err != nil {
		return nil, err
	}
	if !replacesEnv(in) {
		switch {
		case !known:
			return nil, input.Conflict("",
				"errand does not have the environment that task %s ran in, and in another it could do something else; "+
					"to run it in that of your shell, give the command --current-env", old.ID.Short())
		case len(kept) == 0 && old.notes.Env == ledger.EnvNone && len(given) == 0:
			return nil, nil
		case len(kept) == 0 && old.notes.Env == ledger.EnvNone:
			kept = a.Environ()
		}
		return wholeEnv(proc.Override(kept, given)), nil
	}

	// What was given by name is a part of the request, and stays unless it is given again.
	stays := without(old.private.Request.PassEnv, in.PassEnv)
	if !known && len(stays) > 0 {
		return nil, input.Conflict("",
			"task %s was given %s with --env, and errand does not have the values; give them again",
			old.ID.Short(), strings.Join(stays, ", "))
	}
	if in.Env == nil {
		given = a.Environ()
	}
	return wholeEnv(proc.Override(given, proc.Select(kept, stays))), nil
}

// keptEnv returns what this node has of old's environment. known is false if that was lost.
func (a *Admitter) keptEnv(ctx context.Context, old original) (env []string, known bool, err error) {
	env, known, err = a.Files.KeptEnv(old.ID)
	if known || err != nil || old.notes.Env == ledger.EnvNone {
		return env, true, err
	}
	if old.notes.EnvNode == "" || old.notes.EnvNode == a.Ledger.Node() {
		return nil, false, nil
	}
	// It was submitted to another node, so here it gets what it would have got here the first time.
	env, err = a.Files.WorkEnv(ctx, old.ID)
	if env == nil && len(old.private.Request.PassEnv) == 0 {
		env = a.Environ()
	}
	return env, env != nil, err
}

// wholeEnv converts an environment. Even an empty one is not nil, which would ask for the default.
func wholeEnv(env []string) []task.OSString {
	return append([]task.OSString{}, task.OSStrings(env)...)
}

// repeatCommon fills in what a request leaves out from the task that it repeats.
func (a *Admitter) repeatCommon(ctx context.Context, old original, c api.Common) (api.Common, error) {
	c.Label = cmp.Or(c.Label, old.Label)
	c.On = cmp.Or(c.On, old.On)
	c.Queue = cmp.Or(c.Queue, old.Queue)
	c.Priority = cmp.Or(c.Priority, &old.Priority)
	if c.FlowID == "" {
		c.Requester = cmp.Or(c.Requester, old.OwnerKey)
	}
	if old.IsJobRun() || old.InBatch() {
		return c, nil // Its session and its destination are its job's, or its batch's.
	}
	if c.SessionKey == "" && old.RequesterSessionKey != "" {
		stored, found, err := session.Find(ctx, a.Ledger.Reader, old.RequesterSessionKey)
		if err != nil {
			return c, err
		}
		// The session of a sub-agent ends with it, and can be told nothing more.
		if found && stored.Kind == task.SessionChat {
			c.SessionKey = stored.Key
		}
	}
	if namesDestination(c) {
		return c, nil
	}
	c.UseDefaultDestination = false
	if old.Origin != nil || c.SessionKey == old.RequesterSessionKey {
		c.Notify = cmp.Or(c.Notify, old.Notify)
	}
	origin := old.Origin
	switch {
	case origin == nil:
	case origin.IsChat():
		c.Chat = api.Chat{Channel: origin.Channel, To: origin.To, ThreadID: origin.Thread(), Account: origin.AccountID}
	case origin.Channel == task.ChannelWebhook:
		c.Webhook = old.private.Webhook
	}
	return c, nil
}

// repeatedDelivery is the part of an earlier task's delivery that an api.Common cannot express: the
// notify command, and whether the session's agent is woken.
type repeatedDelivery struct {
	origin     *task.Origin
	sessionKey string
	via        ledger.Via
}

func (old *repeatedDelivery) applyTo(d *Draft) {
	if old.origin != nil && old.origin.Channel == task.ChannelCommand {
		d.SendTo(old.origin)
	}
	if d.Requester == nil || d.Requester.Key != old.sessionKey || old.via == "" {
		return
	}
	d.Via = old.via
	if old.origin == nil {
		// The earlier task had no destination, so ignore any chat that the session has been used from since.
		d.Task.Origin, d.Destination = nil, ""
	}
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func without(names, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(unwanted, name) })
}
