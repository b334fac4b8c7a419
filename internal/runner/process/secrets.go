package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

func cannotMask(t task.Task, cause error) error {
	return fmt.Errorf("the secrets of task %s cannot be read, so its output cannot be masked: %w; "+
		"errand tasks logs prints it as it is", t.ID.Short(), cause)
}

// checkMaskable fails if Secrets does, or if an environment that was to be kept is gone.
func (s *Store) checkMaskable(ctx context.Context, t task.Task) error {
	if _, err := s.Secrets(t); err != nil {
		return err
	}
	_, missing := s.of(t.ID).Env()
	if missing == nil || !s.startedHere(t.ID, t.Attempt) {
		return nil
	}
	notes, err := s.Ledger.RequestNotes(ctx, t.ID)
	if notes.Env == ledger.EnvKept {
		return cannotMask(t, missing)
	}
	return err
}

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
		return nil, cannotMask(t, err)
	}
	secrets := slices.Concat(secret.InEnv(env), inherited)
	if private != nil {
		secrets = slices.Concat(secrets, task.Strings(private.Secrets), secret.InURLs(private.Text()))
	}
	return secrets, nil
}
