package service

import (
	"sync"

	"github.com/errand-run/errand/task"
)

// idLocks is a mutex for each task id. The zero value is ready.
type idLocks struct {
	held sync.Map // task.ID to a channel that is closed on release
}

func (l *idLocks) lock(id task.ID) (unlock func()) {
	mine := make(chan struct{})
	for {
		theirs, taken := l.held.LoadOrStore(id, mine)
		if !taken {
			return func() {
				l.held.Delete(id)
				close(mine)
			}
		}
		<-theirs.(chan struct{})
	}
}
