package agent_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/errand-run/errand/internal/agent"
)

func TestControlWordsNeverReachPeople(t *testing.T) {
	long := strings.Repeat("word ", 70) + "end"
	for message, want := range map[string]agent.Reply{
		"":                               {},
		"NO_REPLY":                       {Silent: true},
		" **NO_REPLY**.\r\n":             {Silent: true},
		"Done.\nNO_REPLY":                {Text: "Done."},
		"Reply NO_REPLY to stay quiet":   {Text: "Reply NO_REPLY to stay quiet"},
		"HEARTBEAT_OK":                   {Silent: true},
		"All is well. HEARTBEAT_OK":      {Silent: true},
		"HEARTBEAT_OK " + long:           {Text: long},
		"It said HEARTBEAT_OK and broke": {Text: "It said HEARTBEAT_OK and broke"},
		"Here.\r\n MEDIA: `a b.png`\r\n": {Text: "Here.", Files: []string{"a b.png"}},
		"\x1b[31mred\x1b[0m":             {Text: "red"},
	} {
		diff := cmp.Diff(want, agent.ReadReply(message))
		if diff != "" {
			t.Errorf("%q (-want +got):\n%s", message, diff)
		}
	}
}
