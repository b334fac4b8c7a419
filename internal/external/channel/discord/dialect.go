package discord

import (
	"regexp"
	"strings"
	"sync"

	"github.com/errand-run/errand/internal/external/channel/markup"
)

// dialect is Discord's Markdown.
type dialect struct{ markup.Marked }

func (dialect) Limit() int { return 2000 }

func (dialect) Leaf(r markup.Run, _ string) string {
	switch {
	case r.Style&markup.Pre != 0:
		return markup.Fenced(r.Language, r.Text)
	case r.Style&markup.Code != 0 && !strings.Contains(r.Text, "`"):
		return markup.Surround(r.Text, "`")
	case strings.HasPrefix(r.URL, "http") && !strings.ContainsAny(r.Text, "\\*_~`|[]<>@/"):
		// Discord shows other labels with their escapes, or not as links.
		return "[" + r.Text + "](" + r.URL + ")"
	}
	return marks().ReplaceAllStringFunc(r.Plain(), func(m string) string {
		if !strings.HasPrefix(m, "http") {
			i := len(strings.TrimSuffix(m, " ")) - 1
			return m[:i] + `\` + m[i:]
		}
		// A backslash would become part of an address, and so would a closing mark.
		if r.Style != 0 || strings.ContainsAny(m, "\\*_~`|[") {
			return "<" + m + ">"
		}
		return m
	})
}

func (dialect) Wrap(s markup.Style, inner string, joined bool) string {
	switch {
	case s == markup.Quote:
		return markup.Quoted(inner)
	case s == markup.Italic && joined: // The marks would show.
		return inner
	}
	return markup.Surround(inner,
		map[markup.Style]string{markup.Bold: "**", markup.Italic: "_", markup.Strike: "~~"}[s])
}

var marks = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile("https?://[^\\s<>]*[^\\s<>.,:;\"')\\]]|(?m:^ *(?:[-+#>]|\\d+\\. ))|[\\\\*_~`|\\[<]")
})
