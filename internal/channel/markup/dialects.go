package markup

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// dialect is one service's markup.
type dialect interface {
	limit() int
	// size is how much of the limit some markup takes.
	size(markup string) int
	// leaf writes text, a link or code. whole is the text of the part that it is in.
	leaf(r run, whole string) string
	// wrap gives inner one style. joined is set if it begins or ends inside a word.
	wrap(s style, inner string, joined bool) string
	// finish has the last word on a part's markup, and defuse on its plain text.
	// Neither leaves a mention.
	finish(markup string) string
	defuse(text string) string
}

// Characters that are not seen, but break up a mention or a mark.
const (
	zeroWidth  = "\u200b"
	softHyphen = "\u00ad"
)

func lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	username     = lazy(`\B@\w{3,}`)
	mention      = lazy(`(@)(everyone|here|channel)|(<@)([!&\w])|(<!)(everyone|here|channel|group|subteam)`)
	word         = lazy(`\S+`)
	discordMarks = lazy("https?://[^\\s<>]*[^\\s<>.,:;\"')\\]]|(?m:^ *(?:[-+#>]|\\d+\\. ))|[\\\\*_~`|\\[<]")
)

func escapeAngles(s string) string {
	return strings.ReplaceAll(strings.ReplaceAll(strings.ReplaceAll(s, "&", "&amp;"), "<", "&lt;"), ">", "&gt;")
}

type telegram struct{}

func (telegram) limit() int { return 4096 }

// size allows for Telegram ignoring all but the first 100 tags of a message.
func (t telegram) size(markup string) int {
	return max(units(markup), strings.Count(markup, "</")*t.limit()/100)
}

func (telegram) leaf(r run, _ string) string {
	text := escapeAngles(r.text)
	switch {
	case r.language != "":
		return `<pre><code class="language-` + r.language + `">` + text + "</code></pre>"
	case r.style&pre != 0:
		return "<pre>" + text + "</pre>"
	case r.style&code != 0:
		return "<code>" + text + "</code>"
	case r.url != "":
		return `<a href="` + escapeAngles(r.url) + `">` + text + "</a>"
	}
	// Telegram finds a @name anywhere but in code and in addresses.
	return word().ReplaceAllStringFunc(text, func(w string) string {
		address := len(w)
		if i := strings.Index(w, "https://"); i >= 0 && strings.Count(w[i:], "/") > 2 {
			address = i
		}
		return username().ReplaceAllString(w[:address], "<code>$0</code>") + w[address:]
	})
}

func (telegram) wrap(s style, inner string, _ bool) string {
	tag := map[style]string{quote: "blockquote", bold: "b", italic: "i", strike: "s"}[s]
	return "<" + tag + ">" + inner + "</" + tag + ">"
}

func (telegram) finish(markup string) string { return markup }

func (telegram) defuse(text string) string {
	return username().ReplaceAllStringFunc(text, func(name string) string { return "@" + zeroWidth + name[1:] })
}

// marked is what Slack and Discord have in common.
type marked struct{}

func (marked) size(markup string) int        { return units(markup) }
func (m marked) finish(markup string) string { return m.defuse(markup) }

func (marked) defuse(text string) string {
	return mention().ReplaceAllString(text, "$1$3$5"+zeroWidth+"$2$4$6")
}

// surround marks each line, inside its spaces, as marks hold only there.
func surround(inner, mark string) string {
	lines := strings.Split(inner, "\n")
	for i, line := range lines {
		if core := strings.TrimFunc(line, unicode.IsSpace); core != "" {
			lines[i] = strings.Replace(line, core, mark+core+mark, 1)
		}
	}
	return strings.Join(lines, "\n")
}

func quoted(inner string) string {
	var b strings.Builder
	for line := range strings.Lines(inner) {
		if b.Len() > 0 || line != "\n" {
			b.WriteString("> ")
		}
		b.WriteString(line)
	}
	return b.String()
}

// fenced breaks up any fence in text, since neither service has a longer one.
func fenced(language, text string) string {
	return "```" + language + "\n" + strings.ReplaceAll(text, "```", "``"+zeroWidth+"`"+zeroWidth) + "\n```"
}

type slack struct{ marked }

func (slack) limit() int { return 4000 }

func (slack) leaf(r run, whole string) string {
	text := escapeAngles(r.text)
	switch {
	case r.style&pre != 0:
		return fenced("", text)
	case r.style&code != 0 && !strings.Contains(text, "`") && !r.joinsBefore && !r.joinsAfter:
		return surround(text, "`")
	case r.url != "":
		return "<" + escapeAngles(r.url) + "|" + text + ">"
	}
	// mrkdwn has no escape. A word that could start a style goes as code, which can
	// still be copied. Only a backtick needs something unseen around it.
	marks := ""
	for _, mark := range []string{"*", "_", "~"} {
		if strings.Contains(text, mark) && (r.text != whole || r.style != 0 || strings.Count(text, mark) > 1) {
			marks += mark
		}
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		line = word().ReplaceAllStringFunc(line, func(w string) string { return slackWord(w, marks) })
		if strings.HasPrefix(line, "&gt;") {
			line = softHyphen + line
		}
		lines[i] = line
	}
	return strings.Join(lines, "\n")
}

func slackWord(w, marks string) string {
	if strings.Contains(w, "`") {
		for _, mark := range marks + "`" {
			w = strings.ReplaceAll(w, string(mark), softHyphen+string(mark)+softHyphen)
		}
		return w
	}
	if strings.HasPrefix(w, "https://") || strings.HasPrefix(w, "http://") {
		return w
	}
	for i, r := range w {
		if strings.ContainsRune(marks, r) && (!endsInWord(w[:i]) || !startsInWord(w[i+1:])) {
			return "`" + w + "`"
		}
	}
	return w
}

func (slack) wrap(s style, inner string, joined bool) string {
	switch {
	case s == quote:
		return quoted(inner)
	case joined: // The marks would show.
		return inner
	}
	return surround(inner, map[style]string{bold: "*", italic: "_", strike: "~"}[s])
}

type discord struct{ marked }

func (discord) limit() int { return 2000 }

func (discord) leaf(r run, _ string) string {
	switch {
	case r.style&pre != 0:
		return fenced(r.language, r.text)
	case r.style&code != 0 && !strings.Contains(r.text, "`"):
		return surround(r.text, "`")
	case strings.HasPrefix(r.url, "http") && !strings.ContainsAny(r.text, "\\*_~`|[]<>@/"):
		// Discord shows other labels with their escapes, or not as links.
		return "[" + r.text + "](" + r.url + ")"
	}
	return discordMarks().ReplaceAllStringFunc(r.plain(), func(m string) string {
		if !strings.HasPrefix(m, "http") {
			i := len(strings.TrimSuffix(m, " ")) - 1
			return m[:i] + `\` + m[i:]
		}
		// A backslash would become part of an address, and so would a closing mark.
		if r.style != 0 || strings.ContainsAny(m, "\\*_~`|[") {
			return "<" + m + ">"
		}
		return m
	})
}

func (discord) wrap(s style, inner string, joined bool) string {
	switch {
	case s == quote:
		return quoted(inner)
	case s == italic && joined: // The marks would show.
		return inner
	}
	return surround(inner, map[style]string{bold: "**", italic: "_", strike: "~~"}[s])
}
