package slack

import "github.com/errand-run/errand/internal/external/channel/chat"

// Kind is Slack as a channel.
var Kind = chat.Kind{
	Name:            "slack",
	Connect:         New,
	Parse:           ParseAddress,
	AppTokenEnv:     "SLACK_APP_TOKEN",
	WithoutAppToken: withoutAppToken,
}

const withoutAppToken = "this Slack account can send but not listen: Socket Mode needs an app-level token " +
	"(xapp-...) in the variable that app_token_env names"
