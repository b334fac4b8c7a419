package session_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

var mainSession = ledger.SessionRef{Key: "agent:main:main", AgentID: "main", Kind: task.SessionChat}

// inSession makes a task a built-in agent's.
func inSession(ref ledger.SessionRef) Option {
	return func(a *ledger.Admission) {
		a.Task.Runner = task.RunnerAgent
		a.Task.ChildSessionKey = ref.Key
		a.Session = &ref
		a.Request.Prompt = "do " + string(a.Task.ID)
	}
}

// spawnedIn makes a task a sub-agent that a session's open turn asks for.
func spawnedIn(s session.Session) Option {
	return func(a *ledger.Admission) {
		inSession(ledger.SessionRef{
			Key:     "agent:main:subagent:" + string(a.Task.ID),
			AgentID: "main",
			Kind:    task.SessionTask,
		})(a)
		a.Task.Runtime = task.Subagent
		a.Task.Notify = task.DoneOnly
		a.Task.RequesterSessionKey = s.Key
		a.Task.ParentTaskID = s.TaskID
		a.Requester = &ledger.SessionRef{Key: s.Key, AgentID: "main", Kind: s.Kind}
		a.InTurn = s.Turn.ID
		a.Via = ledger.ViaSession
		a.Depth = 1
	}
}

func (w world) mustSession(key string) session.Session {
	w.T.Helper()
	return Got(session.Get(w.Ctx, w.Reader, key)).Must(w.T)
}

// turns plays every agent of a ledger.
type turns struct {
	world
	made int
}

func (m *turns) nextID() task.ID {
	m.made++
	return task.ID(fmt.Sprint("t", m.made))
}

func (m *turns) open() []session.Session {
	all, _, err := session.Page(m.Ctx, m.Reader, ledger.Cursor{}, 1000)
	m.OK(err)
	return slices.DeleteFunc(all, func(s session.Session) bool { return s.Turn == nil })
}

func (m *turns) anOpenTurn(t *rapid.T) session.Session {
	m.dispatch()
	if len(m.open()) == 0 {
		m.MustAdmit(m.nextID(), inSession(mainSession))
		m.dispatch()
	}
	return oneOf(t, "turn", m.open()...)
}

func (m *turns) dispatch() {
	m.Clock.Advance(time.Minute)
	for len(m.MustClaim(2)) > 0 {
		continue
	}
	for _, wake := range Got(session.Wakes(m.Ctx, m.Reader)).Must(m.T) {
		m.OK(session.BeginChatTurn(m.Ctx, m.Ledger, wake.Key))
	}
}

func (m *turns) spawn(t *rapid.T) {
	s := m.anOpenTurn(t)
	id := m.nextID()
	if _, err := m.Admit(m.Ctx, Admission(id, spawnedIn(s), Retries(oneOf(t, "retries", 0, 0, 1)))); !errors.Is(err,
		ledger.ErrConflict) {
		m.OK(err) // A parent that is being cancelled starts nothing.
	}
	Got(session.UpdateTurn(m.Ctx, m.Ledger, s,
		session.TurnUpdate{Tool: "sessions_spawn", Usage: task.Usage{InputTokens: 1}})).Must(t)
}

func (m *turns) endTurn(s session.Session, status task.Status, yielded bool) {
	Got(session.EndTurn(m.Ctx, m.Ledger, s, session.TurnEnd{Ending: task.Ending{Status: status}, Yielded: yielded})).
		Must(m.T)
	Got(session.UpdateTurn(m.Ctx, m.Ledger, s, session.TurnUpdate{})).Is(m.T, session.ErrTurnOver)
}

func (m *turns) cancelOne(t *rapid.T) {
	all := m.List(ledger.Filter{})
	if len(all) > 0 {
		if _, err := m.Cancel(m.Ctx, oneOf(t, "task", all...), "cancelled"); !errors.Is(err, ledger.ErrConflict) {
			m.OK(err)
		}
	}
}

// checkTurns holds at every point: a task that works has its session, and no other has.
func (m *turns) checkTurns(t *rapid.T) {
	var inTurns []task.ID
	for _, s := range m.open() {
		if s.TaskID != "" {
			inTurns = append(inTurns, s.TaskID)
		}
	}
	Same(t, "the tasks that have a turn", sorted(inTurns),
		sorted(Got(m.Working(m.Ctx, task.LanePool, []task.Runner{task.RunnerProcess, task.RunnerAgent})).Must(t)))
}

// checkEnd lets every agent answer, and then looks for what is stuck, lost or doubled.
func (m *turns) checkEnd(t *rapid.T) {
	for m.dispatch(); len(m.open()) > 0 ||
		len(m.Column(`SELECT task_id FROM task_queue WHERE lane = ''`)) > 0; m.dispatch() {
		for _, s := range m.open() {
			m.endTurn(s, task.Succeeded, false)
		}
	}
	Same(t, "what is left in inboxes", m.Column(`SELECT text FROM session_inbox`), nil)
	for _, id := range m.List(ledger.Filter{}) {
		each := m.MustTask(id)
		if each.Status.Active() {
			t.Fatalf("%s is stuck, waiting for %s", id, each.WaitingFor)
		}
		below := each.Usage
		for _, child := range Got(m.Children(m.Ctx, id)).Must(t) {
			below = below.Plus(child.TreeUsage)
		}
		Same(t, "the usage of the tree", each.TreeUsage, below)
		if each.Runtime != task.Subagent {
			continue
		}
		heard, want := len(m.Column(`SELECT seq FROM session_messages WHERE about_task_id = $1`, string(id))), 0
		calledOff := each.ParentTaskID != "" && m.MustTask(each.ParentTaskID).Status == task.Cancelled
		switch {
		case each.Delivery == task.DeliverySessionQueued && calledOff:
			want = min(heard, 1)
		case each.Delivery == task.DeliverySessionQueued:
			want = 1
		case each.Delivery != task.DeliveryParentMissing && each.CancelRequestedAt == 0:
			t.Fatalf("the delivery of %s is %s", id, each.Delivery)
		}
		Same(t, "times that "+string(id)+" was heard of", heard, want)
		Same(t, "its session is closed", m.mustSession(each.ChildSessionKey).ClosedAt != 0, true)
	}
}

func TestNoOrderOfTurnsStrandsATaskOrLosesAResult(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		rapid.Check(t, func(t *rapid.T) {
			m := &turns{world: world{World{Fixture: w.Fixture, T: t, Ctx: w.Ctx}}}
			for _, table := range []string{
				"task_runs", "task_queue", "task_delivery_state", "sessions", "session_messages", "session_inbox",
			} {
				m.SQL(`DELETE FROM ` + table)
			}
			t.Repeat(map[string]func(*rapid.T){
				"": m.checkTurns, "spawn": m.spawn, "spawn more": m.spawn, "cancel": m.cancelOne,
				"ask": func(*rapid.T) { m.MustAdmit(m.nextID(), inSession(mainSession)) },
				"say": func(*rapid.T) {
					m.OK(session.Send(m.Ctx, m.Ledger, nil, mainSession, "", session.Item{
						Role:    task.RoleUser,
						Text:    "hello",
						Urgency: session.AtOnce,
					}))
				},
				"end": func(t *rapid.T) {
					m.endTurn(m.anOpenTurn(t), oneOf(t, "status", task.Succeeded, task.Succeeded, task.Failed),
						rapid.Bool().Draw(t, "yielded"))
				},
			})
			m.checkEnd(t)
		})
	})
}

func TestAParentThatWaitsIsNeitherStaleNorInASlot(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("parent", inSession(mainSession))
		s := w.mustSession(mainSession.Key)
		w.MustAdmit("a", spawnedIn(s))
		w.MustAdmit("b", spawnedIn(s))
		Got(session.UpdateTurn(w.Ctx, w.Ledger, s, session.TurnUpdate{Tool: "sessions_spawn"})).Must(t)
		Got(session.EndTurn(w.Ctx, w.Ledger, s,
			session.TurnEnd{Ending: task.Ending{Status: task.Succeeded}, Yielded: true})).Must(t)
		Same(t, "working",
			Got(w.Working(w.Ctx, task.LanePool, []task.Runner{task.RunnerProcess, task.RunnerAgent})).Must(t), nil)
		Same(t, "claimed", w.MustClaim(9), []task.ID{"a", "b"})

		w.MustEnd("a", task.Succeeded)
		w.Clock.Advance(249 * time.Millisecond)
		Same(t, "claimed while another result may come", w.MustClaim(9), nil)
		w.MustEnd("b", task.Failed)
		Same(t, "claimed with the last", w.MustClaim(9), []task.ID{"parent"})
		Same(t, "what its one turn has heard", w.mustSession(mainSession.Key).Turn.About, []task.ID{"a", "b"})
		Same(t, "its history", w.History("parent"), []task.EventKind{
			task.EventCreated, task.EventStarted, task.EventPaused, task.EventResumed,
		})
	})
}

func TestASessionWithADamagedTurnIsFreed(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.OK(session.Send(w.Ctx, w.Ledger, nil, mainSession, "", session.Item{
			Role:    task.RoleUser,
			Text:    "hello",
			Urgency: session.AtOnce,
		}))
		w.OK(session.BeginChatTurn(w.Ctx, w.Ledger, mainSession.Key))
		w.SQL(`UPDATE sessions SET turn_json = '{'`)
		w.OK(session.BeginChatTurn(w.Ctx, w.Ledger, mainSession.Key))
		Same(t, "open turns", Got(session.InChatTurn(w.Ctx, w.Reader)).Must(t), nil)
	})
}

func TestAnAgentsTokensAreCountedByTheDay(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("t", inSession(mainSession))
		for _, day := range []string{"monday", "tuesday", "tuesday"} {
			Got(session.UpdateTurn(w.Ctx, w.Ledger, w.mustSession(mainSession.Key),
				session.TurnUpdate{Day: day, Usage: task.Usage{InputTokens: 7, OutputTokens: 3}})).Must(t)
		}
		Same(t, "tuesday", Got(session.TokensOn(w.Ctx, w.Reader, "main", "tuesday")).Must(t), 20)
		Same(t, "wednesday", Got(session.TokensOn(w.Ctx, w.Reader, "main", "wednesday")).Must(t), 0)
	})
}

func TestStopEndsASessionsTurnAndAllBelowIt(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.OK(session.Send(w.Ctx, w.Ledger, nil, mainSession, "", session.Item{
			Role:    task.RoleUser,
			Text:    "hello",
			Urgency: session.AtOnce,
		}))
		w.OK(session.BeginChatTurn(w.Ctx, w.Ledger, mainSession.Key))
		s := w.mustSession(mainSession.Key)
		child := w.MustRun("child", spawnedIn(s))
		w.MustAdmit("grandchild", spawnedIn(w.mustSession(child.ChildSessionKey)))
		w.MustAdmit("unrelated")
		w.say("one more thing")

		stopped := Got(session.Stop(w.Ctx, w.Ledger, mainSession.Key, "stopped")).Must(t)
		Same(t, "stopped", []any{IDs(stopped.Tasks), stopped.HadTurn, stopped.Unread},
			[]any{[]task.ID{"child", "grandchild"}, true, 1})
		Same(t, "the notices", w.Column(`SELECT text FROM session_messages WHERE role = 'notice'`),
			[]string{"Not sent to the agent: one more thing"})
		Got(w.Admit(w.Ctx, Admission("late", spawnedIn(s)))).Is(t, session.ErrTurnOver)
		w.MustEnd("child", task.Cancelled)
		Same(t, "wakes", Got(session.Wakes(w.Ctx, w.Reader)).Must(t), nil)
		Same(t, "the session's tasks", IDs(Got(session.RecentTasks(w.Ctx, w.Ledger, mainSession.Key, 5)).Must(t)),
			[]task.ID{"child"})
	})
}

func TestAStepWhoseCommitGotNoAnswerIsStoredOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("t", inSession(mainSession))
		s := w.mustSession(mainSession.Key)
		step := session.TurnUpdate{
			ID:       "step",
			Messages: []task.Message{{Role: task.RoleAssistant, Text: "once"}},
			Usage:    task.Usage{InputTokens: 7},
		}
		Got(session.UpdateTurn(w.Ctx, w.Ledger, s, step)).Must(t)
		Got(session.UpdateTurn(w.Ctx, w.Ledger, s, step)).Is(t, session.ErrTurnOver)
		Same(t, "the transcript", w.Column(`SELECT text FROM session_messages ORDER BY seq`), []string{"do t", "once"})
		Same(t, "tokens", w.MustTask("t").Usage.InputTokens, 7)
	})
}

func TestATurnThatWasTakenOverStartsNoWork(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("t", inSession(mainSession))
		s := w.mustSession(mainSession.Key)
		next := w.OpenWith(t, w.Options())
		Got(session.ResumeTurn(w.Ctx, next, s, true)).Must(t)
		Got(w.Admit(w.Ctx, Admission("stale", spawnedIn(s)))).Is(t, session.ErrTurnOver)
		Got(next.Admit(w.Ctx, Admission("fresh", spawnedIn(s)))).Must(t)
		Same(t, "tasks", w.List(ledger.Filter{}), []task.ID{"fresh", "t"})
	})
}
