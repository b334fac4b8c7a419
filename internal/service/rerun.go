package service

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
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

func (s *Service) originalOf(ctx context.Context, t task.Task) (original, error) {
	private, err := s.Files.Private(ctx, t)
	if err != nil {
		return original{}, explain(err)
	}
	notes, err := s.Ledger.RequestNotes(ctx, t.ID)
	return original{t, private, notes}, explain(err)
}

// Rerun queues a new task with an earlier one's request.
func (s *Service) Rerun(ctx context.Context, lookup string, in api.Rerun) (task.Task, error) {
	if err := Authorize(ctx, StartTasks); err != nil {
		return task.Task{}, err
	}
	t, err := s.Task(ctx, lookup)
	if err != nil {
		return t, err
	}
	if err := checkRepeatable(t); err != nil {
		return task.Task{}, err
	}
	old, err := s.originalOf(ctx, t)
	if err != nil {
		return task.Task{}, err
	}
	return answer(s.rerun(ctx, old, in))
}

func checkRepeatable(t task.Task) error {
	id := t.ID.Short()
	switch {
	case !t.Runner.Local():
		return invalid("errand did not run task %s, so it has no request to repeat", id)
	case t.Kind == task.KindStep:
		return conflict("errand tasks flow resume "+t.ParentFlowID.Short(),
			"task %s is a step of flow %s, and must not run without the steps that it needs; resume the flow, "+
				"or run its file again",
			id, t.ParentFlowID.Short())
	case t.Runner == task.RunnerLedger:
		return invalid(
			"task %s ran no command and no agent; errand tasks flow resume repeats a flow, and errand cron run a job",
			id)
	case t.Runner == task.RunnerMedia, t.Runner == task.RunnerAgent && t.Runtime == task.CLI:
		return invalid("task %s was a part of a conversation; ask again there, as with errand agent --session-key %s",
			id, t.RequesterSessionKey)
	}
	return nil
}

func (s *Service) rerun(ctx context.Context, old original, in api.Rerun) (task.Task, error) {
	next := api.Submit{Request: old.private.Request, After: in.After, MoveSession: true}
	next.Dir = cmp.Or(in.Dir, next.Dir)
	next.PassEnv = union(in.PassEnv, next.PassEnv)
	var err error
	if len(in.After) == 0 {
		if next.After, err = s.repeatConditions(ctx, old); err != nil {
			return task.Task{}, err
		}
	}
	change := envChange{entries: in.Env, named: in.PassEnv, replace: in.ReplaceEnv}
	if next.Env, err = s.repeatEnv(ctx, old, change); err != nil {
		return task.Task{}, err
	}
	if next.Common, err = s.repeatCommon(ctx, old, in.Common); err != nil {
		return task.Task{}, err
	}
	d, err := s.prepare(ctx, next, task.Strings(old.private.Secrets))
	if err != nil {
		return task.Task{}, err
	}
	if err := cmp.Or(s.runAfter(ctx, d, next.After), s.repeatDelivery(ctx, d, old, in.Common)); err != nil {
		return task.Task{}, err
	}
	s.noteRepeats(d, old, change)
	return s.admit(ctx, d)
}

// repeatConditions returns the tasks that a rerun must follow, or refuses if it never could.
func (s *Service) repeatConditions(ctx context.Context, old original) ([]string, error) {
	hint := "errand tasks rerun " + old.ID.Short() + " --after NEW-ID"
	if old.notes.Env == "" && s.neverGotToRun(ctx, old.Task) {
		return nil, conflict(hint,
			"task %s never got past what it had to wait for; name the tasks that it is to follow", old.ID.Short())
	}
	var after []string
	for _, id := range old.notes.After {
		needed, found, err := s.Ledger.Existing(ctx, id, "")
		switch {
		case err != nil:
			return nil, err
		case !found:
			return nil, conflict(hint,
				"task %s was to follow task %s, which has been pruned; run that work again, and follow the new task",
				old.ID.Short(), id.Short())
		case needed.Status.Terminal() && needed.Status != task.Succeeded:
			return nil, conflict(hint,
				"task %s was to follow task %s, whose status is %s; rerun that one, and follow the new task",
				old.ID.Short(), id.Short(), describe.Status(needed.Status))
		}
		after = append(after, string(id))
	}
	return after, nil
}

// neverGotToRun tells from a task's record that it had conditions which were not met. It is for the
// tasks of older versions, which did not note what they followed.
func (s *Service) neverGotToRun(ctx context.Context, t task.Task) bool {
	if t.StartedAt != 0 {
		return false
	}
	history, err := s.History(ctx, string(t.ID))
	waited := slices.ContainsFunc(history.Events, func(e task.Event) bool { return e.Kind == task.EventPaused })
	return err != nil || waited || strings.HasPrefix(t.Error, describe.Skipped)
}

// envChange is what the caller of a rerun or a resume says about the environment.
type envChange struct {
	entries []task.OSString
	// named are the variables that the caller gave by name, as with --env.
	named []string
	// replace says that entries is a whole environment.
	replace *bool
}

func (c envChange) replaces() bool { return c.replace != nil && *c.replace }

// repeatEnv returns the environment for a task that repeats old. It is nil if neither has one.
func (s *Service) repeatEnv(ctx context.Context, old original, change envChange) ([]task.OSString, error) {
	given := task.Strings(change.entries)
	kept, known, err := s.keptEnv(ctx, old)
	if err != nil {
		return nil, err
	}
	if !change.replaces() {
		switch {
		case !known:
			return nil, conflict("",
				"errand does not have the environment that task %s ran in, and in another it could do something else; "+
					"to run it in that of your shell, give the command --current-env", old.ID.Short())
		case len(kept) == 0 && old.notes.Env == ledger.EnvNone && len(given) == 0:
			return nil, nil
		case len(kept) == 0 && old.notes.Env == ledger.EnvNone:
			kept = s.Environ()
		}
		return wholeEnv(proc.Override(kept, given)), nil
	}

	// What was given by name is a part of the request, and stays unless it is given again.
	stays := without(old.private.Request.PassEnv, change.named)
	if !known && len(stays) > 0 {
		return nil, conflict("",
			"task %s was given %s with --env, and errand does not have the values; give them again",
			old.ID.Short(), strings.Join(stays, ", "))
	}
	if change.entries == nil {
		given = s.Environ()
	}
	return wholeEnv(proc.Override(given, proc.Select(kept, stays))), nil
}

// keptEnv returns what this node has of old's environment. known is false if that was lost.
func (s *Service) keptEnv(ctx context.Context, old original) (env []string, known bool, err error) {
	env, known, err = s.Files.KeptEnv(old.ID)
	if known || err != nil || old.notes.Env == ledger.EnvNone {
		return env, true, err
	}
	if old.notes.EnvNode == "" || old.notes.EnvNode == s.Ledger.Node() {
		return nil, false, nil
	}
	// It was submitted to another node, so here it gets what it would have got here the first time.
	env, err = s.Files.WorkEnv(ctx, old.ID)
	if env == nil && len(old.private.Request.PassEnv) == 0 {
		env = s.Environ()
	}
	return env, env != nil, err
}

// wholeEnv converts an environment. Even an empty one is not nil, which would ask for the default.
func wholeEnv(env []string) []task.OSString {
	return append([]task.OSString{}, task.OSStrings(env)...)
}

// noteRepeats lets the node that has old's whole environment find it, should d or a step run there.
func (s *Service) noteRepeats(d *draft, old original, change envChange) {
	if s.Ledger.Node() == "" || change.replaces() {
		return
	}
	repeats := append([]task.ID{old.ID}, old.notes.Repeats...)
	for _, part := range append([]*draft{d}, d.steps...) {
		part.Notes.Repeats = repeats[:min(len(repeats), maxRepeats)]
	}
}

// repeatCommon fills in what a request leaves out from the task that it repeats.
func (s *Service) repeatCommon(ctx context.Context, old original, c api.Common) (api.Common, error) {
	c.Label = cmp.Or(c.Label, old.Label)
	c.On = cmp.Or(c.On, old.On)
	if c.FlowID == "" {
		c.Requester = cmp.Or(c.Requester, old.OwnerKey)
	}
	if old.IsJobRun() {
		return c, nil // Its session and its destination are its job's.
	}
	if c.SessionKey == "" && old.RequesterSessionKey != "" {
		session, found, err := s.Ledger.FindSession(ctx, old.RequesterSessionKey)
		if err != nil {
			return c, err
		}
		// The session of a sub-agent ends with it, and can be told nothing more.
		if found && session.Kind == task.SessionChat {
			c.SessionKey = session.Key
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

func namesDestination(c api.Common) bool { return c.Webhook != "" || c.Chat != (api.Chat{}) }

// repeatDelivery copies the parts of old's delivery that an api.Common cannot express: the notify
// command, and whether the session's agent is woken. asked is what the caller gave.
func (s *Service) repeatDelivery(ctx context.Context, d *draft, old original, asked api.Common) error {
	if old.IsJobRun() || namesDestination(asked) {
		return nil
	}
	if old.Origin != nil && old.Origin.Channel == task.ChannelCommand {
		d.sendTo(old.Origin)
	}
	if d.Requester == nil || d.Requester.Key != old.RequesterSessionKey {
		return nil
	}
	via, err := s.Ledger.Via(ctx, old.Task)
	if via == "" {
		return err
	}
	d.Via = via
	if old.Origin == nil {
		d.Task.Origin, d.Destination = nil, "" // Not wherever the session has last been spoken to.
	}
	return nil
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func without(names, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(unwanted, name) })
}
