package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/internal/testkit/seeded"
	"github.com/errand-run/errand/task"
)

func TestMain(m *testing.M) {
	seeded.Rapid(15)
	goleak.VerifyTestMain(m)
}

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// world is a ledger with shorthands that fail the test on an error.
type world struct {
	*ledgertest.Fixture
	t   failer
	ctx context.Context
}

func onBoth(t *testing.T, test func(*testing.T, world)) {
	t.Parallel()
	ledgertest.Each(t, func(t *testing.T, f *ledgertest.Fixture) { test(t, world{f, t, t.Context()}) })
}

func onSQLite(t *testing.T) world { return world{ledgertest.SQLite(t), t, t.Context()} }

func (w world) ok(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%v", err)
	}
}

// result holds what a call returned, so that a test can check it in one line.
type result[T any] struct {
	value T
	err   error
}

func got[T any](value T, err error) result[T] { return result[T]{value, err} }

func (r result[T]) must(t failer) T {
	t.Helper()
	if r.err != nil {
		t.Fatalf("%v", r.err)
	}
	return r.value
}

func (r result[T]) is(t failer, class error) {
	t.Helper()
	if !errors.Is(r.err, class) {
		t.Errorf("got the error %v, want one of the class %q", r.err, class)
	}
}

func same[T any](t failer, what string, got, want T) {
	t.Helper()
	diff := cmp.Diff(want, got, cmpopts.EquateEmpty())
	if diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

const hook = "webhook http://receiver.test/"

type option func(*ledger.Admission)

func admission(id task.ID, options ...option) ledger.Admission {
	a := ledger.Admission{
		Task: task.Task{
			ID: id, Runtime: task.CLI, OwnerKey: "owner", Scope: task.ScopeSystem,
			Text: "true", Runner: task.RunnerProcess, Notify: task.Silent,
		},
		Request: &task.Request{Command: []task.OSString{"true"}},
	}
	for _, apply := range options {
		apply(&a)
	}
	return a
}

func owner(key string) option      { return func(a *ledger.Admission) { a.Task.OwnerKey = key } }
func key(key string) option        { return func(a *ledger.Admission) { a.Task.Key = key } }
func parent(id task.ID) option     { return func(a *ledger.Admission) { a.Task.ParentTaskID = id } }
func inFlow(id task.FlowID) option { return func(a *ledger.Admission) { a.Task.ParentFlowID = id } }
func retries(n int) option         { return func(a *ledger.Admission) { a.Request.Retries = n } }
func agent(a *ledger.Admission)    { a.Task.Runtime = task.ACP }
func remote(a *ledger.Admission)   { a.Task.Runner, a.Request = task.RunnerRemote, nil }

func notify(policy task.NotifyPolicy) option {
	return func(a *ledger.Admission) {
		a.Task.Notify, a.Destination = policy, hook
		a.Task.Origin = &task.Origin{Channel: task.ChannelWebhook, To: "http://receiver.test/"}
	}
}

func (w world) admit(id task.ID, options ...option) task.Task {
	w.t.Helper()
	return got(w.Admit(w.ctx, admission(id, options...))).must(w.t)
}

func (w world) claim(n int) []task.ID {
	w.t.Helper()
	return ids(got(w.Claim(w.ctx, task.LanePool, n)).must(w.t))
}

// run admits a task to an empty queue and starts it.
func (w world) run(id task.ID, options ...option) task.Task {
	w.t.Helper()
	w.admit(id, options...)
	same(w.t, "claimed", w.claim(1), []task.ID{id})
	return w.task(id)
}

func (w world) end(id task.ID, status task.Status) task.Task {
	w.t.Helper()
	return got(w.EndAttempt(w.ctx, w.task(id), task.Ending{Status: status, At: w.Now()}, ledger.Progress{})).must(w.t)
}

func (w world) progress(id task.ID, p ledger.Progress) task.Task {
	w.t.Helper()
	return got(w.RecordProgress(w.ctx, w.task(id), p)).must(w.t)
}

func (w world) cancel(id task.ID) []task.Task {
	w.t.Helper()
	return got(w.Cancel(w.ctx, id, "cancelled by the test")).must(w.t)
}

func (w world) task(id task.ID) task.Task {
	w.t.Helper()
	return got(w.Task(w.ctx, id)).must(w.t)
}

func (w world) flow(id task.FlowID) task.Flow {
	w.t.Helper()
	return got(w.Flow(w.ctx, id)).must(w.t)
}

func (w world) events(id task.ID) []task.Event {
	w.t.Helper()
	return got(w.Events(w.ctx, id, 0, 10_000)).must(w.t)
}

func (w world) history(id task.ID) (kinds []task.EventKind) {
	w.t.Helper()
	for _, e := range w.events(id) {
		kinds = append(kinds, e.Kind)
	}
	return kinds
}

func (w world) list(filter ledger.Filter) []task.ID {
	w.t.Helper()
	tasks, _, err := w.Page(w.ctx, filter, ledger.Cursor{}, 1000)
	w.ok(err)
	return ids(tasks)
}

// sweep does the chores that are due, and returns them.
func (w world) sweep() ledger.Chores {
	w.t.Helper()
	chores := got(w.Chores(w.ctx)).must(w.t)
	w.ok(w.DoChores(w.ctx, chores, func(task.ID) error { return nil }))
	return chores
}

func (w world) sql(query string, args ...any) {
	w.t.Helper()
	got(w.DB.ExecContext(w.ctx, query, args...)).must(w.t)
}

// column returns the one column of a query, as text.
func (w world) column(query string, args ...any) (values []string) {
	w.t.Helper()
	rows := got(w.DB.QueryContext(w.ctx, query, args...)).must(w.t)
	defer rows.Close()
	for rows.Next() {
		var value any
		w.ok(rows.Scan(&value))
		values = append(values, fmt.Sprint(value))
	}
	w.ok(rows.Err())
	return values
}

func ids(tasks []task.Task) (list []task.ID) {
	for _, t := range tasks {
		list = append(list, t.ID)
	}
	return list
}

func sorted[T ~string](list []T) []T { return slices.Sorted(slices.Values(list)) }
