package markup

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// Dialect is one service's markup.
type Dialect interface {
	// Limit is the most that one message holds.
	Limit() int
	// Size is how much of the limit some markup takes.
	Size(markup string) int
	// Leaf writes text, a link or code. whole is the text of the part that it is in.
	Leaf(r Run, whole string) string
	// Wrap gives inner one style. joined is set if it begins or ends inside a word.
	Wrap(s Style, inner string, joined bool) string
	// Finish is the last step for a part's markup, and Disarm for its plain text. Both break up any mention.
	Finish(markup string) string
	Disarm(text string) string
}

// Characters that are not seen, but break up a mention or a mark.
const (
	ZeroWidth  = "\u200b"
	SoftHyphen = "\u00ad"
)

var mention = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(@)(everyone|here|channel)|(<@)([!&\w])|(<!)(everyone|here|channel|group|subteam)`)
})

var word = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\S+`)
})

// EachWord replaces each word of text, and keeps the spaces.
func EachWord(text string, replace func(string) string) string {
	return word().ReplaceAllStringFunc(text, replace)
}

// EscapeAngles writes &, < and > as HTML does.
func EscapeAngles(s string) string {
	return strings.ReplaceAll(strings.ReplaceAll(strings.ReplaceAll(s, "&", "&amp;"), "<", "&lt;"), ">", "&gt;")
}

// Marked is embedded in a Dialect that shows styles by marks around the text, and gives it the methods that all
// such share.
type Marked struct{}

// Size implements Dialect.
func (Marked) Size(markup string) int { return Units(markup) }

// Finish implements Dialect.
func (m Marked) Finish(markup string) string { return m.Disarm(markup) }

// Disarm implements Dialect.
func (Marked) Disarm(text string) string {
	return mention().ReplaceAllString(text, "$1$3$5"+ZeroWidth+"$2$4$6")
}

// Surround marks each line, inside its spaces, as marks hold only there.
func Surround(inner, mark string) string {
	lines := strings.Split(inner, "\n")
	for i, line := range lines {
		core := strings.TrimFunc(line, unicode.IsSpace)
		if core != "" {
			lines[i] = strings.Replace(line, core, mark+core+mark, 1)
		}
	}
	return strings.Join(lines, "\n")
}

// Quoted puts "> " before each line.
func Quoted(inner string) string {
	var b strings.Builder
	for line := range strings.Lines(inner) {
		if b.Len() > 0 || line != "\n" {
			b.WriteString("> ")
		}
		b.WriteString(line)
	}
	return b.String()
}

// Fenced returns a block of code. It breaks up any fence in text, as no service has a longer one.
func Fenced(language, text string) string {
	return "```" + language + "\n" + strings.ReplaceAll(text, "```", "``"+ZeroWidth+"`"+ZeroWidth) + "\n```"
}
