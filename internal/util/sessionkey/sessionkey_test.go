package sessionkey_test

import (
	"strings"
	"testing"

	_ "github.com/errand-run/errand/internal/delivery/hub" // It registers the chat services.
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

func TestAKeyIsReadAsPeopleTypeIt(t *testing.T) {
	for _, c := range []struct{ key, agent, want string }{
		{"", "", "agent:main:main"},
		{"", "Ops", "agent:ops:main"},
		{" Incident-42\n", "ops", "agent:ops:incident-42"},
		{"Agent:Ops:cron:j1", "", "agent:ops:cron:j1"},
		{"agent:ops:x", "main", "belongs to the agent ops"},
		{"agent:ops", "", "is not whole"},
		{"a\x1bb", "", "one line"},
		{strings.Repeat("k", 257), "", "at most 256"},
	} {
		got, _, err := sessionkey.Parse(c.key, c.agent)
		if got != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%q of %q: got %q, %v; want %q", c.key, c.agent, got, err, c.want)
		}
	}
}

func TestEachPeerGroupAndThreadHasItsOwnKey(t *testing.T) {
	for want, route := range map[string]task.Route{
		"agent:main:telegram:direct:12": {Origin: task.Origin{Channel: "telegram", To: "12"}},
		"agent:main:telegram:work:direct:12": {
			Origin: task.Origin{Channel: "telegram", AccountID: "work", To: "12"},
		},
		"agent:main:telegram:group:-5:topic:7": {
			Origin: task.Origin{Channel: "telegram", To: "-5"}.InThread("7"),
			Group:  true,
		},
		"agent:main:slack:channel:c1:thread:1.2": {
			Origin: task.Origin{Channel: "slack", To: "C1"}.InThread("1.2"),
			Group:  true,
		},
	} {
		kind := chat.Named(route.Channel)
		got := sessionkey.Chat("main", route, kind.Room, kind.Thread)
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
