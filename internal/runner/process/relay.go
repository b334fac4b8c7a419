package process

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"time"

	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/caplog"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/task"
)

// The fleet's copy of a log is cut short and has its secrets blanked, so it will not do for a
// task's reader on another node. The node that runs the task relays the output instead: it
// puts what the reader has yet to read in the database, encrypted, and brings the reader's
// position to the shim. What has been read is deleted.

const (
	// relayBatch is about how much output one row holds.
	relayBatch = 1 << 20
	// relayPause is the least time between two rounds, so that small writes share a row.
	relayPause = 10 * time.Millisecond
	// batchesAtOnce bounds a read of the relay.
	batchesAtOnce = 4
)

func relayKey(id task.ID, attempt int) fleet.LogKey {
	return fleet.LogKey{TaskID: id, Attempt: attempt, Stream: fleet.StreamRelay}
}

// relayLabel ties an encrypted batch to its place.
func relayLabel(key fleet.LogKey, end int64) string {
	return fmt.Sprintf("%s %d %s %d", key.TaskID, key.Attempt, key.Stream, end)
}

// fetchReader brings the fleet's record of a task's reader, if it has one, to this node's shims.
func (s *Store) fetchReader(ctx context.Context, id task.ID) error {
	reader, err := s.reader(ctx, id)
	if reader == nil || err != nil {
		return err
	}
	return s.taskDir(id).WriteReader(*reader)
}

// mayNeedRelay reports whether a task has a reader that is not known to be on this machine, or gone.
func (s *Store) mayNeedRelay(id task.ID) bool {
	reader, _, _ := s.taskDir(id).Reader()
	return reader != nil && !reader.Local && !reader.Gone
}

// relayLive relays an attempt's output until its shim ends.
func (s *Store) relayLive(ctx context.Context, t task.Task) {
	if !s.mayNeedRelay(t.ID) {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	moved, stop := s.Ledger.Watch(fleet.TopicReader(t.ID))
	defer stop()
	printed := s.taskDir(t.ID).Attempt(t.Attempt).Follow(ctx, rundir.TopicOutput)
	for s.mayNeedRelay(t.ID) {
		select {
		case <-moved:
		case _, running := <-printed:
			if !running {
				return
			}
		}
		for s.relay(ctx, t) != nil && ctx.Err() == nil { // The supervisor reports a ledger that fails.
			pace.Sleep(ctx, time.Second)
		}
		pace.Sleep(ctx, relayPause)
	}
}

// relay stores what an attempt has printed since the last call. The shim bounds that, since
// it gets only so far ahead of a reader.
func (s *Store) relay(ctx context.Context, t task.Task) error {
	if !s.mayNeedRelay(t.ID) {
		return nil
	}
	key := relayKey(t.ID, t.Attempt)
	// This comes first. Rows go only after the reader's record has moved past them.
	relayed, err := fleet.LogEnd(ctx, s.Ledger.Reader, key)
	if err != nil {
		return err
	}
	if err := s.fetchReader(ctx, t.ID); err != nil {
		return err
	}
	reader, present, _ := s.taskDir(t.ID).Reader()
	if !present || reader.Local {
		return nil
	}
	var batch []caplog.Piece
	var stored bool
	store := func() error {
		if len(batch) == 0 {
			return nil
		}
		err := s.storeBatch(ctx, key, batch)
		batch, stored = nil, true
		return err
	}
	output := caplog.Follower{
		Path:   s.taskDir(t.ID).Attempt(t.Attempt).Output(),
		Offset: max(relayed, reader.ReadIn(t.Attempt)),
	}
	var storeErr error
	// A log that cannot be read must not keep the outcome from being recorded. The reader learns of the gap.
	_ = output.Drain(func(p caplog.Piece) error {
		p.Data = bytes.Clone(p.Data)
		batch = append(batch, p)
		if p.End-batch[0].Start() >= relayBatch {
			storeErr = store()
		}
		return storeErr
	})
	if storeErr != nil {
		return storeErr
	}
	if err := store(); err != nil || !stored {
		return err
	}
	return s.Ledger.Announce(ctx, ledger.TopicLog(t.ID))
}

func (s *Store) storeBatch(ctx context.Context, key fleet.LogKey, batch []caplog.Piece) error {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(batch); err != nil {
		return err
	}
	end := batch[len(batch)-1].End
	sealed, err := s.Vault.Seal(ctx, relayLabel(key, end), encoded.Bytes())
	if err != nil {
		return err
	}
	return fleet.CopyLog(ctx, s.Ledger, key, fleet.LogPiece{End: end, Data: sealed})
}

// readRelay gives each what has been relayed of an attempt after an offset. For an attempt
// that is over, whatever was printed and not relayed comes last, as a gap.
func (s *Store) readRelay(
	ctx context.Context, id task.ID, from LogCursor, over bool, each func(caplog.Piece) error,
) error {
	key, offset := relayKey(id, from.Attempt), from.Offset
	skipTo := func(next int64) error {
		if next <= offset {
			return nil
		}
		return each(caplog.Piece{Dropped: next - offset, End: next})
	}
	for {
		rows, err := fleet.LogPieces(ctx, s.Ledger.Reader, key, offset, batchesAtOnce)
		if err != nil {
			return err
		}
		if len(rows) == 0 {
			break
		}
		for _, row := range rows {
			batch, err := s.openBatch(ctx, key, row)
			if err != nil {
				return err
			}
			for _, p := range batch {
				if p.End <= offset {
					continue
				}
				if err := skipTo(p.Start()); err != nil {
					return err
				}
				if err := each(p.From(offset)); err != nil {
					return err
				}
				offset = p.End
			}
		}
	}
	if !over {
		return nil
	}
	printed, err := fleet.LogEnd(ctx, s.Ledger.Reader, fleet.LogKey{
		TaskID:  id,
		Attempt: from.Attempt,
		Stream:  streamOutput,
	})
	if err != nil {
		return err
	}
	return skipTo(printed)
}

func (s *Store) openBatch(
	ctx context.Context, key fleet.LogKey, row fleet.LogPiece,
) (batch []caplog.Piece, err error) {
	encoded, err := s.Vault.Unseal(ctx, relayLabel(key, row.End), row.Data)
	if err != nil {
		return nil, err
	}
	return batch, gob.NewDecoder(bytes.NewReader(encoded)).Decode(&batch)
}
