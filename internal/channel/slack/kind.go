package slack

import "github.com/errand-run/errand/internal/channel/chat"

// Kind is Slack as a channel.
var Kind = chat.Kind{Name: "slack", Connect: New, Parse: ParseAddress, AppTokenEnv: "SLACK_APP_TOKEN"}
