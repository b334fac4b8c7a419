// Package hub holds the chat accounts that the config names: it sends through them,
// and listens to them.
package hub

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/task"
)

// Hub is ready once its fields are set.
type Hub struct {
	Config func() *config.Config
	Log    *slog.Logger

	mu    sync.Mutex
	links map[string]*link // by section
}

// link is an account's connection, for as long as its settings stay the same.
type link struct {
	chat.Service
	credentials chat.Account
	// deaf says why it is not listening, or is empty. The hub's mu guards it.
	deaf string
}

func (h *Hub) link(a config.Account) (*link, error) {
	settings := h.Config()
	credentials := chat.Account{
		Token:    strings.TrimSpace(settings.Getenv(a.TokenEnv)),
		AppToken: strings.TrimSpace(settings.Getenv(a.AppTokenEnv)),
		BaseURL:  strings.TrimSpace(a.BaseURL), Log: h.Log,
	}
	if credentials.Token == "" {
		return nil, fmt.Errorf("[%s] has no token; set %s in errand.env in the state root", a.Section(), a.TokenEnv)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if l := h.links[a.Section()]; l != nil && l.credentials == credentials {
		return l, nil
	}
	if h.links == nil {
		h.links = map[string]*link{}
	}
	l := &link{Service: a.Kind().Connect(credentials), credentials: credentials}
	h.links[a.Section()] = l
	return l, nil
}

// Resolve checks a destination that a person gave, and returns it in its one form.
func (h *Hub) Resolve(o task.Origin) (task.Origin, error) {
	a, err := h.Config().Account(o.Channel, o.AccountID)
	if err != nil {
		return o, err
	}
	if strings.TrimSpace(o.To) == "" {
		return o, fmt.Errorf("the destination on %s lacks a recipient; give its id with --to", a.Channel)
	}
	address, err := a.Kind().Parse(chat.Address{To: o.To, Thread: o.Thread()})
	if err == nil {
		_, err = h.link(a)
	}
	return Origin(a, address), err
}

// Origin returns a conversation of an account as the ledger stores it.
func Origin(a config.Account, address chat.Address) task.Origin {
	return task.Origin{Channel: a.Channel, AccountID: a.ID, To: address.To}.InThread(address.Thread)
}

// Person returns the origin that reaches a person's private chat by their own id.
func Person(a config.Account, id string) task.Origin {
	return Origin(a, chat.Address{To: a.Kind().PersonPrefix + id})
}

// Check tests an account's tokens. It returns the bot's name, and why the account is
// not being listened to, if it is not.
func (h *Hub) Check(ctx context.Context, a config.Account) (bot, deaf string, err error) {
	l, err := h.link(a)
	if err != nil {
		return "", "", err
	}
	bot, err = l.Check(ctx)
	// The listener may have yet to find this out, or be on another node.
	why := a.Kind().WithoutAppToken
	if why != "" && l.credentials.AppToken == "" {
		return bot, why, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return bot, l.deaf, err
}
