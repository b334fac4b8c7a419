package discord

import "github.com/errand-run/errand/internal/external/channel/chat"

// Kind is Discord as a channel.
var Kind = chat.Kind{Name: "discord", Connect: New, Parse: ParseAddress, PersonPrefix: personPrefix}
