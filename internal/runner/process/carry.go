package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// Vault carries secrets to the other nodes of a fleet.
type Vault interface {
	Put(ctx context.Context, owner, kind string, content []byte) error
	// Get returns nil if there is no such secret.
	Get(ctx context.Context, owner, kind string) ([]byte, error)
	// Seal encrypts content for the fleet without storing it. Unseal needs the same label.
	Seal(ctx context.Context, label string, content []byte) ([]byte, error)
	Unseal(ctx context.Context, label string, sealed []byte) ([]byte, error)
}

func (s *Store) inFleet() bool { return s.Vault != nil }

// Send gives other nodes what they need to run a task: its private parts, and those
// variables of env that are named.
func (s *Store) Send(ctx context.Context, id task.ID, env, names []string, private *rundir.Private) error {
	if !s.inFleet() {
		return nil
	}
	named := proc.Select(env, names)
	if len(named) > 0 {
		if err := s.Vault.Put(ctx, string(id), fleet.SecretEnv, []byte(strings.Join(named, "\x00"))); err != nil {
			return err
		}
	}
	if private == nil {
		return nil
	}
	content, _ := json.Marshal(private) // It is all text and numbers.
	return s.Vault.Put(ctx, string(id), fleet.SecretPrivate, content)
}

// Env returns the environment of an active task, or nil if it was given none. On a node that
// it was not submitted to, that is the node's own with the variables that were sent.
func (s *Store) Env(ctx context.Context, id task.ID) ([]string, error) {
	env, err := s.taskDir(id).Env()
	switch {
	case err == nil:
		return env, nil
	case !errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("the environment of task %s cannot be read: %w", id.Short(), err)
	case !s.inFleet():
		return s.batchEnv(ctx, id)
	}
	sent, err := s.Vault.Get(ctx, string(id), fleet.SecretEnv)
	if err != nil {
		return nil, err
	}
	if sent == nil {
		return s.batchEnv(ctx, id)
	}
	return proc.Override(s.Environ(), strings.Split(string(sent), "\x00")), nil
}

// storedPrivate returns a task's private parts from its directory or the fleet's vault, or nil.
// masked says whether the ledger's copy is of no use, which spares most tasks the search.
func (s *Store) storedPrivate(ctx context.Context, id task.ID, masked bool) (*rundir.Private, error) {
	private, err := s.taskDir(id).Private()
	if private != nil || err != nil || !masked || !s.inFleet() {
		return private, err
	}
	content, err := s.Vault.Get(ctx, string(id), fleet.SecretPrivate)
	if content == nil {
		return nil, err
	}
	private = &rundir.Private{}
	return private, json.Unmarshal(content, private)
}

// ShareAll gives a new fleet the private parts of a task that was there before it, and
// its logs if asked.
func (r *Runner) ShareAll(ctx context.Context, t task.Task, logs bool) error {
	payload, _ := os.ReadFile(r.Store.taskDir(t.ID).Payload()) // Few tasks have one. A flow's own task may.
	if err := r.Store.SavePayload(ctx, t.ID, payload); err != nil || !t.Runner.Local() {
		return err
	}
	private, err := r.Store.taskDir(t.ID).Private()
	if err != nil {
		return fmt.Errorf("the secrets of task %s cannot be read: %w", t.ID.Short(), err)
	}
	if private == nil && t.InBatch() {
		private, err = r.Store.memberPrivate(ctx, t)
	}
	stdin, _ := os.ReadFile(r.Store.taskDir(t.ID).Stdin()) // Few tasks have one.
	err = errors.Join(err, r.Store.Send(ctx, t.ID, nil, nil, private), r.Store.SaveStdin(ctx, t.ID, stdin),
		r.ShareOutputs(ctx, t, t.Outputs))
	for ; logs && t.Attempt > 0 && t.IsProcess(); t.Attempt-- {
		_, copyErr := r.copyLogs(ctx, t, t.Status.Terminal())
		err = errors.Join(err, copyErr)
	}
	return err
}

// prepareOnNode makes this node ready to launch an attempt, and then has the ledger confirm that
// the attempt is still this node's.
func (r *Runner) prepareOnNode(ctx context.Context, t task.Task, private rundir.Private, needs []task.Need) error {
	s, dir := r.Store, string(private.Request.Dir)
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) && t.Worktree == nil {
		return &engine.Refusal{
			Reason: fmt.Sprintf(
				"the directory %s does not exist on the node %s; make it there, or choose a node that has it", t.Dir,
				t.Node),
		}
	}
	submittedHere, err := s.taskDir(t.ID).HasEnv()
	if err == nil && !submittedHere {
		err = r.createForeignDir(ctx, t, private, needs)
	}
	if err != nil {
		return err
	}
	if err := s.fetchReader(ctx, t.ID); err != nil {
		return err
	}
	return s.Ledger.MarkLaunched(ctx, t)
}

// createForeignDir makes the directory and the environment of a task that was submitted to another node.
func (r *Runner) createForeignDir(ctx context.Context, t task.Task, private rundir.Private, needs []task.Need) error {
	s := r.Store
	env, err := s.Env(ctx, t.ID)
	if err != nil {
		return err
	}
	if env == nil {
		env = s.Environ()
	}
	env = proc.Setenv(env, "PWD", string(private.Request.Dir))
	env = PassEnv(r.Config(), private.Request.Agent, env)
	env = s.withResultFiles(env, t.ID, needs)
	var keep *rundir.Private
	if len(private.Secrets) > 0 { // They are to be masked in its output too.
		keep = &private
	}
	return s.Create(t.ID, env, keep)
}
