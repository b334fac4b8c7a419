package service

import (
	"context"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// LatestOutput is at most this long.
const latestLines, latestBytes = 12, 2 << 10

// LatestOutput returns the last lines of a task's log, with what its model is writing at this moment.
func (s *Service) LatestOutput(ctx context.Context, t task.Task) (string, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return "", err
	}
	var end []byte
	keep := func(data []byte) {
		end = append(end, data...)
		end = end[max(len(end)-latestBytes, 0):]
	}
	err := s.Logs(ctx, string(t.ID), api.LogQuery{Tail: new(latestLines)}, func(chunk api.LogChunk) error {
		keep(chunk.Data)
		return nil
	})
	if err != nil {
		return "", err
	}
	if t.IsBuiltinAgent() && t.Status == task.Running && t.PausedAt == 0 {
		callers, err := s.SecretsOf(ctx, t.ID)
		if err != nil {
			return "", explain(err)
		}
		keep([]byte(append(callers, s.Secrets()...).Hide(s.Agents.Draft(t.ChildSessionKey))))
	}
	lines := strings.Split(plain.Text(plain.LastFrames(strings.ToValidUTF8(string(end), ""))), "\n")
	return strings.Join(lines[max(len(lines)-latestLines, 0):], "\n"), nil
}
