package hub

import (
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/external/channel/discord"
	"github.com/errand-run/errand/internal/external/channel/slack"
	"github.com/errand-run/errand/internal/external/channel/telegram"
)

// The chat services. The config, the outbox, the metrics and the help learn of them
// from package chat, and so need not import their libraries.
func init() {
	chat.Register(telegram.Kind)
	chat.Register(slack.Kind)
	chat.Register(discord.Kind)
}
