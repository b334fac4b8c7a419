package chat_test

import (
	"testing"

	"github.com/errand-run/errand/internal/external/channel/chat"
)

func TestLayoutText(t *testing.T) {
	for name, c := range map[string]struct{ layout, want string }{
		"a Discord embed": {
			`[{"type":"rich","author":{"name":"CI"},"title":"Failed","description":"2 tests","color":1,
				"fields":[{"name":"Branch","value":"main"}],"footer":{"text":"today"},"url":"https://ci.test/1"}]`,
			"CI\nFailed\n2 tests\nBranch\nmain\ntoday (https://ci.test/1)",
		},
		"Discord's components": {
			`[{"type":17,"components":[{"type":10,"content":"Down"},{"type":999,"id":4},
				{"type":12,"items":[{"media":{"url":"https://a.test/b.png"}}]},
				{"type":1,"components":[{"type":2,"label":"Mute","custom_id":"hidden"}]}]}]`,
			"Down\nhttps://a.test/b.png\nMute",
		},
		"Slack's blocks": {
			`[{"type":"section","text":{"type":"mrkdwn","text":"Disk"},"fields":[{"type":"plain_text","text":"97%"}]},
				{"type":"rich_text","elements":[{"type":"rich_text_section","elements":[{"type":"text","text":"ask "},
					{"type":"user","user_id":"U1"},{"type":"link","text":" here","url":"https://a.test"}]}]},
				{"type":"actions","elements":[{"type":"button","text":{"text":"Ack"},"value":"hidden"}]}]`,
			"Disk\n97%\nask @U1 here (https://a.test)\nAck",
		},
		"a Slack card": {
			`{"pretext":"Alert","title":"db","text":"is slow","fields":[{"title":"p99","value":"4s"}],"footer":"mon"}`,
			"Alert\ndb\nis slow\np99\n4s\nmon",
		},
		"none": {"", ""},
	} {
		got := chat.LayoutText([]byte(c.layout))
		if got != c.want {
			t.Errorf("%s gave %q, want %q", name, got, c.want)
		}
	}
}
