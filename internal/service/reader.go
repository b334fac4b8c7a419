package service

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/runner/process"
)

// MoveReader records how far a task's reader has read, which renews its lease, or that it has left.
func (s *Service) MoveReader(ctx context.Context, lookup string, in api.ReaderPosition) (struct{}, error) {
	if err := Authorize(ctx, ChangeTasks); err != nil {
		return struct{}{}, err
	}
	to, err := process.ParseLogCursor(in.Cursor)
	if err != nil {
		return struct{}{}, input.Invalid("%v", err)
	}
	t, err := s.Task(ctx, lookup)
	if err != nil {
		return struct{}{}, err
	}
	return answer(struct{}{}, s.Files.MoveReader(ctx, t.ID, to, in.Gone))
}
