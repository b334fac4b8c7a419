package telegram

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/errand-run/errand/internal/external/channel/chat"
)

func TestParseAddress(t *testing.T) {
	for in, want := range map[[2]string]string{
		{" +0123 "}:           "123/",
		{"-100123", "07"}:     "-100123/7",
		{"-100123:topic:7"}:   "-100123/7",
		{"-1:topic:7", "7"}:   "-1/7",
		{"-100123:topic:1"}:   "-100123/",
		{"@Our_News:topic:7"}: "@our_news/7",
		{""}:                  "not a Telegram chat",
		{"0"}:                 "not a Telegram chat",
		{"news"}:              "not a Telegram chat",
		{"@"}:                 "not a Telegram chat",
		{"@our news"}:         "not a Telegram chat",
		{":topic:7"}:          "not a Telegram chat",
		{"-1:7"}:              "not a Telegram chat",
		{"-1:topic:"}:         "not a Telegram topic",
		{"-1", "0"}:           "not a Telegram topic",
		{"-1", "general"}:     "not a Telegram topic",
		{"-1:topic:7", "8"}:   "both topic 7 and topic 8",
	} {
		a, err := ParseAddress(chat.Address{To: in[0], Thread: in[1]})
		if err == nil && a.To+"/"+a.Thread != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, %v; want %s", in, a, err, want)
		}
	}
}

func TestAParsedAddressParsesToItself(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, err := ParseAddress(chat.Address{
			To:     rapid.StringMatching(` ?([-+]?\d{0,20}|@\w{0,8})(:topic:\d{0,3})?`).Draw(t, "to"),
			Thread: rapid.StringMatching(`\d{0,2}`).Draw(t, "thread"),
		})
		if again, againErr := ParseAddress(a); again != a || (err == nil) != (againErr == nil) {
			t.Fatalf("%v, %v became %v, %v", a, err, again, againErr)
		}
	})
}
