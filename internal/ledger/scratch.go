package ledger

import (
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// scratch is the writer's room for the task that it is storing. Its columns point into it once
// and for all, since pointing at a task's fields costs as much as storing them.
type scratch struct {
	now, was             task.Task
	all, changing, older sqldb.Columns
	picked               sqldb.Columns
}

func newScratch() *scratch {
	s := &scratch{}
	s.all, s.changing, s.older = taskColumns(&s.now), changingColumns(&s.now), changingColumns(&s.was)
	return s
}

// whole returns the columns that a new task needs. They are valid until the next call of either method.
func (s *scratch) whole(t task.Task, extra ...sqldb.Column) sqldb.Columns {
	s.now, s.picked = t, append(append(s.picked[:0], s.all...), extra...)
	return s.picked.NotNull()
}

// changes returns the columns in which a task differs from what it was.
func (s *scratch) changes(was, now task.Task) sqldb.Columns {
	s.was, s.now = was, now
	return s.changing.ChangedFrom(s.older)
}
