package web

import (
	"context"
	"html"
	"io"
	"net/url"
	"slices"
	"sync"

	"github.com/a-h/templ"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/renderer"
	htmlrenderer "github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/util"

	"github.com/errand-run/errand/internal/plain"
)

// maxMarkdown is how much of one message is shown.
const maxMarkdown = 64 << 10

var converter = sync.OnceValue(func() goldmark.Markdown {
	// With no parser for HTML, it is text like any other.
	isHTML := func(p util.PrioritizedValue) bool {
		return p.Value == parser.NewHTMLBlockParser() || p.Value == parser.NewRawHTMLParser()
	}
	return goldmark.New(
		goldmark.WithParser(parser.NewParser(
			parser.WithBlockParsers(slices.DeleteFunc(parser.DefaultBlockParsers(), isHTML)...),
			parser.WithInlineParsers(slices.DeleteFunc(parser.DefaultInlineParsers(), isHTML)...),
			parser.WithParagraphTransformers(parser.DefaultParagraphTransformers()...),
		)),
		goldmark.WithExtensions(extension.Strikethrough, extension.Linkify,
			extension.NewTable(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute))),
		goldmark.WithRendererOptions(htmlrenderer.WithHardWraps(), renderer.WithNodeRenderers(util.Prioritized(outwardLinks{}, 0))),
	)
})

// markdown renders a model's text.
func markdown(text string) templ.Component {
	return templ.ComponentFunc(func(_ context.Context, w io.Writer) error {
		return converter().Convert([]byte(plain.Text(plain.Cut(text, maxMarkdown))), w)
	})
}

// outwardLinks renders links that lead only to the web. An image becomes a link too,
// since to load it would tell its server what the model put in the address.
type outwardLinks struct{}

func (l outwardLinks) RegisterFuncs(r renderer.NodeRendererFuncRegisterer) {
	for _, kind := range []ast.NodeKind{ast.KindLink, ast.KindImage, ast.KindAutoLink} {
		r.Register(kind, l.render)
	}
}

func (outwardLinks) render(w util.BufWriter, source []byte, node ast.Node, entering bool) (ast.WalkStatus, error) {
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
	if to, err := url.Parse(string(address)); err == nil && to.Host != "" && (to.Scheme == "http" || to.Scheme == "https") {
		open, end = `<a href="`+html.EscapeString(to.String())+`" target="_blank" rel="noreferrer">`, "</a>"
	}
	if entering {
		end = open + html.EscapeString(string(label))
	}
	_, err := w.WriteString(end)
	return ast.WalkContinue, err
}
