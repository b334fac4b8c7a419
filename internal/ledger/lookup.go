package ledger

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/errand-run/errand/task"
)

// maxCandidates is how many matches an AmbiguousError lists.
const maxCandidates = 10

// Lookup finds the task that a person means by a task id, a run id, a session
// key, or a unique prefix of a task id or else of a run id.
func (r reader) Lookup(ctx context.Context, token string) (task.Task, error) {
	token = strings.TrimSpace(token)
	if token == "" {
		return task.Task{}, errorOf(ErrNotFound, "the task id is empty")
	}
	for _, find := range []func(context.Context, string) ([]task.Task, error){r.byID, r.byRunID, r.bySession, r.byPrefix} {
		switch tasks, err := find(ctx, token); {
		case err != nil:
			return task.Task{}, err
		case len(tasks) == 1:
			return tasks[0], nil
		case len(tasks) > 1:
			return task.Task{}, &AmbiguousError{Prefix: token, Tasks: tasks}
		}
	}
	return task.Task{}, errorOf(ErrNotFound, "no task matches %q", token)
}

func (r reader) byID(ctx context.Context, id string) ([]task.Task, error) {
	t, found, err := r.findTask(ctx, task.ID(id))
	if !found {
		return nil, err
	}
	return []task.Task{t}, nil
}

// RunTasks returns the tasks that have a run id, oldest first.
func (r reader) RunTasks(ctx context.Context, runID string) ([]task.Task, error) {
	return r.tasks(ctx, `WHERE t.task_id IN (SELECT task_id FROM task_runs WHERE run_id = $1 AND run_id <> task_id
		UNION ALL SELECT task_id FROM task_runs WHERE task_id = $1 AND run_id = task_id)`+oldestFirst, runID)
}

// byRunID follows OpenClaw, where a run can have several rows: a row that was
// replaced is out, another runtime beats cli, and then the oldest wins.
func (r reader) byRunID(ctx context.Context, runID string) ([]task.Task, error) {
	all, err := r.RunTasks(ctx, runID)
	if len(all) < 2 {
		return all, err
	}
	current := slices.DeleteFunc(slices.Clone(all), func(t task.Task) bool {
		mine := acpGeneration(t)
		return mine > 0 && slices.ContainsFunc(all, func(other task.Task) bool {
			return other.ChildSessionKey == t.ChildSessionKey && acpGeneration(other) > mine
		})
	})
	best := max(0, slices.IndexFunc(current, func(t task.Task) bool { return t.Runtime != task.CLI }))
	return current[best : best+1], nil
}

// acpGeneration returns which start of an OpenClaw ACP run a row records, or 0.
func acpGeneration(t task.Task) int64 {
	var detail struct {
		Kind       string `json:"kind"`
		Generation int64  `json:"generation"`
	}
	if t.Runtime != task.ACP || json.Unmarshal(t.Detail, &detail) != nil || detail.Kind != "task_backing_instance" {
		return 0
	}
	return detail.Generation
}

// bySession returns the newest task that the session owns, asked for or is.
func (r reader) bySession(ctx context.Context, key string) ([]task.Task, error) {
	var newest []string
	for _, column := range []string{"owner_key", "requester_session_key", "child_session_key"} {
		newest = append(newest, `(SELECT t.task_id FROM task_runs t WHERE t.`+column+` = $1`+newestFirst+` LIMIT 1)`)
	}
	return r.tasks(ctx, `WHERE t.task_id IN (`+strings.Join(newest, ", ")+`)`+newestFirst+` LIMIT 1`, key)
}

func (r reader) byPrefix(ctx context.Context, token string) ([]task.Task, error) {
	tasks, err := withPrefix(token, "t.task_id", func(rest string, args ...any) ([]task.Task, error) {
		return r.tasks(ctx, `WHERE `+rest, args...)
	})
	if len(tasks) > 0 || err != nil {
		return tasks, err
	}
	return withPrefix(token, "t.run_id", func(rest string, args ...any) ([]task.Task, error) {
		return r.tasks(ctx, `WHERE t.run_id <> t.task_id AND `+rest, args...)
	})
}

// withPrefix finds rows whose column starts with the token. The token may have
// been copied from a table with its ellipsis, or typed in capitals. query gets what follows WHERE.
func withPrefix[T any](token, column string, query func(rest string, args ...any) ([]T, error)) ([]T, error) {
	prefix := strings.TrimRight(token, "….")
	if prefix == "" {
		return nil, nil
	}
	for _, from := range slices.Compact([]string{prefix, strings.ToLower(prefix)}) {
		rows, err := query(column+` >= $1 AND `+column+` < $2 ORDER BY `+column+` LIMIT $3`,
			from, from+"\U0010FFFF", maxCandidates)
		if len(rows) > 0 || err != nil {
			return rows, err
		}
	}
	return nil, nil
}
