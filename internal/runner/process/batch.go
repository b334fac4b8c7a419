package process

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// The members of a batch get their directories as they start. Until then, what they keep outside the
// ledger is with the batch's own task.

// groupOf divides members by the first digit of their ids. A file for each would cost a sync for each,
// and one for all would have to be read whole at every start.
func groupOf(member task.ID) string { return string(member[:1]) }

// SaveMembers stores the private parts of those members of a batch that have any.
func (s *Store) SaveMembers(ctx context.Context, batch task.ID, privates map[task.ID]*rundir.Private) error {
	groups := map[string]map[task.ID]*rundir.Private{}
	for id, private := range privates {
		if groups[groupOf(id)] == nil {
			groups[groupOf(id)] = map[task.ID]*rundir.Private{}
		}
		groups[groupOf(id)][id] = private
	}
	for group, members := range groups {
		content, _ := json.Marshal(members) // It is all text and numbers.
		if err := s.saveShared(ctx, batch, s.taskDir(batch).Members(group), fleet.SecretMembers+group,
			content); err != nil {
			return err
		}
	}
	return nil
}

// memberPrivate returns the private parts that SaveMembers stored for a task, or nil.
func (s *Store) memberPrivate(ctx context.Context, t task.Task) (*rundir.Private, error) {
	group := groupOf(t.ID)
	content, err := s.readShared(ctx, t.BatchID, s.taskDir(t.BatchID).Members(group), fleet.SecretMembers+group)
	if content == nil {
		return nil, err
	}
	var members map[task.ID]json.RawMessage
	var private *rundir.Private
	if err = json.Unmarshal(content, &members); err == nil && members[t.ID] != nil {
		err = json.Unmarshal(members[t.ID], &private)
	}
	if err != nil {
		return nil, errors.Join(rundir.ErrDamaged, err)
	}
	return private, nil
}

// saveShared durably stores a file in a task's directory, and gives it to the other nodes of a fleet.
func (s *Store) saveShared(ctx context.Context, owner task.ID, path, kind string, content []byte) error {
	if err := writeInto(path, content); err != nil || !s.inFleet() {
		return err
	}
	return s.Vault.Put(ctx, string(owner), kind, content)
}

func writeInto(path string, content []byte) error {
	if err := durable.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	return durable.WriteFile(path, content)
}

// readShared returns what saveShared stored on any node, or nil.
func (s *Store) readShared(ctx context.Context, owner task.ID, path, kind string) ([]byte, error) {
	content, err := os.ReadFile(path)
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return content, err
	case !s.inFleet():
		return nil, nil
	}
	return s.Vault.Get(ctx, string(owner), kind)
}

// batchOf returns the batch that a task is a member of, or "".
func (s *Store) batchOf(ctx context.Context, id task.ID) (task.ID, error) {
	t, _, err := s.Ledger.FindTask(ctx, id)
	return t.BatchID, err
}

// batchEnv is Env for a task that has none of its own.
func (s *Store) batchEnv(ctx context.Context, id task.ID) ([]string, error) {
	batch, err := s.batchOf(ctx, id)
	if batch == "" {
		return nil, err
	}
	return s.Env(ctx, batch)
}

// prepareMember gives a member its directory, if its batch was submitted to this node. Outside a
// fleet it then notes the launch, which tells a directory that was deleted from one not yet made.
func (s *Store) prepareMember(ctx context.Context, t task.Task, private rundir.Private, needs []task.Need) error {
	ready, err := s.taskDir(t.ID).HasEnv()
	if err == nil && !ready {
		err = s.createMemberDir(t, private, needs)
	}
	switch {
	case s.inFleet() && errors.Is(err, fs.ErrNotExist):
		return nil // It was submitted to another node.
	case errors.Is(err, fs.ErrNotExist):
		return &engine.Refusal{Reason: "the run directory of its batch was deleted, and its environment with it"}
	case err != nil || s.inFleet():
		return err
	}
	return s.Ledger.MarkLaunched(ctx, t)
}

func (s *Store) createMemberDir(t task.Task, private rundir.Private, needs []task.Need) error {
	dir, batch := s.taskDir(t.ID), s.taskDir(t.BatchID)
	var keep *rundir.Private
	if len(private.Secrets) > 0 || len(secret.InURLs(private.Text())) > 0 { // They are masked in its output too.
		keep = &private
	}
	if keep == nil && len(needs) == 0 && dir.CreateSharing(batch) == nil {
		return nil // Not every file system has links, so a failure means only that it takes a copy.
	}
	env, err := batch.Env()
	if err != nil {
		return err
	}
	return dir.Create(s.withResultFiles(env, t.ID, needs), keep)
}
