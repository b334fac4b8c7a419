package telegram

import "github.com/errand-run/errand/internal/external/channel/chat"

// Kind is Telegram as a channel.
var Kind = chat.Kind{Name: "telegram", Connect: New, Parse: ParseAddress, Room: "group", Thread: "topic"}
