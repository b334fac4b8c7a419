package faketelegram

import (
	"strings"
	"testing"

	"github.com/go-telegram/bot"
)

func TestHTMLIsReadStrictly(t *testing.T) {
	for raw, pings := range map[string]bool{
		"<b>@some</b>one &lt;":           true,
		`<a href="tg://user?id=1">x</a>`: true,
		"<code>@someone</code> a@b.test": false,
	} {
		if text, got, err := parseHTML(raw); err != nil || got != pings || strings.Contains(text, ">") {
			t.Errorf("%s gave %q, %t, %v", raw, text, got, err)
		}
	}
	for _, raw := range []string{"a & b", "a > b", "<b>", "</b>", "<br>", "\xff"} {
		if _, _, err := parseHTML(raw); err == nil {
			t.Errorf("%q was taken", raw)
		}
	}
}

func TestAFloodIsRefusedAfterTheBurst(t *testing.T) {
	f := New()
	defer f.Close()
	b, err := bot.New(token, bot.WithServerURL(f.Account().BaseURL), bot.WithSkipGetMe())
	if err != nil {
		t.Fatal(err)
	}
	_, dm := f.User()
	for i := 0; i < 1000 && err == nil; i++ {
		_, err = b.SendMessage(t.Context(), &bot.SendMessageParams{ChatID: dm.To, Text: "x"})
	}
	if !bot.IsTooManyRequestsError(err) || len(f.Messages()) < 20 {
		t.Errorf("got %v after %d messages", err, len(f.Messages()))
	}
}
