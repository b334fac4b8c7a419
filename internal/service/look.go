package service

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"math"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/internal/runner/turn"
	"github.com/errand-run/errand/task"
)

const (
	listTasks   = "errand tasks list"
	defaultPage = 100
)

// Task returns the task that a lookup names: an id, a unique prefix of one, a
// run id or a session key.
func (s *Service) Task(ctx context.Context, lookup string) (task.Task, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return task.Task{}, err
	}
	return lookUp(ctx, s.Ledger.Reader, lookup)
}

func lookUp(ctx context.Context, r ledger.Reader, lookup string) (task.Task, error) {
	if err := input.CheckSize("the id", len(lookup), input.MaxLabel); err != nil {
		return task.Task{}, err
	}
	t, err := r.Lookup(ctx, lookup)
	return t, withHint(err, listTasks)
}

// Tasks returns a page of tasks, newest first.
func (s *Service) Tasks(ctx context.Context, q api.TaskQuery) (api.TaskPage, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return api.TaskPage{}, err
	}
	filter, filterErr := s.filterOf(ctx, q)
	after, limit, err := parsePage(q.Cursor, q.Limit)
	if err = cmp.Or(filterErr, err); err != nil {
		return api.TaskPage{}, err
	}
	asOf, err := s.Ledger.LastEventID(ctx)
	if err != nil {
		return api.TaskPage{}, explain(err)
	}
	tasks, next, err := s.Ledger.Page(ctx, filter, after, limit)
	return answer(api.TaskPage{Tasks: tasks, NextCursor: formatCursor(next), LastEventID: asOf}, err)
}

func parsePage(cursor string, limit int) (after ledger.Cursor, size int, err error) {
	if limit < 0 || limit > api.MaxPage {
		return after, 0, input.Invalid("the limit must be from 1 to %d; use the cursor for more", api.MaxPage)
	}
	if cursor != "" {
		data, err := base64.RawURLEncoding.DecodeString(cursor)
		if err != nil || json.Unmarshal(data, &after) != nil {
			return after, 0, input.Invalid("the cursor is not one that errand gave out; pass nextCursor as it is")
		}
	}
	return after, cmp.Or(limit, defaultPage), nil
}

func formatCursor(c ledger.Cursor) string {
	if c == (ledger.Cursor{}) {
		return ""
	}
	data, _ := json.Marshal(c) // Numbers and a string cannot fail.
	return base64.RawURLEncoding.EncodeToString(data)
}

// History returns a task's events.
func (s *Service) History(ctx context.Context, lookup string) (api.History, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return api.History{}, err
	}
	t, err := s.Task(ctx, lookup)
	if err != nil {
		return api.History{}, err
	}
	events, err := s.Ledger.Events(ctx, t.ID, 0, math.MaxInt32)
	return answer(api.History{TaskID: t.ID, Events: events}, err)
}

// Wait returns the task once it has ended.
func (s *Service) Wait(ctx context.Context, lookup string) (task.Task, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return task.Task{}, err
	}
	// Most callers give a whole id, so one read before the end is enough.
	ended, stop := s.Ledger.Watch(ledger.TopicEnd(task.ID(lookup)))
	defer stop()
	t, err := s.Task(ctx, lookup)
	switch {
	case err != nil || !t.Status.Active():
		return t, err
	case string(t.ID) != lookup:
		return s.Wait(ctx, string(t.ID))
	case t.ID == callerOf(ctx):
		return t, input.Invalid("task %s cannot wait for itself", t.ID.Short())
	}
	defer s.whileWaiting(ctx, t.ID)()
	for err == nil && t.Status.Active() {
		select {
		case <-ended:
			t, err = s.Ledger.Task(ctx, t.ID)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return answer(t, err)
}

// Logs gives each chunk of a task's log to each. The first chunk is empty, and
// comes as soon as the request is known to be good.
func (s *Service) Logs(ctx context.Context, lookup string, q api.LogQuery, each func(api.LogChunk) error) error {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return err
	}
	from, err := process.ParseLogCursor(q.After)
	if err != nil {
		return input.Invalid("%v", err)
	}
	if q.AsReader && (!q.Raw || q.Transcript || q.Tail != nil) {
		return input.Invalid("a task's reader takes all of its raw output; give raw, and neither tail nor transcript")
	}
	if q.Raw && !May(ctx, ReadRawLogs) {
		return forbidden("a log with its secrets unmasked needs a token with the scope admin; leave out raw")
	}
	if q.Tail != nil && *q.Tail < 0 {
		return input.Invalid("the number of lines must be 0 or more, not %d", *q.Tail)
	}
	t, err := s.Task(ctx, lookup)
	switch {
	case err != nil:
		return err
	case t.IsMediaJob():
		return input.Invalid("task %s is a media job, which has no log; errand tasks events %[1]s shows how it went",
			t.ID.Short())
	case t.LeadsBatch():
		return input.Invalid("task %s stands for a batch, whose tasks each have their own log; "+
			"errand tasks list --batch %[1]s names them", t.ID.Short())
	case t.RunsNothing():
		return input.Invalid("task %s ran no process, so it has no log; errand tasks show %[1]s says how it went, "+
			"and each step of a flow has its own", t.ID.Short())
	case !t.Runner.Local():
		return input.Invalid("errand did not run task %s, so it has no log", t.ID.Short())
	case q.Transcript && t.Runtime != task.ACP && t.ChildSessionKey == "":
		return input.Invalid("task %s is a command, and only an agent has a transcript", t.ID.Short())
	case q.Follow:
		defer s.whileWaiting(ctx, t.ID)()
	}
	if t.IsBuiltinAgent() {
		return explain(turn.ReadLog(ctx, s.Ledger, t, q, from.Offset, each))
	}
	return explain(s.Files.ReadLog(ctx, t, q, from, s.Secrets(), each))
}

// Events calls opened with the id that the stream starts after, and then calls each
// for every event as it is committed, until ctx ends.
func (s *Service) Events(ctx context.Context, q api.EventQuery, opened func(after int64) error, each func(
	task.Event,
) error) error {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return err
	}
	var id task.ID
	topic := ledger.TopicEvents
	if q.Task != "" {
		t, err := s.Task(ctx, q.Task)
		if err != nil {
			return err
		}
		id, topic = t.ID, ledger.TopicTask(t.ID)
	}
	changed, stop := s.Ledger.Watch(topic)
	defer stop()
	after, err := s.Ledger.LastEventID(ctx)
	if q.After != nil {
		after = min(after, *q.After) // An id from another ledger must not hide what comes.
	}
	if err == nil {
		err = opened(after)
	}
	for err == nil {
		var events []task.Event
		events, err = s.Ledger.Events(ctx, id, after, api.MaxPage)
		for i := 0; err == nil && i < len(events); i++ {
			after, err = events[i].ID, each(events[i])
		}
		if err == nil && len(events) < api.MaxPage {
			select {
			case <-changed:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
	}
	return explain(err)
}

// Watch calls changed after each commit that touches a topic, until ctx ends. Commits
// that are close together may be told as one.
func (s *Service) Watch(ctx context.Context, topic ledger.Topic, changed func()) {
	bell, stop := s.Ledger.Watch(topic)
	go func() {
		defer stop()
		for {
			select {
			case <-bell:
				changed()
			case <-ctx.Done():
				return
			}
		}
	}()
}
