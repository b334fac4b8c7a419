package ledger_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/errand-run/errand/internal/flow"
	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

// machine applies random operations to a few tasks, and remembers how each
// stood after the last one.
type machine struct {
	world
	ids    []task.ID
	last   map[task.ID]task.Task
	cursor int64
}

func TestNoSequenceOfChangesBreaksTheRecord(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		rapid.Check(t, func(t *rapid.T) {
			m := &machine{world: world{World{Fixture: w.Fixture, T: t, Ctx: w.Ctx}}, last: map[task.ID]task.Task{}}
			for _, table := range []string{
				"task_runs", "task_queue", "task_outbox", "task_approvals", "task_delivery_state", "task_events",
			} {
				m.SQL(`DELETE FROM ` + table)
			}
			m.add(t)
			m.check(t)
			t.Repeat(map[string]func(*rapid.T){
				"": m.check, "admit": m.add, "claim": m.start, "end": m.finish, "report": m.report, "steer": m.steer,
			})
		})
	})
}

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

// pick moves the clock either way, and chooses a task.
func (m *machine) pick(t *rapid.T) task.Task {
	m.Clock.Advance(oneOf(t, "clock", 0, time.Millisecond, -2*time.Second, 3*time.Second, time.Minute))
	return m.MustTask(m.ids[len(m.ids)-1-rapid.IntRange(0, min(3, len(m.ids)-1)).Draw(t, "age")])
}

func (m *machine) allowConflict(err error) {
	if !errors.Is(err, ledger.ErrConflict) {
		m.OK(err)
	}
}

func (m *machine) add(t *rapid.T) {
	id := task.ID(fmt.Sprint("t", len(m.ids)))
	options := []Option{Agent, Retries(oneOf(t, "retries", 0, 2)), Notify(oneOf(t, "policy", task.NotifyPolicies()...))}
	if oneOf(t, "remote", false, false, true) {
		options = append(options, Remote)
	}
	if len(m.ids) > 0 && rapid.Bool().Draw(t, "child") {
		options = append(options, Parent(m.pick(t).ID))
	}
	_, err := m.Admit(m.Ctx, Admission(id, options...))
	m.allowConflict(err)
	if err == nil {
		m.ids = append(m.ids, id)
	}
}

func (m *machine) start(t *rapid.T) {
	m.pick(t)
	for _, id := range m.MustClaim(2) {
		before := m.last[id]
		if !before.Status.Active() || before.CancelRequestedAt != 0 || before.WaitingFor == "" {
			t.Fatalf("claimed a task that was not waiting: %+v", before)
		}
	}
}

func (m *machine) finish(t *rapid.T) {
	seen := m.pick(t)
	end := task.Ending{
		Status: oneOf(t, "end", task.Statuses()[2:]...),
		At:     m.Now() + oneOf[task.Time](t, "skew", 0, -5000, 5000),
	}
	if seen.Runner == task.RunnerRemote {
		Got(m.ReportEnd(m.Ctx, seen.ID, end)).Must(t)
	} else {
		Got(m.EndAttempt(m.Ctx, seen, end, ledger.Progress{})).Must(t)
	}
}

func (m *machine) report(t *rapid.T) {
	seen := m.pick(t)
	switch oneOf(t, "news", "progress", "request", "gone") {
	case "progress":
		m.MustProgress(seen.ID, ledger.Progress{At: m.Now(), Summary: fmt.Sprint(m.cursor)})
	case "request":
		m.MustProgress(seen.ID, asking(fmt.Sprint(m.cursor)))
	case "gone":
		Got(m.RecordGone(m.Ctx, seen, "killed")).Must(t)
	}
}

func (m *machine) steer(t *rapid.T) {
	seen := m.pick(t)
	switch oneOf(t, "order", "cancel", "cancel flow", "answer", "notify") {
	case "cancel":
		m.allowConflict(Got(m.Cancel(m.Ctx, seen.ID, "enough")).Err)
	case "cancel flow":
		m.allowConflict(Got(flow.Flows{Ledger: m.Ledger}.Cancel(m.Ctx, string(seen.ParentFlowID))).Err)
	case "answer":
		m.allowConflict(Got(m.Answer(m.Ctx, seen.ID, task.Approval{Decision: task.Approved})).Err)
	case "notify":
		Got(m.SetNotify(m.Ctx, seen.ID, oneOf(t, "policy", task.NotifyPolicies()...))).Must(t)
	}
}

func (m *machine) check(t *rapid.T) {
	events := Got(m.Events(m.Ctx, "", m.cursor, 1000)).Must(t)
	if len(events) > 0 {
		m.cursor = events[len(events)-1].ID
	}
	tasks, _, err := m.Page(m.Ctx, ledger.Filter{}, ledger.Cursor{}, 1000)
	m.OK(err)
	for _, now := range tasks {
		before := m.last[now.ID]
		m.last[now.ID] = now
		own := slices.DeleteFunc(slices.Clone(events), func(e task.Event) bool { return e.TaskID != now.ID })
		m.checkHistory(before.Status, now, own)
		if before.Status.Terminal() {
			before.Notify = now.Notify
			if len(own) > 0 {
				Same(t, "an ended task", now, before)
			}
		} else if len(own) > 0 {
			m.checkTimesAndFlow(now)
		}
	}
}

// checkHistory follows the new events from the last status to the present one.
func (m *machine) checkHistory(status task.Status, now task.Task, events []task.Event) {
	for _, e := range events {
		changed := e.Status != status
		legal := status == "" && e.Kind == task.EventCreated ||
			status.CanBecome(e.Status) && (e.Kind == task.EventStarted || e.Kind == task.EventEnded)
		if changed && !legal || !changed && (e.Kind == task.EventCreated || e.Kind == task.EventEnded) {
			m.T.Fatalf("a task that was %q has the event %+v", status, e)
		}
		status = e.Status
		if !changed {
			continue
		}
		var want []string
		if now.Notify == task.StateChanges && status != task.Queued ||
			now.Notify == task.DoneOnly && status.Terminal() {
			want = []string{"task." + string(status)}
		}
		Same(m.T, "the notice", m.Column(`SELECT type FROM task_outbox WHERE event_id = $1`, e.ID), want)
	}
	if status != now.Status {
		m.T.Fatalf("task %s is %s, and its history says %s", now.ID, now.Status, status)
	}
}

func (m *machine) checkTimesAndFlow(t task.Task) {
	f := m.MustFlow(t.ParentFlowID)
	for _, times := range [][]task.Time{
		{t.CreatedAt, t.StartedAt, t.EndedAt, t.LastEventAt}, {f.CreatedAt, f.UpdatedAt, f.EndedAt},
	} {
		if !slices.IsSorted(slices.DeleteFunc(times, func(at task.Time) bool { return at == 0 })) {
			m.T.Fatalf("times are out of order: %+v in %+v", t, f)
		}
	}
	want := task.FlowStatus(t.Status)
	if t.Status == task.TimedOut {
		want = task.FlowFailed
	}
	Same(m.T, "the flow's status and end", []any{f.Status, f.EndedAt}, []any{want, t.EndedAt})
	Same(m.T, "has an end time", t.EndedAt != 0, t.Status.Terminal())
	if t.Status.Terminal() {
		Same(m.T, "what an ended task waits for", t.WaitingFor+t.ApprovalID, "")
		Same(m.T, "its place in the queue", m.Column(`SELECT round FROM task_queue WHERE task_id = $1`, t.ID), nil)
	}
}
