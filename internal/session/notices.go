package session

import (
	"context"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// AddNotice adds a line for people to a conversation's transcript. No model sees it.
func AddNotice(ctx context.Context, l *ledger.Ledger, ref ledger.SessionRef, kind task.NoticeKind, text string) error {
	return l.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		s, err := open(ctx, tx, ref)
		if err != nil {
			return err
		}
		return appendNotice(ctx, tx, &s, task.Message{Notice: kind, Text: text})
	})
}

// appendNotice adds a notice to a transcript, and saves the session.
func appendNotice(ctx context.Context, tx *ledger.Tx, s *Session, m task.Message) error {
	m.Role = task.RoleNotice
	if _, err := appendMessage(ctx, tx, s, m); err != nil {
		return err
	}
	return save(ctx, tx, s)
}

// showForwarded keeps a person's message in their conversation, if that is bound to the coding agent whose
// task it has become.
func showForwarded(ctx context.Context, tx *ledger.Tx, t task.Task, prompt string) error {
	if t.RequesterSessionKey == "" || t.ChildSessionKey == "" {
		return nil
	}
	s, _, err := Find(ctx, tx.Reader, t.RequesterSessionKey)
	if err != nil || s.BoundTo != t.ChildSessionKey {
		return err
	}
	return appendNotice(ctx, tx, &s, task.Message{Notice: task.NoticeForwarded, Text: prompt, About: t.ID})
}
