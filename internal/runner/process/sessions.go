package process

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/shim"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/task"
)

var _ engine.Sessions = (*Store)(nil)

// sessionDir returns the directory of a coding agent's conversation. A key may hold any character.
func (s *Store) sessionDir(key string) string {
	return filepath.Join(s.Sessions, fmt.Sprintf("%.12x", sha256.Sum256([]byte(key))))
}

// CloseSession stops a kept agent. A later task loads its conversation again.
func (s *Store) CloseSession(key string) error { return shim.CloseSession(s.sessionDir(key)) }

// Repairs finds the kept agents that nobody is left to ask anything, and those whose
// keeper was killed. A one-shot agent needs none: it ends with its shim.
func (s *Store) Repairs(ctx context.Context) ([]engine.Repair, error) {
	kept, err := session.KeptAgents(ctx, s.Ledger.Reader)
	var repairs []engine.Repair
	for _, k := range kept {
		dir := s.sessionDir(k.Key)
		switch {
		case k.Forgotten:
			repairs = append(repairs, engine.Repair{
				Key:    k.Key,
				Reason: "it has no task left, and no conversation is bound to it",
				Forget: true,
			})
		case k.Orphaned && shim.SessionOpen(dir):
			repairs = append(repairs, engine.Repair{
				Key:    k.Key,
				Reason: "its parent has ended, and no conversation is bound to it",
			})
		case shim.SessionAbandoned(dir):
			repairs = append(repairs, engine.Repair{
				Key:    k.Key,
				Reason: "its keeper was killed, and may have left processes",
			})
		}
	}
	return repairs, err
}

// Repair carries out one of Repairs, unless the session has been put to use since.
func (s *Store) Repair(ctx context.Context, r engine.Repair) error {
	if now, _, err := session.Find(ctx, s.Ledger.Reader, r.Key); err != nil || now.Busy {
		return err
	}
	if !r.Forget {
		return s.CloseSession(r.Key)
	}
	if err := removeSession(s.sessionDir(r.Key)); err != nil {
		return err
	}
	return session.Forget(ctx, s.Ledger, r.Key)
}

// forgetSessions deletes the conversations of coding agents that another node has forgotten.
func (s *Store) forgetSessions(ctx context.Context) error {
	// A task's row comes before its directory, so these are read in the other order.
	names, err := olderThan(s.Sessions, 0)
	if len(names) == 0 {
		return err
	}
	keys, err := session.CodingAgentKeys(ctx, s.Ledger.Reader)
	if err != nil {
		return err
	}
	known := map[string]bool{}
	for _, key := range keys {
		known[s.sessionDir(key)] = true
	}
	for _, name := range names {
		dir := filepath.Join(s.Sessions, name)
		if !known[dir] {
			err = errors.Join(err, removeSession(dir))
		}
	}
	return err
}

// removeConversation deletes the conversation of a coding agent's task that is about to be pruned. One that has had
// follow-ups has a session, and goes with that.
func (s *Store) removeConversation(ctx context.Context, id task.ID) error {
	t, _, err := s.Ledger.FindTask(ctx, id)
	if err != nil || !t.IsCodingAgent() {
		return err
	}
	if _, shared, err := session.Find(ctx, s.Ledger.Reader, t.ChildSessionKey); shared || err != nil {
		return err
	}
	return removeSession(s.sessionDir(t.ChildSessionKey))
}

func removeSession(dir string) error {
	if err := shim.CloseSession(dir); err != nil {
		return err
	}
	return durable.RemoveAll(dir)
}
