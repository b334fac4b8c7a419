package markup

// The tests need the services' packages, which import this one, and so lie outside it.

const MaxDepth = maxDepth

var Visible = visible

// Flatten returns the text of some Markdown, and whether that is one stretch with no style.
func Flatten(markdown string) (text string, bare bool) {
	doc := flatten(markdown)
	return doc.text, len(doc.spans) == 1 && doc.spans[0].Format == Format{}
}
