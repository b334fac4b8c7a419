package admission_test

import (
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

// routing is who is told of a draft.
type routing struct {
	Channel, To string
	Via         ledger.Via
	Notify      task.NotifyPolicy
	Owner       string
}

func routingOf(d *admission.Draft) routing {
	r := routing{Via: d.Via, Notify: d.Task.Notify, Owner: d.Task.OwnerKey}
	if d.Task.Origin != nil {
		r.Channel, r.To = d.Task.Origin.Channel, d.Task.Origin.To
	}
	return r
}

// addressed stores a session that was last spoken to in the Slack conversation of its own name.
func (w world) addressed(name string, group bool) string {
	w.T.Helper()
	ref := Got(w.admitter.ChatSession(name, "")).Must(w.T)
	ref.Route = &task.Route{Origin: task.Origin{Channel: "slack", To: name}, Group: group}
	w.MustAdmit(task.ID(name), func(a *ledger.Admission) { a.Requester = &ref })
	return ref.Key
}

func TestWhoIsToldOfACommand(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		direct, group := w.addressed("direct", false), w.addressed("group", true)
		const local, done = api.DefaultOwner, task.DoneOnly
		for name, c := range map[string]struct {
			given api.Common
			want  routing
		}{
			"nobody":      {api.Common{}, routing{"", "", "", task.Silent, local}},
			"the default": {api.Common{UseDefaultDestination: true}, routing{"command", "", "", done, local}},
			"a chat, before the default": {
				api.Common{
					UseDefaultDestination: true,
					Chat:                  api.Chat{Channel: "slack", To: "c"},
					Notify:                "State-Changes",
				},
				routing{"slack", "c", "", task.StateChanges, local},
			},
			"a new session, and not the default": {
				api.Common{SessionKey: "new", UseDefaultDestination: true},
				routing{"", "", ledger.ViaSession, done, "agent:main:new"},
			},
			"a session's agent, which answers in its chat": {
				api.Common{SessionKey: direct}, routing{"slack", "direct", ledger.ViaSession, done, direct},
			},
			"a session's group": {
				api.Common{SessionKey: group, Requester: "ann"},
				routing{"slack", "group", ledger.ViaGroup, done, "ann"},
			},
			"another chat on a session's channel": {
				api.Common{SessionKey: group, Chat: api.Chat{To: "c"}},
				routing{"slack", "c", ledger.ViaDirect, done, group},
			},
		} {
			spec := with(command("make"), func(s *admission.Spec) { s.Common = c.given })
			Same(t, name, routingOf(Got(w.admitter.Work(w.Ctx, spec)).Must(t)), c.want)
		}
		child := with(command("make"), func(s *admission.Spec) { s.Parent = "direct" })
		Same(t, "the owner of a task's task", w.submit(child).OwnerKey, "task:direct")
	})
}

func TestATurnIsSentOnlyWhereItsCallerSays(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		key := w.addressed("group", true)
		turn := func(c api.Common) *admission.Draft {
			c.SessionKey = key
			return Got(w.admitter.Turn(w.Ctx, "", api.Ask{Common: c, Message: "Hello."})).Must(t)
		}
		quiet := turn(api.Common{UseDefaultDestination: true})
		Same(t, "with no destination", routingOf(quiet), routing{"", "", "", task.Silent, key})
		Same(t, "it is a turn", quiet.Task.IsConversationTask(), true)
		Same(t, "its session", quiet.Task.ChildSessionKey, key)
		Same(t, "a policy as typed", turn(api.Common{Notify: "Done-Only"}).Task.Notify, task.DoneOnly)

		sent := turn(api.Common{Chat: api.Chat{Channel: "slack"}})
		Same(t, "with a channel", routingOf(sent), routing{"slack", "group", "", task.DoneOnly, key})
		Same(t, "the session's route", sent.Session.Route, &task.Route{Origin: *sent.Task.Origin, Group: true})
	})
}

func TestAToolsCommandIsItsAgentsToReportAndTakesNoSlot(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		parent := w.submit(with(command("", "TARGET=staging"), func(s *admission.Spec) {
			s.Command, s.Prompt, s.Umask = nil, "Deploy.", new(0o077)
		}))
		from := Got(session.Get(w.Ctx, w.Reader, parent.ChildSessionKey)).Must(t)
		from.Turn = &session.Turn{ID: "turn", Depth: 2}
		job := agent.TaskSpec{
			Kind: task.KindExec, Request: command("deploy").Request, From: from, Parent: &parent,
			Route: &task.Route{Origin: task.Origin{Channel: "slack", To: "c"}},
		}
		d := Got(w.admitter.ToolCall(w.Ctx, job)).Must(t)
		Same(t, "routing", routingOf(d), routing{"slack", "c", ledger.ViaSession, task.Silent, from.Key})
		Same(t, "lane", d.Task.Lane, task.LaneFree)
		Same(t, "depth", d.Depth, 3)
		Same(t, "umask", d.Request.Umask, new(0o077))
		w.OK(w.admitter.SaveFiles(w.Ctx, d))
		Same(t, "environment", w.env(d.Task.ID), []string{"TARGET=staging"})
	})
}
