package ledger

import (
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// taskBuffer turns tasks into columns for the writer. It copies a task into itself and reuses
// columns that point there, because building those anew would cost as much as storing them.
type taskBuffer struct {
	now, was             task.Task
	all, changing, older sqldb.Columns
	picked               sqldb.Columns
}

func newTaskBuffer() *taskBuffer {
	b := &taskBuffer{}
	b.all, b.changing, b.older = taskColumns(&b.now), changingColumns(&b.now), changingColumns(&b.was)
	return b
}

// forInsert returns the columns that a new task needs. They are valid until the next call of either method.
func (b *taskBuffer) forInsert(t task.Task, extra ...sqldb.Column) sqldb.Columns {
	b.now = t
	b.picked = append(append(b.picked[:0], b.all...).NotNull(), extra...)
	return b.picked
}

// changes returns the columns in which a task differs from what it was.
func (b *taskBuffer) changes(was, now task.Task) sqldb.Columns {
	b.was, b.now = was, now
	return b.changing.ChangedFrom(b.older)
}
