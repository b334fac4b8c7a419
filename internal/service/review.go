package service

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/internal/worktree"
	"github.com/errand-run/errand/internal/worktree/patch"
	"github.com/errand-run/errand/task"
)

// ReadChange is Diff, parsed into files and lines.
func (s *Service) ReadChange(ctx context.Context, lookup string) (worktree.Reading, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return worktree.Reading{}, err
	}
	reading, err := s.Checkouts.Read(ctx, lookup, "")
	if err == nil {
		reading.Files, err = s.maskFiles(ctx, reading.Lead, reading.Files)
	}
	return answer(reading, err)
}

// ReadChangedFile returns a file of an earlier ReadChange, by the id of that reading and the file's key.
func (s *Service) ReadChangedFile(ctx context.Context, lookup, id, key string) (patch.File, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return patch.File{}, err
	}
	reading, err := s.Checkouts.Read(ctx, lookup, id)
	if err != nil {
		return patch.File{}, explain(err)
	}
	i := slices.IndexFunc(reading.Files, func(f patch.File) bool { return f.Key == key })
	if i < 0 {
		return patch.File{}, input.NotFound("", "the change has no such file")
	}
	files, err := s.maskFiles(ctx, reading.Lead, reading.Files[i:i+1])
	if err != nil {
		return patch.File{}, explain(err)
	}
	return files[0], nil
}

// maskFiles hides a task's secrets from a caller who may not read them.
func (s *Service) maskFiles(ctx context.Context, owner task.ID, files []patch.File) ([]patch.File, error) {
	if May(ctx, ReadRawLogs) {
		return files, nil
	}
	secrets, err := s.secretsAround(ctx, owner)
	if err != nil {
		return nil, err
	}
	masked := make([]patch.File, len(files))
	for i, f := range files {
		masked[i] = f.Masked(secrets.RedactEach)
	}
	return masked, nil
}

// secretsAround returns a task's secrets and the gateway's.
func (s *Service) secretsAround(ctx context.Context, id task.ID) (secret.Set, error) {
	secrets, err := s.SecretsOf(ctx, id)
	return append(secrets, s.Secrets()...), err
}

// Standing returns how a task's work stands: whether it has changed, conflicts or is being landed.
func (s *Service) Standing(ctx context.Context, lookup string) (worktree.Standing, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return worktree.Standing{}, err
	}
	return answer(s.Checkouts.Standing(ctx, lookup))
}

// Comments returns the comments on a task's change that have not been sent.
func (s *Service) Comments(ctx context.Context, lookup string) ([]patch.Comment, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return nil, err
	}
	subject, err := s.Checkouts.Subject(ctx, lookup)
	if err != nil {
		return nil, explain(err)
	}
	return answer(s.Checkouts.Comments(ctx, subject))
}

// SaveComment adds a comment on a line of a task's change, or replaces the one with its id.
func (s *Service) SaveComment(ctx context.Context, lookup string, c patch.Comment) error {
	if err := Authorize(ctx, ChangeTasks); err != nil {
		return err
	}
	subject, err := s.Checkouts.Subject(ctx, lookup)
	if err != nil {
		return explain(err)
	}
	secrets, err := s.secretsAround(ctx, subject.Lead)
	if err != nil {
		return explain(err)
	}
	return explain(s.Checkouts.SaveComment(ctx, subject, c, secrets))
}

// RemoveComment deletes a comment that has not been sent.
func (s *Service) RemoveComment(ctx context.Context, lookup, id string) error {
	if err := Authorize(ctx, ChangeTasks); err != nil {
		return err
	}
	subject, err := s.Checkouts.Subject(ctx, lookup)
	if err != nil {
		return explain(err)
	}
	return explain(s.Checkouts.RemoveComment(ctx, subject, id))
}

// SendComments replies to a task's agent with the comments on its change, if their worktree.ReplyID is still seen.
func (s *Service) SendComments(ctx context.Context, lookup string, seen task.ID) (task.Task, error) {
	if err := Authorize(ctx, StartTasks); err != nil {
		return task.Task{}, err
	}
	return answer(s.Checkouts.SendComments(ctx, callerOf(ctx), lookup, seen))
}
