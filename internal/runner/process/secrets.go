package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/plain"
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
	_, missing := s.taskDir(t.ID).Env()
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
	dir := s.taskDir(t.ID)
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
	secrets := slices.Concat(secret.InEnv(env), inherited, s.outputSecrets(t))
	if private != nil {
		secrets = slices.Concat(secrets, task.Strings(private.Secrets), secret.InURLs(private.Text()))
	}
	return secrets, nil
}

// inheritSecrets stores, before a task starts, the secrets of others that it could print: those in
// the results and the inputs that it is given, and those of every task that its kept agent has served.
func (s *Store) inheritSecrets(t task.Task, request task.Request, needs []task.Need, inInputs secret.Set) error {
	if len(needs) == 0 && request.Session == "" {
		return nil
	}
	own, err := s.Secrets(t)
	all := slices.Concat(own, inInputs)
	for _, need := range needs {
		secrets, needErr := s.Secrets(need.Task)
		all, err = append(all, secrets...), errors.Join(err, needErr)
	}
	session := rundir.Session(s.sessionDir(t.ChildSessionKey))
	if request.Session != "" {
		secrets, sessionErr := session.Secrets()
		all, err = append(all, secrets...), errors.Join(err, sessionErr)
	}
	if err != nil {
		return &engine.Refusal{Reason: plain.Line(err.Error())}
	}
	all = sortedSet(all)
	if request.Session != "" && len(all) > 0 {
		if err := errors.Join(durable.MkdirAll(string(session)), session.WriteSecrets(all)); err != nil {
			return err
		}
	}
	if len(all) == len(sortedSet(own)) {
		return nil // A flow's steps share one environment, and are spared a synced file each.
	}
	return s.taskDir(t.ID).WriteInheritedSecrets(all)
}

func sortedSet(values []string) []string {
	slices.Sort(values)
	return slices.Compact(values)
}
