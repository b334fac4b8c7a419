package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/flow/flowfile"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// KeptEnv returns the environment in a task's directory on this machine, or in its batch's, if there is one.
func (s *Store) KeptEnv(id task.ID) (env []string, found bool, err error) {
	env, err = s.taskDir(id).Env()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		batch, err := s.batchOf(context.Background(), id)
		if batch == "" {
			return nil, false, err
		}
		return s.KeptEnv(batch)
	case err != nil:
		return nil, false, fmt.Errorf("the environment of task %s cannot be read: %w", id.Short(), err)
	}
	return env, true, nil
}

// WorkEnv is Env for the work that a task does on this node.
func (s *Store) WorkEnv(ctx context.Context, id task.ID) ([]string, error) {
	env, found, err := s.KeptEnv(id)
	if found || err != nil || !s.inFleet() {
		return env, err
	}
	env, err = s.Env(ctx, id)
	if err != nil {
		return nil, err
	}
	return s.withRepeatedEnv(ctx, id, env)
}

// withRepeatedEnv completes the environment of a task that came from another node. A caller's
// whole environment never leaves the caller's node. So if the task is a rerun of one that was
// submitted here, it gets that one's environment, with the variables that are its own from sent.
func (s *Store) withRepeatedEnv(ctx context.Context, id task.ID, sent []string) ([]string, error) {
	notes, err := s.Ledger.RequestNotes(ctx, id)
	if err != nil {
		return nil, err
	}
	for _, earlier := range notes.Repeats {
		env, found, err := s.KeptEnv(earlier)
		if err != nil {
			return nil, err
		}
		if !found {
			continue
		}
		request, err := s.Ledger.Request(ctx, id)
		own := slices.DeleteFunc(slices.Clone(sent), func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			return name != "PWD" && !strings.HasPrefix(name, flowfile.ResultPrefix) &&
				!slices.Contains(request.PassEnv, name)
		})
		return proc.Override(env, own), err
	}
	return sent, nil
}
