package ledger

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/google/uuid"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// maxResumes is how often a turn is taken up again after crashes, with nothing
// stored in between, before it is suspected of causing them.
const maxResumes = 3

// ErrTurnOver is the answer to a change of a turn that something else has ended.
var ErrTurnOver = errors.New("the turn is over")

// Turn is a built-in agent's turn: from what it heard to what it answers. All else
// that it needs after a restart is in the transcript.
type Turn struct {
	ID string `json:"id"`
	// First numbers its first message.
	First int64 `json:"first"`
	// Route is where its answer goes, if not to a task's record.
	Route *task.Route `json:"route,omitempty"`
	// Depth counts the wakes that have led to it since a person spoke.
	Depth int `json:"depth,omitempty"`
	// Asked is set if a person waits for the answer.
	Asked bool `json:"asked,omitempty"`
	// About are the tasks whose outcomes it has heard.
	About []task.ID `json:"about,omitempty"`
	// RunBy names the process that runs it. It is empty after a clean stop.
	RunBy   string `json:"runBy,omitempty"`
	Resumes int    `json:"resumes,omitempty"`
	// LastUpdate is the ID of the last move that was stored.
	LastUpdate string `json:"lastMove,omitempty"`
	// Outage is set while it waits for a model.
	Outage Outage `json:"outage,omitzero"`
}

// begin opens a turn with the items that are for it. id is its task, or empty.
func (tx *Tx) begin(ctx context.Context, s *Session, id task.ID) error {
	inbox, err := tx.Inbox(ctx, s.Key)
	if err != nil {
		return err
	}
	turn := &Turn{ID: uuid.NewString(), First: s.LastSeq + 1, RunBy: tx.Process()}
	if id == "" {
		first := slices.IndexFunc(inbox, func(i Item) bool { return i.Wakes(*s) })
		if first < 0 {
			return nil
		}
		turn.Route = inbox[first].Route
	}
	inbox = slices.DeleteFunc(inbox, func(i Item) bool {
		if i.Wakes(*s) {
			// One turn answers in one place, and a task answers whoever asked for it.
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
		turn.Depth, s.Tripped = 0, false
	}
	s.Turn, s.Busy, s.TaskID, s.TombstonedAt = turn, true, id, 0
	if _, err := tx.take(ctx, s, inbox); err != nil {
		return err
	}
	return tx.saveSession(ctx, s)
}

// BeginTurn opens a turn that has no task, if the session is idle and has reason to.
func (l *Ledger) BeginTurn(ctx context.Context, key string) error {
	return l.Write(ctx, func(ctx context.Context, tx *Tx) error {
		s, err := tx.Session(ctx, key)
		if err == nil && s.Busy && s.TaskID == "" && s.Turn == nil {
			err = tx.vacate(ctx, &s, false) // The record of its turn is damaged.
		}
		if err != nil || s.Busy {
			return err
		}
		return tx.begin(ctx, &s, "")
	})
}

// Chatting returns the sessions with an open turn that has no task.
func (r Reader) Chatting(ctx context.Context) ([]string, error) {
	return sqldb.All(ctx, r, sqldb.OneText[string], `SELECT session_key FROM sessions
		WHERE busy = 1 AND task_id IS NULL`)
}

// inTurn changes a session, unless the turn that the caller saw is over, or another
// process has taken it up.
func (l *Ledger) inTurn(ctx context.Context, seen Session, change func(
	context.Context, *Tx, *Session,
) error) (Session, error) {
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) (Session, error) {
		s, _, err := tx.FindSession(ctx, seen.Key)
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

// Resume makes this process the one that runs a turn. If another died while it ran
// the turn, and suspect is set, that counts against the turn; past maxResumes the
// session that comes back has a tombstone, and the turn must not be run.
func (l *Ledger) Resume(ctx context.Context, seen Session, suspect bool) (Session, error) {
	if seen.Turn.RunBy == l.Process() {
		return seen, nil
	}
	return l.inTurn(ctx, seen, func(ctx context.Context, tx *Tx, s *Session) error {
		if s.TaskID != "" && tx.Node() != "" {
			if t, err := tx.Task(ctx, s.TaskID); err != nil || t.Node != tx.Node() {
				return cmp.Or(err, ErrTurnOver)
			}
		}
		if suspect && s.Turn.RunBy != "" {
			s.Turn.Resumes++
		}
		s.Turn.RunBy = tx.Process()
		if s.Turn.Resumes > maxResumes {
			s.TombstonedAt = tx.Now
		}
		return tx.saveSession(ctx, s)
	})
}

// Suspend notes that a turn was stopped on purpose, so that its resume does not count.
func (l *Ledger) Suspend(ctx context.Context, seen Session) error {
	_, err := l.inTurn(ctx, seen, func(ctx context.Context, tx *Tx, s *Session) error {
		s.Turn.RunBy = ""
		return tx.saveSession(ctx, s)
	})
	return err
}

// TurnUpdate is one step of a turn with all of its effects, which are stored together:
// after a crash, either all of it has happened or none.
type TurnUpdate struct {
	// ID, if set, makes it safe to store the move again after a commit that got no answer.
	// If it was stored, the answer is ErrTurnOver, and the turn must be read afresh.
	ID       string
	Messages []task.Message
	// Usage is counted for the task, those above it, and the agent's Day.
	Usage task.Usage
	Day   string
	// Model is set if the move is a model's reply, and names that model.
	Model string
	// Progress is shown on the task. Tool is set if the move used one.
	Progress, Tool string
	// Reported are tasks whose outcomes are in Messages, and need not be told again.
	Reported []task.ID
	// Say is posted to its route.
	Say *Content
	// Steer is for another task's session.
	Steer *Item
	// Listen takes in what was sent to steer this turn.
	Listen bool
}

// UpdateTurn stores a step, and returns the messages that the transcript has gained.
func (l *Ledger) UpdateTurn(ctx context.Context, seen Session, m TurnUpdate) (added []task.Message, err error) {
	_, err = l.inTurn(ctx, seen, func(ctx context.Context, tx *Tx, s *Session) (err error) {
		if added, err = tx.applyUpdate(ctx, s, m); err != nil {
			return err
		}
		if s.TaskID != "" {
			t, err := tx.Load(ctx, s.TaskID)
			if err != nil {
				return err
			}
			if err := tx.chargeUpdate(ctx, t, m); err != nil {
				return err
			}
			if err := tx.recordUpdate(ctx, t, m); err != nil {
				return err
			}
		}
		return tx.saveSession(ctx, s)
	})
	if err != nil {
		return nil, err
	}
	return added, nil
}

// applyUpdate is the part of a step that concerns no task. The caller saves the session.
func (tx *Tx) applyUpdate(ctx context.Context, s *Session, m TurnUpdate) (added []task.Message, err error) {
	if m.ID != "" && m.ID == s.Turn.LastUpdate {
		return nil, ErrTurnOver
	}
	s.Turn.LastUpdate = m.ID
	if m.Model != "" {
		s.Turn.Outage = Outage{}
	}
	for _, message := range m.Messages {
		if message, err = tx.appendMessage(ctx, s, message); err != nil {
			return nil, err
		}
		added, s.Turn.Resumes = append(added, message), 0
	}
	for _, id := range m.Reported {
		// Another task of the session may be waiting for the same outcome.
		err := tx.Send(ctx,
			`DELETE FROM session_inbox WHERE session_key = $1 AND about_task_id = $2
				AND COALESCE(for_task_id, $3) = $3`, s.Key, id, s.TaskID)
		if err != nil {
			return nil, err
		}
		s.Turn.About = append(s.Turn.About, id)
	}
	if m.Say != nil {
		about := s.Turn.About
		if m.Say.Plain {
			about = nil // Only the agent's own words stand in for a notice.
		}
		if err := tx.EnqueueMessage(ctx, *m.Say, about); err != nil {
			return nil, err
		}
	}
	if m.Steer != nil {
		if err := tx.steer(ctx, *m.Steer); err != nil {
			return nil, err
		}
	}
	if m.Listen && s.TaskID != "" {
		inbox, err := tx.Inbox(ctx, s.Key)
		if err != nil {
			return nil, err
		}
		heard, err := tx.take(ctx, s,
			slices.DeleteFunc(inbox, func(i Item) bool { return i.Urgency != Steering || i.ForTask != s.TaskID }))
		added = append(added, heard...)
		if err != nil {
			return nil, err
		}
	}
	return added, tx.countDay(ctx, s.AgentID, m.Day, m.Usage.Tokens())
}

// chargeUpdate gives a task, which the caller saves, the usage and the model of a move.
func (tx *Tx) chargeUpdate(ctx context.Context, t *TxTask, m TurnUpdate) error {
	t.Model = cmp.Or(m.Model, t.Model)
	return tx.AddUsage(ctx, t, m.Usage)
}

func (tx *Tx) steer(ctx context.Context, item Item) error {
	t, err := tx.Task(ctx, item.ForTask)
	if errors.Is(err, ErrNotFound) {
		return Conflict("task %s has ended", item.ForTask.Short())
	}
	if err != nil {
		return err
	}
	if !t.Status.Active() {
		return &EndedError{t}
	}
	return tx.postIfRoom(ctx, t.ChildSessionKey, item)
}

func (tx *Tx) recordUpdate(ctx context.Context, t *TxTask, m TurnUpdate) error {
	t.MarkActive(tx.Now)
	if m.Tool != "" {
		uses := 1
		if t.ToolUseCount != nil {
			uses += *t.ToolUseCount
		}
		t.ToolUseCount, t.LastToolName = &uses, m.Tool
	}
	if m.Progress == "" || m.Progress == t.Progress {
		return tx.Save(ctx, t)
	}
	t.Progress = m.Progress
	return tx.Record(ctx, t, task.EventProgress, t.Progress)
}
