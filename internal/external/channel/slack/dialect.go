package slack

import (
	"strings"

	"github.com/errand-run/errand/internal/external/channel/markup"
)

// dialect is mrkdwn.
type dialect struct{ markup.Marked }

func (dialect) Limit() int { return 4000 }

func (dialect) Leaf(r markup.Run, whole string) string {
	text := markup.EscapeAngles(r.Text)
	switch {
	case r.Style&markup.Pre != 0:
		return markup.Fenced("", text)
	case r.Style&markup.Code != 0 && !strings.Contains(text, "`") && !r.JoinsBefore && !r.JoinsAfter:
		return markup.Surround(text, "`")
	case r.URL != "":
		return "<" + markup.EscapeAngles(r.URL) + "|" + text + ">"
	}
	// mrkdwn has no escape. A word that could start a style goes as code, which can
	// still be copied. Only a backtick needs something unseen around it.
	marks := ""
	for _, mark := range []string{"*", "_", "~"} {
		if strings.Contains(text, mark) && (r.Text != whole || r.Style != 0 || strings.Count(text, mark) > 1) {
			marks += mark
		}
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		line = markup.EachWord(line, func(w string) string { return escapeWord(w, marks) })
		if strings.HasPrefix(line, "&gt;") {
			line = markup.SoftHyphen + line
		}
		lines[i] = line
	}
	return strings.Join(lines, "\n")
}

func escapeWord(w, marks string) string {
	if strings.Contains(w, "`") {
		for _, mark := range marks + "`" {
			w = strings.ReplaceAll(w, string(mark), markup.SoftHyphen+string(mark)+markup.SoftHyphen)
		}
		return w
	}
	if strings.HasPrefix(w, "https://") || strings.HasPrefix(w, "http://") {
		return w
	}
	for i, r := range w {
		if strings.ContainsRune(marks, r) && (!markup.EndsInWord(w[:i]) || !markup.StartsInWord(w[i+1:])) {
			return "`" + w + "`"
		}
	}
	return w
}

func (dialect) Wrap(s markup.Style, inner string, joined bool) string {
	switch {
	case s == markup.Quote:
		return markup.Quoted(inner)
	case joined: // The marks would show.
		return inner
	}
	return markup.Surround(inner, map[markup.Style]string{markup.Bold: "*", markup.Italic: "_", markup.Strike: "~"}[s])
}
