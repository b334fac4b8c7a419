package process

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/errand-run/errand/internal/secret"
	"github.com/errand-run/errand/task"
)

// Secrets returns those that a task's output on this node may hold, besides the gateway's own.
// Whoever gets an error must not pass that output on.
func (s *Store) Secrets(t task.Task) (secret.Set, error) {
	dir := s.of(t.ID)
	env, envErr := dir.Env()
	// A task has no environment here if it runs on another node, or if it ended under a
	// version of errand that deleted it then.
	if errors.Is(envErr, fs.ErrNotExist) && (t.Status.Terminal() || !s.startedHere(t.ID, t.Attempt)) {
		envErr = nil
	}
	private, privateErr := dir.Private()
	inherited, inheritedErr := dir.InheritedSecrets()
	if err := errors.Join(envErr, privateErr, inheritedErr); err != nil {
		return nil, fmt.Errorf("the secrets of task %s cannot be read, so its output cannot be masked: %w", t.ID.Short(), err)
	}
	secrets := slices.Concat(secret.InEnv(env), inherited)
	if private != nil {
		secrets = slices.Concat(secrets, task.Strings(private.Secrets), secret.InURLs(private.Text()))
	}
	return secrets, nil
}
