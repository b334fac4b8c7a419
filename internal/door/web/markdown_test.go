package web

import (
	"strings"
	"testing"
)

func TestMarkdownMakesNoActiveContent(t *testing.T) {
	const outward = `" target="_blank" rel="noreferrer">`
	for text, want := range map[string]string{
		"**a** `<b>`": "<p><strong>a</strong> <code>&lt;b&gt;</code></p>",
		"~~a~~ ~b~":   "<p><del>a</del> ~b~</p>",
		"a | <b>\n:-|-:\n`c\\|d` | -": `<div class="table-box" tabindex="0" role="group" aria-label="Table">` +
			"<table>\n<thead>\n<tr>\n<th align=\"left\">a</th>\n<th align=\"right\">&lt;b&gt;</th>\n</tr>\n" +
			"</thead>\n<tbody>\n<tr>\n<td align=\"left\"><code>c|d</code></td>\n<td align=\"right\">-</td>\n" +
			"</tr>\n</tbody>\n</table></div>",
		"<script>x</script>":                 "<p>&lt;script&gt;x&lt;/script&gt;</p>",
		"a <i onclick=x>b</i> <!-- c -->":    "<p>a &lt;i onclick=x&gt;b&lt;/i&gt; &lt;!-- c --&gt;</p>",
		"[a](JaVaScRiPt:x) [b](//h) [c](/d)": "<p>a b c</p>",
		"[a](data:text/html,x) <vbscript:x>": "<p>a vbscript:x</p>",
		"![a](https://h/a.png)":              `<p><a href="https://h/a.png` + outward + "a</a></p>",
		`[](<https://h/?"x>)`:                `<p><a href="https://h/?&#34;x` + outward + "https://h/?&#34;x</a></p>",
		"```\"><x\n<y>\n```":                 "<pre><code>&lt;y&gt;\n</code></pre>",
		"```go\tunseen\na\n```":              "<pre><code>a\n</code></pre>",
	} {
		var html strings.Builder
		if err := markdown(text).Render(t.Context(), &html); err != nil || strings.TrimSpace(html.String()) != want {
			t.Errorf("%q became %q (%v), not %q", text, html.String(), err, want)
		}
	}
}
