package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/caplog"
	"github.com/errand-run/errand/task"
)

// AddReader gives a task that is about to be admitted a reader. Its shims wait for that from
// their start, so the reader misses nothing by attaching late.
func (s *Store) AddReader(ctx context.Context, id task.ID, in api.Reader) error {
	reader := rundir.Reader{SeparateStreams: in.SeparateStreams}
	if err := s.taskDir(id).WriteReader(reader); err != nil || !s.inFleet() {
		return err
	}
	return s.shareReader(ctx, id, reader)
}

// MoveReader records how far a task's reader has read, or that it has left.
func (s *Store) MoveReader(ctx context.Context, id task.ID, to LogCursor, gone bool) error {
	reader, err := s.reader(ctx, id)
	if err != nil {
		return err
	}
	if reader == nil {
		return fmt.Errorf("%w: task %s was not submitted with a reader", ledger.ErrConflict, id.Short())
	}
	reader.Attempt, reader.Offset, reader.SeenAt = to.Attempt, to.Offset, s.Ledger.Now()
	reader.Gone = reader.Gone || gone
	if !s.inFleet() {
		return s.taskDir(id).WriteReader(*reader)
	}
	return errors.Join(
		s.shareReader(ctx, id, *reader),
		fleet.TrimRelay(ctx, s.Ledger, id, to.Attempt, to.Offset, reader.Gone),
		s.Ledger.Announce(ctx, fleet.TopicReader(id)))
}

// reader returns the record of a task's reader, or nil. In a fleet that is the shared one.
func (s *Store) reader(ctx context.Context, id task.ID) (*rundir.Reader, error) {
	if !s.inFleet() {
		reader, _, err := s.taskDir(id).Reader()
		return reader, err
	}
	content, err := s.Vault.Get(ctx, string(id), fleet.SecretReader)
	if content == nil {
		return nil, err
	}
	var reader rundir.Reader
	return &reader, json.Unmarshal(content, &reader)
}

func (s *Store) shareReader(ctx context.Context, id task.ID, reader rundir.Reader) error {
	content, _ := json.Marshal(reader) // It is all numbers and flags.
	return s.Vault.Put(ctx, string(id), fleet.SecretReader, content)
}

// ChunkOf returns a piece of an attempt's output as it is sent. It shares the piece's Data.
func ChunkOf(attempt int, p caplog.Piece) api.LogChunk {
	chunk := api.LogChunk{Data: p.Data, Stderr: p.Stderr, Cursor: LogCursor{attempt, p.End}.String()}
	if p.Dropped > 0 {
		chunk.Data, chunk.Stderr, chunk.Dropped = caplog.Dropped(p.Dropped), true, p.Dropped
	}
	return chunk
}
