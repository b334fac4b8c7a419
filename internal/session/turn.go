package session

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/google/uuid"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// maxResumes is how often a turn is taken up again after crashes, with nothing
// stored in between, before it is suspected of causing them.
const maxResumes = 3

// ErrTurnOver is the answer to a change of a turn that something else has ended.
var ErrTurnOver = errors.New("the turn is over")

// Turn is a built-in agent's turn: from the items that it took to its answer. All else
// that it needs after a restart is in the transcript.
type Turn struct {
	ID string `json:"id"`
	// BeganAt is zero for a turn that an earlier version began.
	BeganAt task.Time `json:"beganAt,omitempty"`
	// First numbers its first message.
	First int64 `json:"first"`
	// Route is where its answer goes, if not to a task's record.
	Route *task.Route `json:"route,omitempty"`
	// Depth counts the wakes that have led to it since a person spoke.
	Depth int `json:"depth,omitempty"`
	// Asked is set if a person waits for the answer.
	Asked bool `json:"asked,omitempty"`
	// About are the tasks whose outcomes it has been given.
	About []task.ID `json:"about,omitempty"`
	// RunBy names the process that runs it. It is empty after a clean stop.
	RunBy   string `json:"runBy,omitempty"`
	Resumes int    `json:"resumes,omitempty"`
	// LastUpdate is the ID of the last TurnUpdate that was stored.
	LastUpdate string `json:"lastMove,omitempty"`
	// BegunCall is the last call that was begun of a tool which is not safe to repeat.
	BegunCall task.ID `json:"begunCall,omitempty"`
	// Outage is set while it waits for a model.
	Outage Outage `json:"outage,omitzero"`
}

// beginTurn opens a turn with the items that are for it. id is its task, or empty.
func beginTurn(ctx context.Context, tx *ledger.Tx, s *Session, id task.ID) error {
	inbox, err := Inbox(ctx, tx.Reader, s.Key)
	if err != nil {
		return err
	}
	turn := &Turn{ID: uuid.NewString(), BeganAt: tx.Now, First: s.LastSeq + 1, RunBy: tx.Process()}
	if id == "" {
		first := slices.IndexFunc(inbox, func(i Item) bool { return i.Wakes(*s) })
		if first < 0 {
			return nil
		}
		turn.Route = inbox[first].Route
	}
	inbox = slices.DeleteFunc(inbox, func(i Item) bool {
		if i.Wakes(*s) {
			// Such an item is left for a later turn if its answer must go elsewhere than this turn's.
			return id != "" || !reflect.DeepEqual(i.Route, turn.Route)
		}
		return i.ForTask != "" && i.ForTask != id
	})
	for _, i := range inbox {
		if i.Urgency > Quiet {
			turn.Depth = max(turn.Depth, i.Depth)
		}
		turn.Asked = turn.Asked || i.Role == task.RoleUser && i.Depth == 0
	}
	if turn.Asked {
		turn.Depth, s.LimitAnnounced = 0, false
	}
	s.Turn, s.Busy, s.TaskID, s.TombstonedAt = turn, true, id, 0
	if _, err := moveToTranscript(ctx, tx, s, inbox); err != nil {
		return err
	}
	return save(ctx, tx, s)
}

// BeginChatTurn opens a chat turn, if the session is idle and has reason to.
func BeginChatTurn(ctx context.Context, l *ledger.Ledger, key string) error {
	return l.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		s, err := Get(ctx, tx.Reader, key)
		if err == nil && s.Busy && s.TaskID == "" && s.Turn == nil {
			err = release(ctx, tx, &s, false) // The record of its turn is damaged.
		}
		if err != nil || s.Busy {
			return err
		}
		return beginTurn(ctx, tx, &s, "")
	})
}

// InChatTurn returns the sessions that have a chat turn open.
func InChatTurn(ctx context.Context, r ledger.Reader) ([]string, error) {
	return sqldb.All(ctx, r, sqldb.OneText[string], `SELECT session_key FROM sessions
		WHERE busy = 1 AND task_id IS NULL`)
}

// changeInTurn changes a session, unless the turn that the caller saw is over, or another
// process has taken it up.
func changeInTurn(
	ctx context.Context, l *ledger.Ledger, seen Session, change func(context.Context, *ledger.Tx, *Session) error,
) (Session, error) {
	return ledger.WriteResult(ctx, l, func(ctx context.Context, tx *ledger.Tx) (Session, error) {
		s, _, err := Find(ctx, tx.Reader, seen.Key)
		if err != nil {
			return s, err
		}
		if s.Turn == nil || s.Turn.ID != seen.Turn.ID || s.Turn.RunBy != seen.Turn.RunBy {
			return s, ErrTurnOver
		}
		err = change(ctx, tx, &s)
		return s, err
	})
}

// ResumeTurn makes this process the one that runs a turn. If another died while it ran
// the turn, and mayHaveCrashed is set, that counts against the turn; past maxResumes the
// session that comes back has a tombstone, and the turn must not be run.
func ResumeTurn(ctx context.Context, l *ledger.Ledger, seen Session, mayHaveCrashed bool) (Session, error) {
	if seen.Turn.RunBy == l.Process() {
		return seen, nil
	}
	return changeInTurn(ctx, l, seen, func(ctx context.Context, tx *ledger.Tx, s *Session) error {
		if s.TaskID != "" && tx.Node() != "" {
			if t, err := tx.Task(ctx, s.TaskID); err != nil || t.Node != tx.Node() {
				return cmp.Or(err, ErrTurnOver)
			}
		}
		if mayHaveCrashed && s.Turn.RunBy != "" {
			s.Turn.Resumes++
		}
		s.Turn.RunBy = tx.Process()
		if s.Turn.Resumes > maxResumes {
			s.TombstonedAt = tx.Now
		}
		return save(ctx, tx, s)
	})
}

// DetachTurn takes a task's open turn from the process that runs it, which can then store nothing
// more. Another node can resume the turn.
func DetachTurn(ctx context.Context, tx *ledger.Tx, t task.Task) error {
	s, _, err := Find(ctx, tx.Reader, t.ChildSessionKey)
	if err != nil || s.TaskID != t.ID || s.Turn == nil {
		return err
	}
	s.Turn.RunBy = "nobody" // No process has this name. An empty one would mean a clean stop.
	return save(ctx, tx, &s)
}

// SuspendTurn notes that a turn was stopped on purpose, so that its resume does not count.
func SuspendTurn(ctx context.Context, l *ledger.Ledger, seen Session) error {
	_, err := changeInTurn(ctx, l, seen, func(ctx context.Context, tx *ledger.Tx, s *Session) error {
		s.Turn.RunBy = ""
		return save(ctx, tx, s)
	})
	return err
}
