package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// Store keeps the files of tasks, one directory each.
type Store struct {
	// Runs is the directory that holds them.
	Runs string
	// Media holds their generated files, and Sessions the agents that are kept between them.
	Media, Sessions string
	Ledger          *ledger.Ledger

	// Vault is set in a fleet. Copies then holds the files that came from other nodes, and
	// Environ returns the environment for their work.
	Vault   Vault
	Copies  string
	Environ func() []string

	// fetchingStdin keeps two tasks of a batch from writing the one file that they share.
	fetchingStdin sync.Mutex
}

var _ engine.Files = (*Store)(nil)

func (s *Store) taskDir(id task.ID) rundir.Task { return rundir.Of(s.Runs, id) }

// Save stores what must not enter the ledger. It comes before the task's
// admission, so that an accepted task always has it.
func (s *Store) Save(id task.ID, env []string, private *rundir.Private) error {
	return s.taskDir(id).Create(env, private)
}

// Create makes this node's directory for a task that was submitted to another.
func (s *Store) Create(id task.ID, env []string, private *rundir.Private) error {
	env, err := s.withRepeatedEnv(context.Background(), id, env)
	if err != nil {
		return err
	}
	return s.Save(id, env, private)
}

// Private returns a task's request and webhook as they were submitted.
func (s *Store) Private(ctx context.Context, t task.Task) (rundir.Private, error) {
	request, requestErr := s.Ledger.Request(ctx, t.ID)
	stored := rundir.Private{Request: request, Webhook: addressOf(t)}
	masked := strings.Contains(stored.Text(), secret.Mask)
	private, err := s.storedPrivate(ctx, t.ID, masked)
	if private == nil && err == nil && masked && t.InBatch() {
		private, err = s.memberPrivate(ctx, t)
	}
	switch {
	case err != nil:
		return rundir.Private{}, err
	case private != nil:
		return *private, nil
	case masked && requestErr == nil:
		return rundir.Private{}, fmt.Errorf("%w: %s", rundir.ErrDamaged, originalLost(t, "request"))
	}
	return stored, requestErr
}

// Address returns where a task's notices go, as it was submitted.
func (s *Store) Address(ctx context.Context, t task.Task) (string, error) {
	masked := strings.Contains(addressOf(t), secret.Mask)
	private, err := s.storedPrivate(ctx, t.ID, masked)
	switch {
	case private != nil:
		return private.Webhook, nil
	case err == nil && masked:
		return "", &channel.Failure{Cause: originalLost(t, "address"), Permanent: true}
	default:
		return addressOf(t), err
	}
}

func originalLost(t task.Task, what string) string {
	return fmt.Sprintf("the files of task %s were deleted, and the ledger has its %s only with the secrets masked",
		t.ID.Short(), what)
}

func addressOf(t task.Task) string {
	if t.Origin == nil {
		return ""
	}
	return t.Origin.To
}

// Release marks the directory of a task that has ended as no longer in use.
func (s *Store) Release(t task.Task) error {
	if t.IsImported() {
		return nil
	}
	return s.retire(context.Background(), t.ID)
}

// retire is Release by id. It skips a task that the fleet gave up while this node was away, whose
// process may still be running here.
func (s *Store) retire(ctx context.Context, id task.ID) error {
	has, _ := s.taskDir(id).HasEnv()
	if has && s.inFleet() {
		if stray, err := fleet.HasAbandonedAttempt(ctx, s.Ledger.Reader, id); stray || err != nil {
			return err
		}
	}
	return s.taskDir(id).Retire()
}

// Remove deletes a task's files.
func (s *Store) Remove(id task.ID) error {
	if uuid.Validate(string(id)) != nil {
		return nil // An imported id, which has no files and might be any path.
	}
	if s.Sessions != "" {
		if err := s.removeConversation(context.Background(), id); err != nil {
			return err
		}
	}
	if s.Media != "" {
		if err := os.RemoveAll(filepath.Join(s.Media, string(id))); err != nil {
			return err
		}
	}
	return s.taskDir(id).Remove()
}

// admissionTime is far longer than a submission takes from Create to its commit.
const admissionTime = 10 * time.Minute

// Leftovers finds the directories of ended tasks that were not retired, and those
// of submissions that never reached the ledger. One in which work was started is
// never touched without its row: the ledger may be the wrong one.
func (s *Store) Leftovers(ctx context.Context) ([]task.ID, error) {
	entries, err := os.ReadDir(s.Runs)
	if err != nil {
		return nil, err
	}
	var ids []task.ID
	for _, entry := range entries {
		id := task.ID(entry.Name())
		hasEnv, _ := s.taskDir(id).HasEnv()
		if !hasEnv {
			continue
		}
		t, err := s.Ledger.Task(ctx, id)
		switch {
		case errors.Is(err, ledger.ErrNotFound):
			if s.abandoned(id, entry) {
				ids = append(ids, id)
			}
		case err != nil:
			return nil, err
		case t.Status.Terminal():
			ids = append(ids, id)
		}
	}
	return ids, nil
}

func (s *Store) abandoned(id task.ID, entry fs.DirEntry) bool {
	info, err := entry.Info()
	if err != nil || time.Since(info.ModTime()) < admissionTime {
		return false
	}
	started, err := s.taskDir(id).Attempt(1).Started()
	return started == nil && err == nil
}

// Tidy retires or deletes a directory that Leftovers found.
func (s *Store) Tidy(ctx context.Context, id task.ID) error {
	t, err := s.Ledger.Task(ctx, id)
	if errors.Is(err, ledger.ErrNotFound) {
		return s.Remove(id)
	}
	if err != nil || t.Status.Active() {
		return err
	}
	return s.retire(ctx, id)
}

// Unrecorded returns the tasks that have run here and that the ledger does not
// know, as happens when it was deleted or restored from an old backup.
func (s *Store) Unrecorded(ctx context.Context) ([]task.ID, error) {
	entries, err := os.ReadDir(s.Runs)
	if err != nil || s.inFleet() { // There, another node prunes what ran here.
		return nil, err
	}
	var ids []task.ID
	for _, entry := range entries {
		id := task.ID(entry.Name())
		if _, err := s.Ledger.Task(ctx, id); errors.Is(err, ledger.ErrNotFound) {
			started, _ := s.taskDir(id).Attempt(1).Started()
			if started != nil {
				ids = append(ids, id)
			}
		} else if err != nil {
			return nil, err
		}
	}
	return ids, nil
}
