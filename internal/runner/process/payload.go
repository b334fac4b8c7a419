package process

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/task"
)

// SavePayload stores a webhook's body with a task, where every node can get it.
func (s *Store) SavePayload(ctx context.Context, owner task.ID, body []byte) error {
	if len(body) == 0 {
		return nil
	}
	return s.saveShared(ctx, owner, s.taskDir(owner).Payload(), fleet.SecretPayload, body)
}

// Payload returns a webhook's body. It fails with an *engine.Refusal if that is not whole.
func (s *Store) Payload(ctx context.Context, file task.PayloadFile) ([]byte, error) {
	if file.Bytes == 0 {
		return nil, nil
	}
	body, err := s.readShared(ctx, file.Owner, s.taskDir(file.Owner).Payload(), fleet.SecretPayload)
	if err == nil && len(body) != file.Bytes {
		return nil, &engine.Refusal{Reason: fmt.Sprintf(
			"the webhook's body that task %s kept has been deleted or changed", file.Owner.Short())}
	}
	return body, err
}

// copyPayload gives an attempt a copy of its payload, which it may move or change, and returns the path.
// That is "" if it has none. It needs no sync: until the attempt has started, a gateway writes it again.
func (s *Store) copyPayload(ctx context.Context, t task.Task, request task.Request) (string, error) {
	if request.Payload == nil {
		return "", nil
	}
	body, err := s.Payload(ctx, *request.Payload)
	if err != nil {
		return "", err
	}
	path := s.taskDir(t.ID).PayloadCopy()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	return path, os.WriteFile(path, body, 0o600)
}
