package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/external/channel/chat"
)

// Channel is a [channels.NAME] section: a chat service, with its default account.
type Channel struct {
	Account
	Accounts map[string]Account `toml:"accounts"`
}

// Account is a [channels.NAME.accounts.ACCOUNT] section: another bot, for --account. It has
// the same keys, and needs TokenEnv. Its BaseURL, AllowFrom and agent default to the channel's.
type Account struct {
	// ID is empty for the channel's default account.
	Channel, ID string `toml:"-"`

	// TokenEnv names the variable with the bot's token, if that is not NAME_BOT_TOKEN.
	TokenEnv string `toml:"token_env"`
	// AppTokenEnv names the one with a second token, for a service that has one, if that is
	// not NAME_APP_TOKEN.
	AppTokenEnv string `toml:"app_token_env"`
	// BaseURL is an address to use in place of the service's own.
	BaseURL string `toml:"base_url"`
	// AllowFrom lists the ids of the people who are heard. Nobody else is.
	AllowFrom []ChatID `toml:"allow_from"`
	// Agent is the built-in agent that answers, if that is not "main".
	Agent string `toml:"agent"`
}

// ChatID is the id of a person or a chat, written with or without quotes.
type ChatID struct{ Text string }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ChatID) UnmarshalText(text []byte) error {
	id.Text = strings.TrimSpace(string(text))
	return nil
}

// ChannelNames lists the chat services.
func ChannelNames() []string { return chat.Names() }

// Kind returns the account's service.
func (a Account) Kind() chat.Kind { return chat.Named(a.Channel) }

// Section returns the name of the account's section.
func (a Account) Section() string {
	if a.ID == "" {
		return "channels." + a.Channel
	}
	return "channels." + a.Channel + ".accounts." + a.ID
}

// Allows reports whether a sender is heard.
func (a Account) Allows(senderID string) bool {
	return slices.ContainsFunc(a.AllowFrom, func(id ChatID) bool {
		return senderID != "" && strings.EqualFold(id.Text, senderID)
	})
}

// Accounts returns every chat account.
func (c *Config) Accounts() []Account { return c.accounts }

// Account returns a channel's account. With no id, that is its default account, or
// its only one.
func (c *Config) Account(channel, id string) (Account, error) {
	channel, id = fold(channel), fold(id)
	var names []string
	var last Account
	for _, a := range c.accounts {
		if a.Channel != channel {
			continue
		}
		name := cmp.Or(a.ID, "default")
		if name == cmp.Or(id, "default") {
			return a, nil
		}
		names, last = append(names, name), a
	}
	switch {
	case !slices.Contains(ChannelNames(), channel):
		return last, fmt.Errorf("there is no channel %.80q; use %s", channel, strings.Join(ChannelNames(), ", "))
	case names == nil:
		return last, fmt.Errorf(
			"the channel %s is not set up; add a section [channels.%[1]s] to errand.toml, and put %s in errand.env",
			channel, defaultTokenEnv(channel))
	case id == "" && len(names) == 1:
		return last, nil
	}
	return last, fmt.Errorf("the channel %s has no account %.80q; name one of: %s", channel, cmp.Or(id, "default"),
		strings.Join(names, ", "))
}

func defaultTokenEnv(channel string) string { return strings.ToUpper(channel) + "_BOT_TOKEN" }

// completeChannels checks the sections on channels, and lists their accounts.
func (c *Config) completeChannels() (err error) {
	if c.Channels, err = folded("channels", c.Channels); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(c.Channels)) {
		if !slices.Contains(ChannelNames(), name) {
			return fmt.Errorf("[channels.%s] is not a channel; use %s", name, strings.Join(ChannelNames(), ", "))
		}
		ch := c.Channels[name]
		others, err := folded("channels."+name+".accounts", ch.Accounts)
		if err != nil {
			return err
		}
		ch.Channel = name
		if ch.TokenEnv != "" || len(others) == 0 || c.Getenv(defaultTokenEnv(name)) != "" {
			a := ch.Account
			a.TokenEnv, a.AppTokenEnv = cmp.Or(a.TokenEnv, defaultTokenEnv(name)),
				cmp.Or(a.AppTokenEnv, a.Kind().AppTokenEnv)
			c.accounts = append(c.accounts, a)
		}
		for _, id := range slices.Sorted(maps.Keys(others)) {
			a := others[id]
			a.Channel, a.ID, a.BaseURL, a.Agent = name, id, cmp.Or(a.BaseURL, ch.BaseURL), cmp.Or(a.Agent, ch.Agent)
			if a.AllowFrom == nil {
				a.AllowFrom = ch.AllowFrom
			}
			if a.TokenEnv == "" {
				return fmt.Errorf("[%s] needs token_env, the name of the variable with its bot's token", a.Section())
			}
			c.accounts = append(c.accounts, a)
		}
	}
	for _, a := range c.accounts {
		if _, err := c.Agent(a.Agent); err != nil {
			return fmt.Errorf("%s.agent: %w", a.Section(), err)
		}
	}
	return c.checkNotify()
}

func (c *Config) checkNotify() error {
	n := c.Notify
	switch {
	case n.Channel == "" && n.To.Text == "":
		return nil
	case n.Channel == "" || n.To.Text == "":
		return errors.New(`[notify] needs both channel and to, such as channel = "telegram" and to = "12345"`)
	case len(n.Command) > 0:
		return errors.New("[notify] has both a command and a channel; keep one of them")
	}
	if _, err := c.Account(c.Notify.Channel, c.Notify.Account); err != nil {
		return fmt.Errorf("notify.channel: %w", err)
	}
	return nil
}
