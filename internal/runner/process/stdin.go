package process

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/task"
)

// stdinOwner returns the task that keeps t's standard input. A batch keeps one copy for all its members.
func stdinOwner(t task.Task) task.ID { return cmp.Or(t.BatchID, t.ID) }

// SaveStdin stores a task's standard input where every node can get it.
func (s *Store) SaveStdin(ctx context.Context, id task.ID, content []byte) error {
	if len(content) == 0 {
		return nil
	}
	return s.saveShared(ctx, id, s.taskDir(id).Stdin(), fleet.SecretStdin, content)
}

// Stdin returns the standard input that a request was submitted with. It fails with an *engine.Refusal
// if that is not whole, since a command would take a part, or none, for all of it.
func (s *Store) Stdin(ctx context.Context, t task.Task, request task.Request) ([]byte, error) {
	if request.StdinBytes == 0 {
		return nil, nil
	}
	owner := stdinOwner(t)
	content, err := s.readShared(ctx, owner, s.taskDir(owner).Stdin(), fleet.SecretStdin)
	if err == nil && len(content) != request.StdinBytes {
		return nil, &engine.Refusal{Reason: fmt.Sprintf(
			"the standard input of task %s has been deleted or changed; submit the command again", t.ID.Short())}
	}
	return content, err
}

// stdinFile returns the path of a task's standard input on this node, or "" if it has none.
func (s *Store) stdinFile(ctx context.Context, t task.Task, request task.Request) (string, error) {
	if request.StdinBytes == 0 {
		return "", nil
	}
	s.fetchingStdin.Lock()
	defer s.fetchingStdin.Unlock()
	path := s.taskDir(stdinOwner(t)).Stdin()
	if info, err := os.Stat(path); err == nil && info.Size() == int64(request.StdinBytes) {
		return path, nil
	}
	content, err := s.Stdin(ctx, t, request)
	if err != nil {
		return "", err
	}
	return path, writeInto(path, content)
}
