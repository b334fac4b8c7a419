package web

import (
	"bytes"
	"context"
	"fmt"
	"html"
	"io"
	"net/url"
	"strings"
	"sync"

	"github.com/a-h/templ"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/renderer"
	htmlrenderer "github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/util"

	"github.com/errand-run/errand/internal/external/channel/markup"
	"github.com/errand-run/errand/internal/util/plain"
)

// maxMarkdown is how much of one message is shown.
const maxMarkdown = 64 << 10

// prose renders what the chat channels' parser makes. goldmark's own tables and
// strikethrough would add over a millisecond to the start of every command.
type prose struct{ renderer.Renderer }

var proseRenderer = sync.OnceValue(func() *prose {
	p := &prose{}
	p.Renderer = renderer.NewRenderer(renderer.WithNodeRenderers(
		util.Prioritized(p, 0), util.Prioritized(htmlrenderer.NewRenderer(htmlrenderer.WithHardWraps()), 1)))
	return p
})

// markdown renders a model's text.
func markdown(text string) templ.Component {
	return templ.ComponentFunc(func(_ context.Context, w io.Writer) error {
		source := []byte(plain.Text(plain.Cut(text, maxMarkdown)))
		return proseRenderer().Render(w, source, markup.Tree(source))
	})
}

func (p *prose) RegisterFuncs(r renderer.NodeRendererFuncRegisterer) {
	r.Register(ast.KindParagraph, p.paragraph)
	r.Register(ast.KindEmphasis, emphasis)
	for _, kind := range []ast.NodeKind{ast.KindLink, ast.KindImage, ast.KindAutoLink} {
		r.Register(kind, outwardLink)
	}
}

func writeTag(w io.Writer, name string, entering bool) (ast.WalkStatus, error) {
	_, err := fmt.Fprintf(w, "<%s%s>", when(!entering, "/"), name)
	return ast.WalkContinue, err
}

func emphasis(w util.BufWriter, _ []byte, node ast.Node, entering bool) (ast.WalkStatus, error) {
	return writeTag(w, map[int]string{1: "em", 2: "strong", markup.Struck: "del"}[node.(*ast.Emphasis).Level], entering)
}

func (p *prose) paragraph(w util.BufWriter, source []byte, node ast.Node, entering bool) (ast.WalkStatus, error) {
	if !markup.IsTable(node, source) {
		return writeTag(w, "p", entering)
	}
	_, err := writeTag(w, "table", entering)
	if !entering {
		return ast.WalkContinue, err
	}
	for i := range node.Lines().Len() {
		if i == 1 {
			continue // The rule.
		}
		line, tag := node.Lines().At(i), "td"
		if i == 0 {
			tag = "th"
		}
		// The text has no NUL of its own, so one can stand for an escaped bar.
		row := strings.ReplaceAll(strings.TrimSpace(string(line.Value(source))), `\|`, "\x00")
		fmt.Fprint(w, "<tr>")
		for cell := range strings.SplitSeq(strings.TrimSuffix(strings.TrimPrefix(row, "|"), "|"), "|") {
			fmt.Fprintf(w, "<%s>%s</%[1]s>", tag, p.cell(strings.ReplaceAll(strings.TrimSpace(cell), "\x00", "|")))
		}
		fmt.Fprint(w, "</tr>")
	}
	return ast.WalkSkipChildren, nil
}

func (p *prose) cell(text string) string {
	// A cell such as "-" or "1." is not a list.
	if strings.ContainsAny(text, "*_`[~") {
		block := markup.Tree([]byte(text)).FirstChild()
		if block != nil && block.Kind() == ast.KindParagraph {
			var rendered bytes.Buffer
			_ = p.Render(&rendered, []byte(text), block) // A buffer takes all.
			return rendered.String()
		}
	}
	return html.EscapeString(text)
}

// outwardLink renders a link only if it leads to the web. An image becomes a link too,
// since to load it would tell its server what the model put in the address.
func outwardLink(w util.BufWriter, source []byte, node ast.Node, entering bool) (ast.WalkStatus, error) {
	var address, label []byte
	switch n := node.(type) {
	case *ast.Link:
		address = n.Destination
	case *ast.Image:
		address = n.Destination
	case *ast.AutoLink:
		address = n.URL(source)
	}
	if !node.HasChildren() {
		label = address
	}
	open, end := "", ""
	if to, err := url.Parse(string(address)); err == nil && to.Host != "" &&
		(to.Scheme == "http" || to.Scheme == "https") {
		open, end = `<a href="`+html.EscapeString(to.String())+`" target="_blank" rel="noreferrer">`, "</a>"
	}
	if entering {
		end = open + html.EscapeString(string(label))
	}
	_, err := w.WriteString(end)
	return ast.WalkContinue, err
}
