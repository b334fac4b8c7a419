package ledger_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

var mainSession = ledger.SessionRef{Key: "agent:main:main", AgentID: "main", Kind: task.SessionChat}

// inSession makes a task a built-in agent's.
func inSession(ref ledger.SessionRef) option {
	return func(a *ledger.Admission) {
		a.Task.Runner = task.RunnerAgent
		a.Task.ChildSessionKey = ref.Key
		a.Session = &ref
		a.Request.Prompt = "do " + string(a.Task.ID)
	}
}

// spawnedIn makes a task a sub-agent that a session's open turn asks for.
func spawnedIn(s ledger.Session) option {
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

func (w world) session(key string) ledger.Session {
	w.t.Helper()
	return got(w.Session(w.ctx, key)).must(w.t)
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

func (m *turns) open() []ledger.Session {
	all, _, err := m.SessionPage(m.ctx, ledger.Cursor{}, 1000)
	m.ok(err)
	return slices.DeleteFunc(all, func(s ledger.Session) bool { return s.Turn == nil })
}

func (m *turns) anOpenTurn(t *rapid.T) ledger.Session {
	m.dispatch()
	if len(m.open()) == 0 {
		m.admit(m.nextID(), inSession(mainSession))
		m.dispatch()
	}
	return oneOf(t, "turn", m.open()...)
}

func (m *turns) dispatch() {
	m.Clock.Advance(time.Minute)
	for len(m.claim(2)) > 0 {
		continue
	}
	for _, wake := range got(m.Wakes(m.ctx)).must(m.t) {
		m.ok(m.BeginTurn(m.ctx, wake.Key))
	}
}

func (m *turns) spawn(t *rapid.T) {
	s := m.anOpenTurn(t)
	id := m.nextID()
	if _, err := m.Admit(m.ctx, admission(id, spawnedIn(s), retries(oneOf(t, "retries", 0, 0, 1)))); !errors.Is(err,
		ledger.ErrConflict) {
		m.ok(err) // A parent that is being cancelled starts nothing.
	}
	got(m.Move(m.ctx, s, ledger.Move{Tool: "sessions_spawn", Usage: task.Usage{InputTokens: 1}})).must(t)
}

func (m *turns) endTurn(s ledger.Session, status task.Status, yielded bool) {
	got(m.EndTurn(m.ctx, s, ledger.TurnEnd{Ending: task.Ending{Status: status}, Yielded: yielded})).must(m.t)
	got(m.Move(m.ctx, s, ledger.Move{})).is(m.t, ledger.ErrTurnOver)
}

func (m *turns) cancelOne(t *rapid.T) {
	all := m.list(ledger.Filter{})
	if len(all) > 0 {
		if _, err := m.Cancel(m.ctx, oneOf(t, "task", all...), "cancelled"); !errors.Is(err, ledger.ErrConflict) {
			m.ok(err)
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
	same(t, "the tasks that have a turn", sorted(inTurns), sorted(got(m.Working(m.ctx, task.LanePool)).must(t)))
}

// checkEnd lets every agent answer, and then looks for what is stuck, lost or doubled.
func (m *turns) checkEnd(t *rapid.T) {
	for m.dispatch(); len(m.open()) > 0 ||
		len(m.column(`SELECT task_id FROM task_queue WHERE lane = ''`)) > 0; m.dispatch() {
		for _, s := range m.open() {
			m.endTurn(s, task.Succeeded, false)
		}
	}
	same(t, "what is left in inboxes", m.column(`SELECT text FROM session_inbox`), nil)
	for _, id := range m.list(ledger.Filter{}) {
		each := m.task(id)
		if each.Status.Active() {
			t.Fatalf("%s is stuck, waiting for %s", id, each.WaitingFor)
		}
		below := each.Usage
		for _, child := range got(m.Children(m.ctx, id)).must(t) {
			below = below.Plus(child.TreeUsage)
		}
		same(t, "the usage of the tree", each.TreeUsage, below)
		if each.Runtime != task.Subagent {
			continue
		}
		heard, want := len(m.column(`SELECT seq FROM session_messages WHERE about_task_id = $1`, string(id))), 0
		calledOff := each.ParentTaskID != "" && m.task(each.ParentTaskID).Status == task.Cancelled
		switch {
		case each.Delivery == task.DeliverySessionQueued && calledOff:
			want = min(heard, 1)
		case each.Delivery == task.DeliverySessionQueued:
			want = 1
		case each.Delivery != task.DeliveryParentMissing && each.CancelRequestedAt == 0:
			t.Fatalf("the delivery of %s is %s", id, each.Delivery)
		}
		same(t, "times that "+string(id)+" was heard of", heard, want)
		same(t, "its session is closed", m.session(each.ChildSessionKey).ClosedAt != 0, true)
	}
}

func TestNoOrderOfTurnsStrandsATaskOrLosesAResult(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		rapid.Check(t, func(t *rapid.T) {
			m := &turns{world: world{w.Fixture, t, w.ctx}}
			for _, table := range []string{
				"task_runs", "task_queue", "task_delivery_state", "sessions", "session_messages", "session_inbox",
			} {
				m.sql(`DELETE FROM ` + table)
			}
			t.Repeat(map[string]func(*rapid.T){
				"": m.checkTurns, "spawn": m.spawn, "spawn more": m.spawn, "cancel": m.cancelOne,
				"ask": func(*rapid.T) { m.admit(m.nextID(), inSession(mainSession)) },
				"say": func(*rapid.T) {
					m.ok(m.Tell(m.ctx, mainSession, "", ledger.Item{
						Role:    task.RoleUser,
						Text:    "hello",
						Urgency: ledger.AtOnce,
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
		w.run("parent", inSession(mainSession))
		s := w.session(mainSession.Key)
		w.admit("a", spawnedIn(s))
		w.admit("b", spawnedIn(s))
		got(w.Move(w.ctx, s, ledger.Move{Tool: "sessions_spawn"})).must(t)
		got(w.EndTurn(w.ctx, s, ledger.TurnEnd{Ending: task.Ending{Status: task.Succeeded}, Yielded: true})).must(t)
		same(t, "working", got(w.Working(w.ctx, task.LanePool)).must(t), nil)
		same(t, "claimed", w.claim(9), []task.ID{"a", "b"})

		w.end("a", task.Succeeded)
		w.Clock.Advance(249 * time.Millisecond)
		same(t, "claimed while another result may come", w.claim(9), nil)
		w.end("b", task.Failed)
		same(t, "claimed with the last", w.claim(9), []task.ID{"parent"})
		same(t, "what its one turn has heard", w.session(mainSession.Key).Turn.About, []task.ID{"a", "b"})
		same(t, "its history", w.history("parent"), []task.EventKind{
			task.EventCreated, task.EventStarted, task.EventPaused, task.EventResumed,
		})
	})
}

func TestASessionWithADamagedTurnIsFreed(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.ok(w.Tell(w.ctx, mainSession, "", ledger.Item{Role: task.RoleUser, Text: "hello", Urgency: ledger.AtOnce}))
		w.ok(w.BeginTurn(w.ctx, mainSession.Key))
		w.sql(`UPDATE sessions SET turn_json = '{'`)
		w.ok(w.BeginTurn(w.ctx, mainSession.Key))
		same(t, "open turns", got(w.Chatting(w.ctx)).must(t), nil)
	})
}

func TestAnAgentsTokensAreCountedByTheDay(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("t", inSession(mainSession))
		for _, day := range []string{"monday", "tuesday", "tuesday"} {
			got(w.Move(w.ctx, w.session(mainSession.Key),
				ledger.Move{Day: day, Usage: task.Usage{InputTokens: 7, OutputTokens: 3}})).must(t)
		}
		same(t, "tuesday", got(w.TokensOn(w.ctx, "main", "tuesday")).must(t), 20)
		same(t, "wednesday", got(w.TokensOn(w.ctx, "main", "wednesday")).must(t), 0)
	})
}

func TestStopEndsASessionsTurnAndAllBelowIt(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.ok(w.Tell(w.ctx, mainSession, "", ledger.Item{Role: task.RoleUser, Text: "hello", Urgency: ledger.AtOnce}))
		w.ok(w.BeginTurn(w.ctx, mainSession.Key))
		s := w.session(mainSession.Key)
		child := w.run("child", spawnedIn(s))
		w.admit("grandchild", spawnedIn(w.session(child.ChildSessionKey)))
		w.admit("unrelated")

		stopped, hadTurn, err := w.Stop(w.ctx, mainSession.Key, "stopped")
		w.ok(err)
		same(t, "stopped", []any{ids(stopped), hadTurn}, []any{[]task.ID{"child", "grandchild"}, true})
		got(w.Admit(w.ctx, admission("late", spawnedIn(s)))).is(t, ledger.ErrTurnOver)
		w.end("child", task.Cancelled)
		same(t, "wakes", got(w.Wakes(w.ctx)).must(t), nil)
		same(t, "the session's tasks", ids(got(w.TasksOf(w.ctx, mainSession.Key, 5)).must(t)), []task.ID{"child"})
	})
}

func TestAStepWhoseCommitGotNoAnswerIsStoredOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("t", inSession(mainSession))
		s := w.session(mainSession.Key)
		step := ledger.Move{
			ID:       "step",
			Messages: []task.Message{{Role: task.RoleAssistant, Text: "once"}},
			Usage:    task.Usage{InputTokens: 7},
		}
		got(w.Move(w.ctx, s, step)).must(t)
		got(w.Move(w.ctx, s, step)).is(t, ledger.ErrTurnOver)
		same(t, "the transcript", w.column(`SELECT text FROM session_messages ORDER BY seq`), []string{"do t", "once"})
		same(t, "tokens", w.task("t").Usage.InputTokens, 7)
	})
}

func TestATurnThatWasTakenOverStartsNoWork(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("t", inSession(mainSession))
		s := w.session(mainSession.Key)
		next := w.OpenWith(t, w.Options())
		got(next.Resume(w.ctx, s, true)).must(t)
		got(w.Admit(w.ctx, admission("stale", spawnedIn(s)))).is(t, ledger.ErrTurnOver)
		got(next.Admit(w.ctx, admission("fresh", spawnedIn(s)))).must(t)
		same(t, "tasks", w.list(ledger.Filter{}), []task.ID{"fresh", "t"})
	})
}
