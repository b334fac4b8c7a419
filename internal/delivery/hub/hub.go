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

// Hub keeps a connection to each chat account. It is ready once its exported fields are set.
type Hub struct {
	Config func() *config.Config
	Log    *slog.Logger
	// Refresh, if set, picks up edits to the settings, so that they apply to the next message.
	Refresh func()

	posts openPosts

	mu          sync.Mutex
	connections map[string]*connection // by section
}

// connection is an account's connection, for as long as its settings stay the same.
type connection struct {
	chat.Service
	credentials chat.Account
	// listenError says why it is not listening, or is empty. The hub's mu guards it.
	listenError string
}

// connect returns an account's connection. It makes a new one if the account's settings have changed.
func (h *Hub) connect(a config.Account) (*connection, error) {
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
	conn := h.connections[a.Section()]
	if conn != nil && conn.credentials == credentials {
		return conn, nil
	}
	if h.connections == nil {
		h.connections = map[string]*connection{}
	}
	conn = &connection{Service: a.Kind().Connect(credentials), credentials: credentials}
	h.connections[a.Section()] = conn
	return conn, nil
}

// Resolve checks a destination that a person gave, and returns it in its canonical form.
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
		_, err = h.connect(a)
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
func (h *Hub) Check(ctx context.Context, a config.Account) (bot, listenError string, err error) {
	conn, err := h.connect(a)
	if err != nil {
		return "", "", err
	}
	bot, err = conn.Check(ctx)
	// The listener may have yet to find this out, or be on another node.
	why := a.Kind().WithoutAppToken
	if why != "" && conn.credentials.AppToken == "" {
		return bot, why, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return bot, conn.listenError, err
}
