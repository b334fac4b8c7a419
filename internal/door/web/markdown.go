package web

import (
	"context"
	"html"
	"io"
	"net/url"
	"sync"

	"github.com/a-h/templ"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	extensionast "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/renderer"
	htmlrenderer "github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/util"

	"github.com/errand-run/errand/internal/external/channel/markup"
	"github.com/errand-run/errand/internal/util/plain"
)

// maxMarkdown is how much of one message is shown.
const maxMarkdown = 64 << 10

var markdownRenderer = sync.OnceValue(func() renderer.Renderer {
	// By default alignment takes a style attribute, which the page's policy forbids.
	tables := extension.NewTableHTMLRenderer(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute))
	return renderer.NewRenderer(renderer.WithNodeRenderers(
		util.Prioritized(ownRenderer{}, 0),
		util.Prioritized(tables, 1),
		util.Prioritized(extension.NewStrikethroughHTMLRenderer(), 1),
		util.Prioritized(htmlrenderer.NewRenderer(htmlrenderer.WithHardWraps()), 1),
	))
})

// markdown renders a model's text.
func markdown(text string) templ.Component {
	return templ.ComponentFunc(func(_ context.Context, w io.Writer) error {
		source := []byte(plain.Text(plain.Cut(text, maxMarkdown)))
		return markdownRenderer().Render(w, source, markup.Parse(source))
	})
}

// ownRenderer takes the place of the library's for some kinds of node.
type ownRenderer struct{}

func (ownRenderer) RegisterFuncs(r renderer.NodeRendererFuncRegisterer) {
	r.Register(ast.KindFencedCodeBlock, renderCodeBlock)
	r.Register(extensionast.KindTable, renderTableBox)
	for _, kind := range []ast.NodeKind{ast.KindLink, ast.KindImage, ast.KindAutoLink} {
		r.Register(kind, renderLink)
	}
}

// renderCodeBlock leaves out the block's language. As a class, that would let a model pick any of the page's
// styles, such as one that hides the text or lays it over a button.
func renderCodeBlock(w util.BufWriter, source []byte, node ast.Node, entering bool) (ast.WalkStatus, error) {
	if !entering {
		return ast.WalkContinue, nil
	}
	_, err := w.WriteString("<pre><code>" + html.EscapeString(string(node.Lines().Value(source))) + "</code></pre>\n")
	return ast.WalkContinue, err
}

// renderTableBox puts a table in a box that scrolls sideways, so that a narrow window breaks none of its words.
func renderTableBox(w util.BufWriter, _ []byte, _ ast.Node, entering bool) (ast.WalkStatus, error) {
	tags := "</table></div>\n"
	if entering {
		tags = `<div class="table-box" tabindex="0" role="group" aria-label="Table"><table>` + "\n"
	}
	_, err := w.WriteString(tags)
	return ast.WalkContinue, err
}

// renderLink renders a link only if it leads to the web. An image becomes a link too,
// since to load it would tell its server what the model put in the address.
func renderLink(w util.BufWriter, source []byte, node ast.Node, entering bool) (ast.WalkStatus, error) {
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
