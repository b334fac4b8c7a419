package hub

import (
	"context"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/external/channel/chat"
)

// Memory is an Ear that knows what it has heard on an account.
type Memory interface {
	Past(ctx context.Context, a config.Account) (chat.Past, error)
}

var _ chat.Memory = (*door)(nil)

// maxPeople bounds the private chats that are looked up with nothing known of them.
const maxPeople = 20

// Past adds the private chats of the allowed senders, who may be writing for the first time.
func (d *door) Past(ctx context.Context) (chat.Past, error) {
	memory, ok := d.ear.(Memory)
	if !ok {
		return chat.Past{}, nil
	}
	past, err := memory.Past(ctx, d.account)
	if past.LastID == "" && len(past.Conversations) == 0 {
		return past, err // The account is new here, and another program may have answered for it.
	}
	a, _ := d.Config().Account(d.account.Channel, d.account.ID) // One that is gone allows nobody.
	for _, id := range a.AllowFrom[:min(len(a.AllowFrom), maxPeople)] {
		past.Conversations = append(past.Conversations, chat.Conversation{
			Address: chat.Address{To: Person(a, id.Text).To},
		})
	}
	return past, err
}
