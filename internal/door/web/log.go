package web

import (
	"context"
	"sync"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/sse"
	"github.com/errand-run/errand/task"
)

// However large or quick a log is, a browser is sent only its end.
const (
	logLines = 2000
	logBytes = 128 << 10
	logGap   = 50 * time.Millisecond
	// floodGap is for output that comes faster than anyone could read.
	floodGap = 500 * time.Millisecond

	logStart = "1:0"
)

// logPiece is the output since the last piece.
type logPiece struct {
	Data   []byte `json:"data"`
	Cursor string `json:"cursor"`
	// Skipped says that output is missing before Data.
	Skipped bool `json:"skipped"`
	// Done says that no piece follows.
	Done bool `json:"done"`
}

// add keeps the last limit bytes.
func (p *logPiece) add(chunk api.LogChunk, limit int) {
	p.Data, p.Cursor, p.Done = append(p.Data, chunk.Data...), chunk.Cursor, chunk.Task != nil
	over := len(p.Data) - limit
	if over > 0 {
		p.Data, p.Skipped = p.Data[over:], true
	}
}

// followLog sends a task's log from a cursor, or else its last lines.
func (u *UI) followLog(ctx context.Context, s *sse.Writer, t task.Task, after string) error {
	var (
		mu      sync.Mutex
		unsent  logPiece
		grown   = make(chan struct{}, 1)
		failed  = make(chan error, 1)
		started = after != ""
	)
	go func() {
		err := u.Service.Logs(ctx, string(t.ID), api.LogQuery{Follow: true, Tail: new(logLines), After: after},
			func(chunk api.LogChunk) error {
				mu.Lock()
				defer mu.Unlock()
				if !started {
					started, unsent.Skipped = true, chunk.Cursor != logStart
				}
				unsent.add(chunk, logBytes)
				select {
				case grown <- struct{}{}:
				default:
				}
				return ctx.Err()
			})
		if err != nil {
			failed <- err
		}
	}()
	for {
		select {
		case <-grown:
		case err := <-failed:
			return err
		}
		mu.Lock()
		piece := unsent
		unsent = logPiece{Cursor: piece.Cursor}
		mu.Unlock()
		if err := s.Send(sse.Event{Name: "log", Data: piece}); err != nil || piece.Done {
			return err
		}
		if len(piece.Data) == logBytes {
			pace.Sleep(ctx, floodGap)
		}
		pace.Sleep(ctx, logGap)
	}
}
