package ledgertest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/errand-run/errand/internal/flow"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// Failer is what testing.T and rapid.T share.
type Failer interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// World is a ledger with shorthands that fail the test on an error.
type World struct {
	*Fixture
	T   Failer
	Ctx context.Context
}

// OnBoth runs a parallel test on SQLite and on PostgreSQL.
func OnBoth(t *testing.T, test func(*testing.T, World)) {
	t.Parallel()
	Each(t, func(t *testing.T, f *Fixture) { test(t, NewWorld(t, f)) })
}

// NewWorld returns a World on a fixture.
func NewWorld(t testing.TB, f *Fixture) World { return World{f, t, t.Context()} }

// OK fails the test on an error.
func (w World) OK(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatalf("%v", err)
	}
}

// Result holds what a call returned, so that a test can check it in one line.
type Result[T any] struct {
	Value T
	Err   error
}

// Got takes what a call returns, as in Got(w.Task(w.Ctx, id)).Must(t).
func Got[T any](value T, err error) Result[T] { return Result[T]{value, err} }

// Must returns the value, or fails the test on an error.
func (r Result[T]) Must(t Failer) T {
	t.Helper()
	if r.Err != nil {
		t.Fatalf("%v", r.Err)
	}
	return r.Value
}

// Is checks that the call failed with a class of error.
func (r Result[T]) Is(t Failer, class error) {
	t.Helper()
	if !errors.Is(r.Err, class) {
		t.Errorf("got the error %v, want one of the class %q", r.Err, class)
	}
}

// Same checks that two values are deeply equal. Nil equals empty.
func Same[T any](t Failer, what string, got, want T) {
	t.Helper()
	diff := cmp.Diff(want, got, cmpopts.EquateEmpty())
	if diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// Webhook is the destination that Notify sets.
const Webhook = "webhook http://receiver.test/"

// Option changes a task that is about to be admitted.
type Option func(*ledger.Admission)

// Admission returns a silent command, with the options applied.
func Admission(id task.ID, options ...Option) ledger.Admission {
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

// Owner sets the owner key.
func Owner(key string) Option { return func(a *ledger.Admission) { a.Task.OwnerKey = key } }

// Key sets the idempotency key.
func Key(key string) Option { return func(a *ledger.Admission) { a.Task.Key = key } }

// Parent sets the task that started it.
func Parent(id task.ID) Option { return func(a *ledger.Admission) { a.Task.ParentTaskID = id } }

// InFlow puts it in a flow.
func InFlow(id task.FlowID) Option { return func(a *ledger.Admission) { a.Task.ParentFlowID = id } }

// Retries gives it more attempts.
func Retries(n int) Option { return func(a *ledger.Admission) { a.Request.Retries = n } }

// InQueue puts it in a named queue.
func InQueue(name string) Option { return func(a *ledger.Admission) { a.Task.Queue = name } }

// Priority sets its priority.
func Priority(n int) Option { return func(a *ledger.Admission) { a.Task.Priority = n } }

// Agent makes it a coding agent's task.
func Agent(a *ledger.Admission) { a.Task.Runtime = task.ACP }

// Remote makes it work that runs elsewhere.
func Remote(a *ledger.Admission) { a.Task.Runner, a.Request = task.RunnerRemote, nil }

// Notify has it report to Webhook.
func Notify(policy task.NotifyPolicy) Option {
	return func(a *ledger.Admission) {
		a.Task.Notify, a.Destination = policy, Webhook
		a.Task.Origin = &task.Origin{Channel: task.ChannelWebhook, To: "http://receiver.test/"}
	}
}

// MustAdmit admits a task.
func (w World) MustAdmit(id task.ID, options ...Option) task.Task {
	w.T.Helper()
	return Got(w.Admit(w.Ctx, Admission(id, options...))).Must(w.T)
}

// MustClaim starts up to n tasks of the main lane.
func (w World) MustClaim(n int) []task.ID {
	w.T.Helper()
	return IDs(Got(w.Claim(w.Ctx, task.LanePool, n)).Must(w.T))
}

// MustRun admits a task to an empty queue and starts it.
func (w World) MustRun(id task.ID, options ...Option) task.Task {
	w.T.Helper()
	w.MustAdmit(id, options...)
	Same(w.T, "claimed", w.MustClaim(1), []task.ID{id})
	return w.MustTask(id)
}

// MustEnd ends a task's attempt now.
func (w World) MustEnd(id task.ID, status task.Status) task.Task {
	w.T.Helper()
	return Got(w.EndAttempt(w.Ctx, w.MustTask(id), task.Ending{Status: status, At: w.Now()}, ledger.Progress{})).Must(
		w.T)
}

// MustProgress reports on a running task.
func (w World) MustProgress(id task.ID, p ledger.Progress) task.Task {
	w.T.Helper()
	return Got(w.RecordProgress(w.Ctx, w.MustTask(id), p)).Must(w.T)
}

// MustCancel cancels a task and those below it.
func (w World) MustCancel(id task.ID) []task.Task {
	w.T.Helper()
	return Got(w.Cancel(w.Ctx, id, "cancelled by the test")).Must(w.T)
}

// MustSetQueue makes a queue, or changes its limit.
func (w World) MustSetQueue(name string, limit int) {
	w.T.Helper()
	w.OK(w.Write(w.Ctx, func(ctx context.Context, tx *ledger.Tx) error { return tx.SetQueue(ctx, name, limit) }))
}

// MustSetPaused pauses or resumes a queue, or ledger.AllWork.
func (w World) MustSetPaused(name string, paused bool) {
	w.T.Helper()
	w.OK(w.Write(w.Ctx, func(ctx context.Context, tx *ledger.Tx) error { return tx.SetPaused(ctx, name, paused) }))
}

// MustTask reads a task.
func (w World) MustTask(id task.ID) task.Task {
	w.T.Helper()
	return Got(w.Task(w.Ctx, id)).Must(w.T)
}

// MustFlow reads a flow.
func (w World) MustFlow(id task.FlowID) task.Flow {
	w.T.Helper()
	return Got(flow.Get(w.Ctx, w.Reader, id)).Must(w.T)
}

// MustEvents returns a task's events, or all for no id.
func (w World) MustEvents(id task.ID) []task.Event {
	w.T.Helper()
	return Got(w.Events(w.Ctx, id, 0, 10_000)).Must(w.T)
}

// History returns the kinds of a task's events.
func (w World) History(id task.ID) (kinds []task.EventKind) {
	w.T.Helper()
	for _, e := range w.MustEvents(id) {
		kinds = append(kinds, e.Kind)
	}
	return kinds
}

// List returns the tasks that a filter selects, newest first.
func (w World) List(filter ledger.Filter) []task.ID {
	w.T.Helper()
	tasks, _, err := w.Page(w.Ctx, filter, ledger.Cursor{}, 1000)
	w.OK(err)
	return IDs(tasks)
}

// Sweep does the chores that are due, and returns them.
func (w World) Sweep() ledger.Chores {
	w.T.Helper()
	chores := Got(w.Chores(w.Ctx)).Must(w.T)
	w.OK(w.DoChores(w.Ctx, chores, func(task.ID) error { return nil }))
	return chores
}

// SQL runs a statement behind the ledger's back.
func (w World) SQL(query string, args ...any) {
	w.T.Helper()
	Got(w.DB.ExecContext(w.Ctx, query, args...)).Must(w.T)
}

// Column returns the one column of a query, as text.
func (w World) Column(query string, args ...any) (values []string) {
	w.T.Helper()
	rows := Got(w.DB.QueryContext(w.Ctx, query, args...)).Must(w.T)
	defer rows.Close()
	for rows.Next() {
		var value any
		w.OK(rows.Scan(&value))
		values = append(values, fmt.Sprint(value))
	}
	w.OK(rows.Err())
	return values
}

// IDs returns the ids of some tasks.
func IDs(tasks []task.Task) (list []task.ID) {
	for _, t := range tasks {
		list = append(list, t.ID)
	}
	return list
}

// Plan returns the steps in which SQLite would run a query.
func (w World) Plan(query string) (steps []string) {
	args := make([]any, strings.Count(query, "$"))
	for i := range args {
		args[i] = "1"
	}
	rows := Got(w.DB.QueryContext(w.Ctx, `EXPLAIN QUERY PLAN `+query, args...)).Must(w.T)
	defer rows.Close()
	for rows.Next() {
		var step string
		w.OK(rows.Scan(new(int), new(int), new(int), &step))
		steps = append(steps, step)
	}
	w.OK(rows.Err())
	return steps
}
