package session

import (
	"context"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
)

// Bind sends a conversation's messages to an ACP session from now on or, if its
// key is empty, to the conversation's own agent again. That closes the ACP session.
func Bind(ctx context.Context, l *ledger.Ledger, conversation, acp ledger.SessionRef, project string) error {
	return l.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		s, err := open(ctx, tx, conversation)
		if err == nil && acp.Key != "" {
			_, err = open(ctx, tx, acp)
		} else if err == nil {
			err = tx.Send(ctx, `UPDATE sessions SET closed_at = $2 WHERE session_key = $1`, s.BoundTo, tx.Now)
		}
		if err != nil {
			return err
		}
		s.BoundTo, s.BoundProject = acp.Key, project
		return save(ctx, tx, &s)
	})
}

// KeptAgent is an ACP session, as the sweep sees it.
type KeptAgent struct {
	Key string
	// Orphaned is set if it is idle, no conversation is bound to it, and it is closed, or
	// whoever last asked it something was a task's session that is closed.
	Orphaned bool
	// Forgotten is set if it has no conversation and no task left.
	Forgotten bool
}

// KeptAgents returns the ACP sessions.
func KeptAgents(ctx context.Context, r ledger.Reader) ([]KeptAgent, error) {
	sessions, err := selectWhere(ctx, r, `WHERE s.kind = 'acp'`)
	kept := make([]KeptAgent, len(sessions))
	for i, s := range sessions {
		kept[i].Key = s.Key
		bound, err := r.Number(ctx, `SELECT COUNT(*) FROM sessions WHERE bound_to = $1`, s.Key)
		if err != nil {
			return nil, err
		}
		last, err := r.SelectTasks(ctx, `WHERE t.child_session_key = $1`+ledger.NewestFirstSQL+` LIMIT 1`, s.Key)
		switch {
		case err != nil:
			return nil, err
		case bound > 0 || s.Busy:
		case len(last) == 0:
			kept[i].Forgotten = true
		case s.ClosedAt != 0:
			kept[i].Orphaned = true
		case last[0].Status.Terminal() && last[0].RequesterSessionKey != "":
			parent, found, err := Find(ctx, r, last[0].RequesterSessionKey)
			if err != nil {
				return nil, err
			}
			kept[i].Orphaned = !found || parent.ClosedAt != 0
		}
	}
	return kept, err
}

// CodingAgentKeys returns the keys of all conversations with coding agents that can still go on.
func CodingAgentKeys(ctx context.Context, r ledger.Reader) ([]string, error) {
	return sqldb.All(ctx, r, sqldb.OneText[string], `SELECT session_key FROM sessions WHERE kind = 'acp'
		UNION SELECT child_session_key FROM task_runs WHERE child_session_key IS NOT NULL AND runner = 'process'`)
}
