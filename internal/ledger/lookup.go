package ledger

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/external/openclaw"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// MaxCandidates is how many matches an AmbiguousError lists.
const MaxCandidates = 10

// Lookup finds the task that a person means by a task id, a run id, a session
// key, or a unique prefix of a task id or else of a run id. A short id wins over
// every other name. A name that a report token chose counts only if nothing else matches.
func (r Reader) Lookup(ctx context.Context, token string) (task.Task, error) {
	token = strings.TrimSpace(token)
	if token == "" {
		return task.Task{}, NotFound("the task id is empty")
	}
	finders := []func(context.Context, string) ([]task.Task, error){
		r.byID, r.byShortID, r.byRunID, r.bySession, r.byPrefixOrReportedName, r.byReportedRunPrefix,
	}
	for _, find := range finders {
		tasks, err := find(ctx, token)
		switch {
		case err != nil:
			return task.Task{}, err
		case len(tasks) == 1:
			return tasks[0], nil
		case len(tasks) > 1:
			return task.Task{}, &AmbiguousError{Prefix: token, Tasks: tasks}
		}
	}
	return task.Task{}, NotFound("no task matches %q", token)
}

func (r Reader) byID(ctx context.Context, id string) ([]task.Task, error) {
	t, found, err := r.FindTask(ctx, task.ID(id))
	if !found {
		return nil, err
	}
	return []task.Task{t}, nil
}

// shortIDLength is how much of an id errand prints.
const shortIDLength = 8

// notReported leaves out the tasks whose names a report token chose.
const notReported = ` AND t.registered_by IS NULL`

func (r Reader) byShortID(ctx context.Context, token string) ([]task.Task, error) {
	if len(token) < shortIDLength || strings.Trim(token[:shortIDLength], "0123456789abcdefABCDEF") != "" {
		return nil, nil
	}
	return r.byIDPrefix(ctx, token)
}

// ShortIDTaken reports whether an id starts like that of a task which this token did not register.
func (r Reader) ShortIDTaken(ctx context.Context, id task.ID, tokenID string) (bool, error) {
	short := string(id[:shortIDLength])
	n, err := r.Number(ctx, `SELECT COUNT(*) FROM task_runs
		WHERE task_id >= $1 AND task_id < $2 AND COALESCE(registered_by, '') <> $3`,
		short, short+lastCharacter, tokenID)
	return n > 0, err
}

// LookupRegistered finds the task that a report is for: the one with a whole id, or else the outside
// task with a run id, which is the active one if several have it. Unless tokenID is empty, the run
// id counts only for the tasks of that token.
func (r Reader) LookupRegistered(ctx context.Context, tokenID, name string) (task.Task, error) {
	name = strings.TrimSpace(name)
	tasks, err := r.byID(ctx, strings.ToLower(name))
	if len(tasks) == 0 && err == nil {
		tasks, err = r.SelectTasks(ctx, `WHERE t.run_id = $1 AND t.run_id <> t.task_id AND t.runner = 'remote'
			AND $2 IN ('', t.registered_by) ORDER BY t.ended_at IS NOT NULL, t.created_at DESC LIMIT 2`, name, tokenID)
	}
	switch {
	case len(tasks) == 0:
		return task.Task{}, cmp.Or(err,
			NotFound("no task of this token's has the id %q; give the whole taskId", name))
	case len(tasks) > 1 && tasks[1].Status.Active():
		return task.Task{}, &AmbiguousError{Prefix: name, Tasks: tasks}
	}
	return tasks[0], nil
}

// RunTasks returns the tasks that have a run id, oldest first, but for those of report tokens.
func (r Reader) RunTasks(ctx context.Context, runID string) ([]task.Task, error) {
	return r.SelectTasks(ctx, `WHERE t.task_id IN (SELECT task_id FROM task_runs WHERE run_id = $1 AND run_id <> task_id
		UNION ALL SELECT task_id FROM task_runs WHERE task_id = $1 AND run_id = task_id)`+notReported+OldestFirstSQL,
		runID)
}

// byRunID returns one task, though an imported run can have several.
func (r Reader) byRunID(ctx context.Context, runID string) ([]task.Task, error) {
	rows, err := r.RunTasks(ctx, runID)
	if len(rows) == 0 {
		return nil, err
	}
	return []task.Task{openclaw.MainRow(rows)}, nil
}

// bySession returns the newest task that the session owns, asked for or is.
func (r Reader) bySession(ctx context.Context, key string) ([]task.Task, error) {
	var newest []string
	for _, column := range []string{"owner_key", "requester_session_key", "child_session_key"} {
		newest = append(newest,
			`(SELECT t.task_id FROM task_runs t WHERE t.`+column+` = $1`+notReported+NewestFirstSQL+` LIMIT 1)`)
	}
	return r.SelectTasks(ctx, `WHERE t.task_id IN (`+strings.Join(newest, ", ")+`)`+NewestFirstSQL+` LIMIT 1`, key)
}

// LatestInSession returns the newest task that runs or ran in a session, if there is one.
func (r Reader) LatestInSession(ctx context.Context, key string, runner task.Runner) (task.Task, bool, error) {
	return sqldb.First(ctx, r, taskFields, `SELECT `+taskSelectList()+
		`WHERE t.child_session_key = $1 AND t.runner = $2 ORDER BY t.created_at DESC, t.created_order DESC LIMIT 1`,
		key, runner)
}

// byPrefixOrReportedName returns both kinds of match, so that neither is taken for the other.
func (r Reader) byPrefixOrReportedName(ctx context.Context, token string) ([]task.Task, error) {
	tasks, err := r.byIDPrefix(ctx, token)
	if len(tasks) == 0 && err == nil {
		tasks, err = r.byRunPrefix(ctx, token, `t.registered_by IS NULL`)
	}
	if err != nil {
		return nil, err
	}
	var newest []string
	for _, condition := range []string{
		`t.run_id = $1 AND t.run_id <> t.task_id`, `t.child_session_key = $1`, `t.owner_key = $1`,
	} {
		newest = append(newest, `(SELECT t.task_id FROM task_runs t WHERE `+condition+NewestFirstSQL+` LIMIT 1)`)
	}
	// Had any other task this name, an earlier step of Lookup would have found it.
	reported, err := r.SelectTasks(ctx, `WHERE t.task_id IN (`+strings.Join(newest, ", ")+`)`+NewestFirstSQL+` LIMIT 1`,
		token)
	if len(reported) == 1 && !slices.ContainsFunc(tasks, func(t task.Task) bool { return t.ID == reported[0].ID }) {
		tasks = append(tasks, reported[0])
	}
	return tasks, err
}

func (r Reader) byReportedRunPrefix(ctx context.Context, token string) ([]task.Task, error) {
	return r.byRunPrefix(ctx, token, `t.registered_by IS NOT NULL`)
}

func (r Reader) byIDPrefix(ctx context.Context, token string) ([]task.Task, error) {
	return FindByPrefix(token, "t.task_id", func(rest string, args ...any) ([]task.Task, error) {
		return r.SelectTasks(ctx, `WHERE `+rest, args...)
	})
}

func (r Reader) byRunPrefix(ctx context.Context, token, condition string) ([]task.Task, error) {
	return FindByPrefix(token, "t.run_id", func(rest string, args ...any) ([]task.Task, error) {
		return r.SelectTasks(ctx, `WHERE t.run_id <> t.task_id AND `+condition+` AND `+rest, args...)
	})
}

// lastCharacter sorts after every other.
const lastCharacter = "\U0010FFFF"

// FindByPrefix finds rows whose column starts with the token. The token may have
// been copied from a table with its ellipsis, or typed in capitals. query gets what follows WHERE.
func FindByPrefix[T any](token, column string, query func(rest string, args ...any) ([]T, error)) ([]T, error) {
	prefix := strings.TrimRight(token, "….")
	if prefix == "" {
		return nil, nil
	}
	for _, from := range slices.Compact([]string{prefix, strings.ToLower(prefix)}) {
		rows, err := query(column+` >= $1 AND `+column+` < $2 ORDER BY `+column+` LIMIT $3`,
			from, from+lastCharacter, MaxCandidates)
		if len(rows) > 0 || err != nil {
			return rows, err
		}
	}
	return nil, nil
}
