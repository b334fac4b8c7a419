package telegram

import (
	"regexp"
	"strings"
	"sync"

	"github.com/errand-run/errand/internal/external/channel/markup"
)

// dialect is the Bot API's HTML.
type dialect struct{}

func (dialect) Limit() int { return 4096 }

// Size allows for Telegram ignoring all but the first 100 tags of a message.
func (d dialect) Size(text string) int {
	return max(markup.Units(text), strings.Count(text, "</")*d.Limit()/100)
}

func (dialect) Leaf(r markup.Run, _ string) string {
	text := markup.EscapeAngles(r.Text)
	switch {
	case r.Language != "":
		return `<pre><code class="language-` + r.Language + `">` + text + "</code></pre>"
	case r.Style&markup.Pre != 0:
		return "<pre>" + text + "</pre>"
	case r.Style&markup.Code != 0:
		return "<code>" + text + "</code>"
	case r.URL != "":
		return `<a href="` + markup.EscapeAngles(r.URL) + `">` + text + "</a>"
	}
	// Telegram finds a @name anywhere but in code and in addresses.
	return markup.EachWord(text, func(w string) string {
		address := len(w)
		i := strings.Index(w, "https://")
		if i >= 0 && strings.Count(w[i:], "/") > 2 {
			address = i
		}
		return username().ReplaceAllString(w[:address], "<code>$0</code>") + w[address:]
	})
}

func (dialect) Wrap(s markup.Style, inner string, _ bool) string {
	tag := map[markup.Style]string{
		markup.Quote:  "blockquote",
		markup.Bold:   "b",
		markup.Italic: "i",
		markup.Strike: "s",
	}[s]
	return "<" + tag + ">" + inner + "</" + tag + ">"
}

func (dialect) Finish(text string) string { return text }

func (dialect) Disarm(text string) string {
	return username().ReplaceAllStringFunc(text, func(name string) string { return "@" + markup.ZeroWidth + name[1:] })
}

var username = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\B@\w{3,}`)
})
