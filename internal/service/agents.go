package service

import (
	"context"

	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

var _ agent.Work = (*Service)(nil)

// Delegate admits what an agent's tool asks for.
func (s *Service) Delegate(ctx context.Context, job agent.TaskSpec) (task.Task, error) {
	if earlier, found, err := s.Ledger.FindTask(ctx, job.ID); found || err != nil {
		return earlier, err
	}
	d, err := s.Admission.ToolCall(ctx, job)
	if err != nil {
		return task.Task{}, err
	}
	return s.Admission.Admit(ctx, d)
}

// SecretsOf returns the secrets in the environment and the inputs that a task was given.
func (s *Service) SecretsOf(ctx context.Context, id task.ID) (secret.Set, error) {
	env, err := s.Files.Env(ctx, id)
	if err != nil {
		return nil, err
	}
	t, _, err := s.Ledger.FindTask(ctx, id)
	if err != nil {
		return nil, err
	}
	inputs, err := s.Files.Inputs(ctx, t)
	return append(secret.InEnv(env), inputs.Secrets...), err
}

// Share lets every node of a fleet read files that were made here.
func (s *Service) Share(ctx context.Context, paths []string) error {
	return s.Files.Share(ctx, paths, s.Config().Tasks.MediaLimit.Bytes)
}

// Discard deletes an ended task before its time, unless it has started others: a cancel
// and a budget reach those through it.
func (s *Service) Discard(ctx context.Context, id task.ID) error {
	if children, err := s.Ledger.Children(ctx, id); len(children) > 0 || err != nil {
		return err
	}
	return s.Ledger.DoChores(ctx, ledger.Chores{Prune: []task.ID{id}}, s.Files.Remove)
}

// TreeAfter identifies the files in a git checkout as a check has left them.
func (s *Service) TreeAfter(check task.Task) string { return s.Files.TreeAfter(check) }

// Park frees a task's slot while it waits.
func (s *Service) Park(id task.ID) (unpark func()) { return s.Engine.Park(id) }
