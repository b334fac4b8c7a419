package service

import (
	"cmp"
	"context"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/ledger"
)

// maxConversations is how many of a service's conversations are searched for missed messages.
const maxConversations = 100

// Past returns where an account has been written to, and how far that was heard.
func (s *Service) Past(ctx context.Context, a config.Account) (past chat.Past, err error) {
	sessions, sessionsErr := s.Ledger.ChatSessions(ctx, a.Channel, maxConversations)
	for _, session := range sessions {
		r := session.LastRoute
		if r != nil && r.Channel == a.Channel && r.AccountID == a.ID {
			past.Conversations = append(past.Conversations, chat.Conversation{
				Address: chat.Address{To: r.To, Thread: r.Thread()},
				Group:   r.Group,
			})
		}
	}
	id, at, err := s.Ledger.LastHeard(ctx, a.Section()+" ")
	past.LastID, past.LastAt = id, at.Time()
	_, restoredAt, restoreErr := s.Ledger.LastHeard(ctx, ledger.RestoreMark)
	past.RestoredAt = restoredAt.Time()
	return past, cmp.Or(sessionsErr, err, restoreErr)
}
