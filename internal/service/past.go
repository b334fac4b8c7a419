package service

import (
	"cmp"
	"context"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/session"
)

// maxConversations is how many of a service's conversations are searched for missed messages.
const maxConversations = 100

// Past returns where an account has been written to, and how far that was heard.
func (s *Service) Past(ctx context.Context, a config.Account) (past chat.Past, err error) {
	sessions, sessionsErr := session.OnChannel(ctx, s.Ledger.Reader, a.Channel, maxConversations)
	for _, session := range sessions {
		r := session.LastRoute
		if r != nil && r.Channel == a.Channel && r.AccountID == a.ID {
			past.Conversations = append(past.Conversations, chat.Conversation{
				Address: chat.Address{To: r.To, Thread: r.Thread()},
				Group:   r.Group,
			})
		}
	}
	id, at, err := session.LastReceived(ctx, s.Ledger.Reader, a.Section()+" ")
	past.LastID, past.LastAt = id, at.Time()
	restoredAt, restoreErr := session.RestoredAt(ctx, s.Ledger.Reader)
	past.RestoredAt = restoredAt.Time()
	return past, cmp.Or(sessionsErr, err, restoreErr)
}
