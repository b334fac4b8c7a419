package fakeslack

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/errand-run/errand/internal/testkit/fakechat"
)

var (
	mention     = regexp.MustCompile(`<(@[UW]|!(here|channel|everyone|subteam))`)
	bareMention = regexp.MustCompile(`(^|\s)@(here|channel|everyone)\b`)
	code        = regexp.MustCompile("(?s)```\n?(.*?)\n?```|`([^`\n]+)`")
	link        = regexp.MustCompile(`<(?:[^<>|]*\|)?([^<>]*)>`)
	emphasis    = regexp.MustCompile(`\B\*([^*\n]+)\*\B|\b_([^_\n]+)_\b|\B~([^~\n]+)~\B`)
)

type textObject struct {
	Type, Text string
	Verbatim   bool
}

type block struct {
	Type     string
	Text     textObject
	Elements []struct {
		Text     textObject
		ActionID string `json:"action_id"`
		Value    string
	}
}

func parseBlocks(raw string) (blocks []block, valid bool) {
	if json.Unmarshal([]byte(cmp.Or(raw, "[]")), &blocks) != nil || len(blocks) > 50 {
		return nil, false
	}
	within := func(s string, limit int) bool { return s != "" && utf8.RuneCountInString(s) <= limit }
	for _, b := range blocks {
		if b.Type == "section" && !within(b.Text.Text, 3000) || b.Type == "actions" && len(b.Elements) == 0 {
			return nil, false
		}
		seen := map[string]bool{}
		for _, e := range b.Elements {
			if !within(e.Text.Text, 75) || !within(e.Value, 2000) || seen[e.ActionID] {
				return nil, false
			}
			seen[e.ActionID] = true
		}
	}
	return blocks, true
}

// read returns the message in a request, or the code that Slack refuses it with.
func read(r *http.Request) (m fakechat.Message, refusal string) {
	blocks, valid := parseBlocks(r.FormValue("blocks"))
	m.Raw = r.FormValue("text")
	switch {
	case !valid:
		return m, "invalid_blocks"
	case m.Raw == "" && len(blocks) == 0:
		return m, "no_text"
	}
	findsNames := r.FormValue("parse") == "full" || r.FormValue("link_names") == "true" ||
		r.FormValue("link_names") == "1"
	m.Pings = mention.MatchString(m.Raw) || findsNames && bareMention.MatchString(m.Raw)
	if len(blocks) == 0 {
		text := []rune(m.Raw)
		m.Text = shown(string(text[:min(len(text), 40000)]), r.FormValue("mrkdwn") != "false")
	}
	for _, b := range blocks {
		marked := b.Text.Type == "mrkdwn"
		m.Text += shown(b.Text.Text, marked)
		m.Pings = m.Pings || marked &&
			(mention.MatchString(b.Text.Text) || !b.Text.Verbatim && bareMention.MatchString(b.Text.Text))
		for _, e := range b.Elements {
			m.Buttons = append(m.Buttons, e.Text.Text)
		}
	}
	return m, ""
}

// shown is near enough what Slack's client makes of a text.
func shown(raw string, marked bool) string {
	raw = link.ReplaceAllString(raw, "$1")
	if marked {
		prose := func(s string) string {
			for range 3 { // Marks nest.
				s = emphasis.ReplaceAllString(s, "$1$2$3")
			}
			return s
		}
		var out []byte
		at := 0
		for _, span := range code.FindAllStringSubmatchIndex(raw, -1) {
			out = code.ExpandString(append(out, prose(raw[at:span[0]])...), "$1$2", raw, span)
			at = span[1]
		}
		raw = string(out) + prose(raw[at:])
	}
	return unescape(raw)
}

func unescape(s string) string {
	return strings.NewReplacer("&amp;", "&", "&lt;", "<", "&gt;", ">", "\u200b", "", "\u00ad", "").Replace(s)
}
