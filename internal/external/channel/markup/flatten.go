package markup

import (
	"bytes"
	"net/url"
	"strconv"
	"strings"

	"github.com/yuin/goldmark/ast"
	extast "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/util"
)

const (
	// maxURL leaves room for a link, escaped, in a part of any service. A longer
	// target is shown as text.
	maxURL      = 600
	maxLanguage = 20
	maxEntity   = 34
)

// flattener writes a tree of Markdown as a document.
type flattener struct {
	source []byte
	text   []byte
	spans  []span
	indent string
}

func flatten(markdown string) document {
	markdown = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x00", "\uFFFD").Replace(strings.ToValidUTF8(markdown,
		"\uFFFD"))
	f := flattener{source: []byte(markdown)}
	f.blocks(Parse(f.source), 0)
	return f.document()
}

func (f *flattener) document() document { return document{string(f.text), f.spans} }

func (f *flattener) write(text string, l Format) {
	if text == "" {
		return
	}
	n := len(f.spans)
	if n == 0 || f.spans[n-1].Format != l {
		f.spans = append(f.spans, span{Format: l, start: len(f.text)})
	}
	f.text = append(f.text, text...)
	f.spans[len(f.spans)-1].end = len(f.text)
}

func (f *flattener) blocks(parent ast.Node, s Style) {
	for n := parent.FirstChild(); n != nil; n = n.NextSibling() {
		if n != parent.FirstChild() {
			gap := "\n"
			if n.HasBlankPreviousLines() {
				gap = "\n\n"
			}
			f.write(gap, Format{Style: s})
			if !isCode(n) && n.Kind() != ast.KindList {
				f.write(f.indent, Format{Style: s})
			}
		}
		f.block(n, s)
	}
}

func isCode(n ast.Node) bool {
	return n.Kind() == ast.KindFencedCodeBlock || n.Kind() == ast.KindCodeBlock
}

func (f *flattener) block(n ast.Node, s Style) {
	switch n := n.(type) {
	case *ast.Heading:
		f.inlines(n, s|Bold)
	case *ast.ThematicBreak:
		f.write("———", Format{Style: s})
	case *ast.Blockquote:
		if f.midLine() { // Only a whole line can be a quote.
			f.blocks(n, s)
		} else {
			f.blocks(n, s|Quote)
		}
	case *ast.List:
		f.list(n, s)
	case *ast.CodeBlock:
		f.pre(string(n.Lines().Value(f.source)), "")
	case *ast.FencedCodeBlock:
		text, language := string(n.Lines().Value(f.source)), ""
		if n.Info != nil {
			language = string(n.Info.Value(f.source))
		}
		if len(language) > maxLanguage ||
			strings.Trim(strings.ToLower(language), "abcdefghijklmnopqrstuvwxyz0123456789+-") != "" {
			text, language = language+"\n"+text, ""
		}
		f.pre(text, language)
	case *extast.Table:
		f.table(n)
	default:
		f.inlines(n, s)
	}
}

func (f *flattener) midLine() bool { return len(f.text) > 0 && f.text[len(f.text)-1] != '\n' }

func (f *flattener) pre(text, language string) {
	if strings.TrimSpace(text) == "" {
		return
	}
	if f.midLine() {
		f.write("\n", Format{})
	}
	f.write(strings.Trim(text, "\n"), Format{Style: Pre, Language: language})
}

func (f *flattener) list(list *ast.List, s Style) {
	outer := f.indent
	f.indent += "   "
	for item, i := list.FirstChild(), list.Start; item != nil; item, i = item.NextSibling(), i+1 {
		marker := "• "
		if list.IsOrdered() {
			marker = strconv.Itoa(i) + string(list.Marker) + " "
		}
		if item != list.FirstChild() {
			f.write("\n", Format{Style: s})
		}
		if !f.midLine() {
			marker = outer + marker
		}
		f.write(marker, Format{Style: s})
		f.blocks(item, s)
	}
	f.indent = outer
}

func (f *flattener) inlines(parent ast.Node, s Style) {
	for n := parent.FirstChild(); n != nil; n = n.NextSibling() {
		switch n := n.(type) {
		case *ast.Text:
			if s&Code != 0 {
				f.write(strings.ReplaceAll(string(n.Value(f.source)), "\n", " "), Format{Style: s})
				continue
			}
			f.write(unescape(n.Value(f.source)), Format{Style: s})
			if n.SoftLineBreak() || n.HardLineBreak() {
				f.write("\n"+f.indent, Format{Style: s})
			}
		case *ast.CodeSpan:
			f.inlines(n, s|Code)
		case *ast.Emphasis:
			f.inlines(n, s|[...]Style{1: Italic, 2: Bold}[n.Level])
		case *extast.Strikethrough:
			f.inlines(n, s|Strike)
		case *ast.Link:
			f.link(f.plainOf(n), unescape(n.Destination), unescape(n.Title), s)
		case *ast.Image:
			f.link(f.plainOf(n), unescape(n.Destination), unescape(n.Title), s)
		case *ast.AutoLink:
			label := string(n.Label(f.source))
			_, ok := linkable(label)
			if ok {
				f.link(label, label, "", s)
			} else {
				f.write("<"+label+">", Format{Style: s})
			}
		}
	}
}

func (f *flattener) plainOf(n ast.Node) string {
	inner := flattener{source: f.source}
	inner.inlines(n, 0)
	return plain(inner.document().slice(0, len(inner.text)))
}

func (f *flattener) link(label, target, title string, s Style) {
	if !strings.ContainsFunc(label, visible) {
		label = target
	}
	safe, ok := linkable(target)
	if ok {
		f.write(strings.ReplaceAll(label, "\n", " "), Format{Style: s, URL: safe})
	} else {
		f.write(Run{Format: Format{URL: target}, Text: label}.Plain(), Format{Style: s})
	}
	if title != "" {
		f.write(` "`+title+`"`, Format{Style: s})
	}
}

// linkable returns target with no character that would end a link in some dialect.
func linkable(target string) (string, bool) {
	u, err := url.Parse(target)
	if err != nil {
		return "", false
	}
	web := (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
	mail := u.Scheme == "mailto" && u.Opaque != ""
	safe := strings.NewReplacer("(", "%28", ")", "%29").Replace(string(util.URLEscape([]byte(target), false)))
	safe = strings.ReplaceAll(safe, "|", "%7C")
	return safe, (web || mail) && len(safe) <= maxURL
}

// unescape resolves backslashes and entities in one pass, so that "\&lt;" stays "&lt;".
func unescape(raw []byte) string {
	var b strings.Builder
	for i := 0; i < len(raw); i++ {
		if raw[i] == '\\' && i+1 < len(raw) && util.IsPunct(raw[i+1]) {
			i++
		} else if raw[i] == '&' {
			name, _, closed := bytes.Cut(raw[i+1:min(i+maxEntity, len(raw))], []byte(";"))
			text, ok := entity(string(name))
			if closed && ok {
				b.WriteString(text)
				i += len(name) + 1
				continue
			}
		}
		b.WriteByte(raw[i])
	}
	return b.String()
}

func entity(name string) (string, bool) {
	digits, numeric := strings.CutPrefix(strings.ToLower(name), "#")
	if !numeric {
		e, ok := util.LookUpHTML5EntityByName(name)
		if ok {
			return string(e.Characters), true
		}
		return "", false
	}
	base := 10
	hex, ok := strings.CutPrefix(digits, "x")
	if ok {
		digits, base = hex, 16
	}
	n, err := strconv.ParseUint(digits, base, 21)
	return string(util.ToValidRune(rune(n))), err == nil
}
