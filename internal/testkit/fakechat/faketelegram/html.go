package faketelegram

import (
	"errors"
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf16"
	"unicode/utf8"
)

var (
	htmlToken = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(
			`^(?:<(/?)([a-z-]+)((?: [a-z-]+(?:="[^"<>]*")?)*)>|(?:[^<>&]|&(?:lt|gt|amp|quot|#\d+|#x[0-9a-fA-F]+);)+)`)
	})
	// A name within an address is not a mention.
	mention = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`https?://\S+|\B@\w{3,}`) })
)

func units(s string) int { return len(utf16.Encode([]rune(s))) }

func mentions(text string) bool {
	return slices.ContainsFunc(mention().FindAllString(text, -1), func(m string) bool { return m[0] == '@' })
}

// parseHTML takes only what the Bot API's reference allows, and returns the text
// that a reader sees.
func parseHTML(raw string) (text string, pings bool, err error) {
	if !utf8.ValidString(raw) {
		return "", false, errors.New("text must be encoded in UTF-8")
	}
	var seen, live strings.Builder
	var open []string
	within := func(tags ...string) bool {
		return slices.ContainsFunc(open, func(tag string) bool { return slices.Contains(tags, tag) })
	}
	for at := 0; at < len(raw); {
		m := htmlToken().FindStringSubmatch(raw[at:])
		if m == nil {
			return "", false, fmt.Errorf("unescaped %q at byte offset %d", raw[at], at)
		}
		closing, tag := m[1] != "", m[2]
		switch {
		case tag == "":
			piece := html.UnescapeString(m[0])
			seen.WriteString(piece)
			if within("code", "pre", "a") {
				piece = " "
			}
			live.WriteString(piece)
		case closing:
			if len(open) == 0 || open[len(open)-1] != tag {
				return "", false, fmt.Errorf("unmatched end tag %q at byte offset %d", tag, at)
			}
			open = open[:len(open)-1]
		case !slices.Contains(strings.Fields("a b blockquote code del em i ins pre s strike strong tg-spoiler u"), tag):
			return "", false, fmt.Errorf("unsupported start tag %q at byte offset %d", tag, at)
		default:
			pings = pings || strings.Contains(m[3], `href="tg://user`)
			open = append(open, tag)
		}
		at += len(m[0])
	}
	if len(open) > 0 {
		return "", false, fmt.Errorf("can't find end tag corresponding to start tag %q", open[0])
	}
	return seen.String(), pings || mentions(live.String()), nil
}
