package markup_test

import (
	"encoding/xml"
	"errors"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	"pgregory.net/rapid"

	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/external/channel/discord"
	"github.com/errand-run/errand/internal/external/channel/markup"
	"github.com/errand-run/errand/internal/external/channel/slack"
	"github.com/errand-run/errand/internal/external/channel/telegram"
	"github.com/errand-run/errand/internal/testkit/seeded"
)

func TestMain(m *testing.M) {
	seeded.Rapid(150)
	os.Exit(m.Run())
}

var (
	toTelegram = telegram.New(chat.Account{}).Render
	toSlack    = slack.New(chat.Account{}).Render
	toDiscord  = discord.New(chat.Account{}).Render

	dialects = map[string]struct {
		render func(string) []chat.Part
		limit  int
	}{"telegram": {toTelegram, 4096}, "slack": {toSlack, 4000}, "discord": {toDiscord, 2000}}
)

func TestDialects(t *testing.T) {
	for _, c := range []struct{ in, telegram, slack, discord string }{
		{"**a *b* c** ~~d~~", "<b>a <i>b</i> c</b> <s>d</s>", "*a _b_ c* ~d~", "**a _b_ c** ~~d~~"},
		{"# Title\n\none\ntwo", "<b>Title</b>\n\none\ntwo", "*Title*\n\none\ntwo", "**Title**\n\none\ntwo"},
		{"un*real*ly", "un<i>real</i>ly", "unreally", "unreally"},
		{"<b>x</b> &amp;", "&lt;b&gt;x&lt;/b&gt; &amp;", "&lt;b&gt;x&lt;/b&gt; &amp;", `\<b>x\</b> &`},
		{"`a<b`", "<code>a&lt;b</code>", "`a&lt;b`", "`a<b`"},
		{"```go\nx\n```", `<pre><code class="language-go">x</code></pre>`, "```\nx\n```", "```go\nx\n```"},
		{"> a\n> b\n\nc", "<blockquote>a\nb</blockquote>\n\nc", "> a\n> b\n\nc", "> a\n> b\n\nc"},
		{"- a\n  - b\n- c", "• a\n   • b\n• c", "• a\n   • b\n• c", "• a\n   • b\n• c"},
		{"3. a\n4. b", "3. a\n4. b", "3. a\n4. b", "3\\. a\n4\\. b"},
		{
			"[a](https://x.test/?b&c)", `<a href="https://x.test/?b&amp;c">a</a>`, "<https://x.test/?b&amp;c|a>",
			"[a](https://x.test/?b&c)",
		},
		{"[a](tg://user?id=1)", "a (tg://user?id=1)", "a (tg://user?id=1)", "a (tg://user?id=1)"},
		{"https://x.test/@a_b_c", "https://x.test/@a_b_c", "https://x.test/@a_b_c", "<https://x.test/@a_b_c>"},
		{"[1]: note", "[1]: note", "[1]: note", `\[1]: note`},
		{
			"@everyone a@b.test", "<code>@everyone</code> a@b.test", "@\u200beveryone a@b.test",
			"@\u200beveryone a@b.test",
		},
		{markup.Escape("rm *.o a* a_b_c"), "rm *.o a* a_b_c", "rm `*.o` `a*` a_b_c", `rm \*.o a\* a\_b\_c`},
		{
			"|a|b|\n|-|-|\n|**one**|2|3|", "<pre>a   | b\n--- | ---\none | 2|3</pre>",
			"```\na   | b\n--- | ---\none | 2|3\n```", "```\na   | b\n--- | ---\none | 2|3\n```",
		},
	} {
		for want, got := range map[*string][]chat.Part{
			&c.telegram: toTelegram(c.in),
			&c.slack:    toSlack(c.in),
			&c.discord:  toDiscord(c.in),
		} {
			if len(got) != 1 || got[0].Markup != *want {
				t.Errorf("%q gave %q, want %q", c.in, got, *want)
			}
		}
	}
}

func TestMarksAreReadAsAModelMeansThem(t *testing.T) {
	for in, want := range map[string]string{
		"**磁盘：**正常":             "<b>磁盘：</b>正常",
		"これは**「重要」**です":         "これは<b>「重要」</b>です",
		"**결과(성공)**입니다":         "<b>결과(성공)</b>입니다",
		"~~旧：~~新，*好。*是":         "<s>旧：</s>新，<i>好。</i>是",
		"**Disk:**full":         "<b>Disk:</b>full",
		"**pkg/__init__.py**":   "<b>pkg/__init__.py</b>",
		"__two words__ _Done._": "<b>two words</b> <i>Done.</i>",
		"**a**/**b** **.env**":  "<b>a</b>/<b>b</b> <b>.env</b>",
	} {
		got := toTelegram(in)[0].Markup
		if got != want {
			t.Errorf("%q gave %q, want %q", in, got, want)
		}
	}
	for in, want := range map[string]string{"**磁盘：**正常": "磁盘：正常", "是**「好」**的": "是「好」的"} {
		got := toSlack(in)[0].Markup // Slack would show marks that touch a word.
		if got != want {
			t.Errorf("on Slack, %q gave %q, want %q", in, got, want)
		}
	}
	for _, text := range []string{
		"pkg/__init__.py", `if __name__ == "__main__"`, "src/__tests__/a.js", "a/_b_/c", "_config_.yml", "x.__len__()",
		"src/**/a/**/*.go", "a/*.go,b/*.md", "*.go,*.md", "2*3*4", "2**10 or 3**4", "~/a ~/b",
	} {
		got := toTelegram(text)[0].Plain
		if got != text {
			t.Errorf("%q gave %q", text, got)
		}
	}
}

func TestATableKeepsItsPlaceAndItsText(t *testing.T) {
	wide := strings.Repeat("a|", 50) + "\n" + strings.Repeat("-|", 50) + strings.Repeat("\nb", 50)
	for in, want := range map[string]string{
		"text\n\na|b\n-|-\n`c\\|d`|e": "text\n\na   | b\n--- | -\nc|d | e",
		"text\na|b\n-|-\nc":           "text\na | b\n- | -\nc | ",
		"a|b\n-|-\nc||d|":             "a | b\n- | --\nc | |d",
		"a|b|c\n-|-":                  "a|b|c\n-|-",
		"a|b\n-|-\nc|d|e\n# f":        "a | b\n- | ---\nc | d|e\nf",
		wide:                          wide, // Filled up, its rows would be 50 times their size.
	} {
		got, _ := markup.Flatten(in)
		if got != want {
			t.Errorf("%q gave %q, want %q", in, got, want)
		}
	}
}

func TestNothingToSeeGivesNoParts(t *testing.T) {
	for _, in := range []string{"", " \n\t", "```\n\n```", "\u200b", "#"} {
		got := toTelegram(in)
		if len(got) != 0 {
			t.Errorf("%q gave %q", in, got)
		}
	}
}

func TestWhereTextIsCut(t *testing.T) {
	block := strings.Repeat("some words\n", 70) + "end"
	for name, c := range map[string]struct{ in, part string }{
		"blocks":     {strings.Repeat(block+"\n\n", 9), `(?s)^some.*end$`},
		"lines":      {strings.Repeat("one two three\n", 900), `(?s)^one.*three$`},
		"words":      {strings.Repeat("sixteen ", 900), `^(sixteen ?)+$`},
		"characters": {strings.Repeat("👩‍👩‍👧🇳🇴", 900), `^(👩‍👩‍👧|🇳🇴)+$`},
		"escapes":    {markup.Escape(strings.Repeat("*", 5000)), `^(\\\*)+$`},
		"code":       {"```go\n" + strings.Repeat("\tx := 1\n", 900), "^```go\n(\tx := 1\n)+```$"},
	} {
		parts := toDiscord(c.in)
		if len(parts) < 2 {
			t.Errorf("%s: %d parts", name, len(parts))
		}
		for _, p := range parts {
			if !regexp.MustCompile(c.part).MatchString(p.Markup) {
				t.Errorf("%s: a part is %q", name, p.Markup)
			}
		}
	}
}

// randomMarkdown draws Markdown in which every "w" and a number is a word that must be kept.
func randomMarkdown(t *rapid.T) string {
	pieces := rapid.SliceOfN(rapid.SampledFrom([]string{
		"w", "w", "w", "w", " ", " ", "\n", "\n\n", "\r\n", "\t", "    ", "*", "**", "_", "~~", "~", "`", "\n```\n",
		"\n> ", "\n- ", "\n1. ",
		"\n# ", "[", "]", "](https://x.test/?a&b)", "](javascript:x)", "![", "(", ")", "<", ">", "&", "&lt;", "&#32;",
		"\\", "|", "\n|-|-|\n",
		"<b>", "</pre>", "<!--", "@", "everyone", "@here", "<@123>", "<@&1>", "<!channel>", "😀", "é", "\"",
		"<https://x.test/>", "-", "=", ".",
	}), 1, 60).Draw(t, "pieces")
	var b strings.Builder
	for range rapid.SampledFrom([]int{1, 1, 10, 80}).Draw(t, "times") {
		for _, p := range pieces {
			if p == "w" {
				p = "ŵ" + strconv.Itoa(b.Len())
			}
			b.WriteString(p)
		}
	}
	return b.String()
}

func squeeze(s string) string {
	return strings.Map(func(r rune) rune {
		if !markup.Visible(r) {
			return -1
		}
		return r
	}, s)
}

// failer is what testing.T and rapid.T share.
type failer interface {
	Fatalf(format string, args ...any)
}

// readHTML returns the text of well-formed markup.
func readHTML(t failer, html string) string {
	var b strings.Builder
	for d := xml.NewDecoder(strings.NewReader("<p>" + html + "</p>")); ; {
		token, err := d.Token()
		if errors.Is(err, io.EOF) {
			return b.String()
		} else if err != nil {
			t.Fatalf("%v in %q", err, html)
		}
		if text, ok := token.(xml.CharData); ok {
			b.Write(text)
		}
	}
}

var (
	ping   = regexp.MustCompile(`@everyone|@here|<@[&\d]|<!channel`)
	notXML = regexp.MustCompile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
)

// checkParts checks that each service's parts fit, hold all of the text, and ping nobody.
func checkParts(t failer, in string) {
	text, _ := markup.Flatten(in)
	for name, d := range dialects {
		var marked, plain, read strings.Builder
		for _, p := range d.render(in) {
			for _, s := range []string{p.Markup, p.Plain} {
				if markup.Units(s) > d.limit || squeeze(s) == "" || !utf8.ValidString(s) ||
					name != "telegram" && ping.MatchString(s) {
					t.Fatalf("%s: a part of %d units is %q", name, markup.Units(s), s)
				}
			}
			if name == "telegram" {
				read.WriteString(readHTML(t, notXML.ReplaceAllString(p.Markup, "")))
			}
			marked.WriteString(p.Markup)
			plain.WriteString(p.Plain)
		}
		want := strings.Count(text, "ŵ")
		if strings.Count(marked.String(), "ŵ") != want || strings.Count(plain.String(), "ŵ") != want {
			t.Fatalf("%s lost or repeated words", name)
		}
		if name == "telegram" && squeeze(read.String()) != squeeze(notXML.ReplaceAllString(text, "")) {
			t.Fatalf("read %q, want %q", read.String(), text)
		}
	}
}

func TestPartsFitKeepTheTextAndPingNobody(t *testing.T) {
	words := regexp.MustCompile(`ŵ\d+`)
	rapid.Check(t, func(t *rapid.T) {
		in := randomMarkdown(t)
		text, _ := markup.Flatten(in)
		rest := text
		for _, w := range words.FindAllString(in, -1) {
			var found bool
			_, rest, found = strings.Cut(rest, w)
			if !found {
				t.Fatalf("%s is lost from %q", w, text)
			}
		}
		checkParts(t, in)
	})
}

// The input is repeated, so that a short one is cut in many places.
func FuzzSplit(f *testing.F) {
	for _, in := range []string{
		"**ŵ *ŵ* ~~ŵ~~** `ŵ` ", "```go\nŵ := \"```\"\n```\n", "> - ŵ\n>   1. [ŵ](https://x.test/?a&b \"t\")\n",
		"|ŵ|😀|\n|-|-|\n|👩‍👩‍👧|<b>|\n",
		"@**every**one <@&1> <!&#99;hannel> @ŵ", "<https://x.test/a_b> https://x.test/@a*", "ŵ\u0301\u0301",
		"\xff\x00&#0;\r",
	} {
		f.Add(in, uint8(0))
		f.Add(in, uint8(200))
	}
	f.Fuzz(func(t *testing.T, in string, more uint8) {
		checkParts(t, strings.Repeat(in, 1+min(int(more), 8<<10/(len(in)+1))))
	})
}

func checkEscape(t failer, text string) {
	text = strings.ReplaceAll(text, "\x00", "")
	if strings.TrimFunc(text, unicode.IsSpace) == "" {
		return
	}
	for _, c := range [][2]string{{"", ""}, {"line\n", "line\n"}, {"- ", "• "}} {
		before, shown := c[0], c[1]
		got, bare := markup.Flatten(before + markup.Escape(text))
		if got != shown+text || !bare {
			t.Fatalf("got %q, want %q; with no style: %v", got, shown+text, bare)
		}
	}
}

func TestEscapedTextComesThroughAsItIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		checkEscape(t, rapid.OneOf(rapid.Custom(randomMarkdown), rapid.String()).Draw(t, "text"))
	})
}

func FuzzEscape(f *testing.F) {
	for _, text := range append([]string{" 1. a\r\n\t", "&amp; &#32; \\", "<https://x.test>", "a\u00a0\u0085"},
		pathological...) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { checkEscape(t, strings.ToValidUTF8(text, "")) })
}

var pathological = []string{
	">", "- ", "[", "![", "[a](", "*a_ ", "*a **a ", "`a``", "<", "~~a ", "[a](<b", "|-|\n", "`\\|`|a\n-|-\n", "&",
	"\\", "a\u0301\u0301",
	"@a", "_", " ", "\n", "- a\n", "[a]",
}

func TestPathologicalInputStaysShallowAndSmall(t *testing.T) {
	for _, piece := range pathological {
		in := strings.Repeat(piece, 4000) + "x"
		nodes := 0
		_ = ast.Walk(markup.Parse([]byte(in)), func(n ast.Node, _ bool) (ast.WalkStatus, error) {
			if n.Kind() == ast.KindBlockquote || n.Kind() == ast.KindList {
				nodes++
			}
			return ast.WalkContinue, nil
		})
		if nodes > 2*markup.MaxDepth {
			t.Errorf("%q nests %d deep", piece, nodes/2)
		}
		parts := toDiscord(in)
		if len(parts) == 0 || len(parts) > len(in)/200 {
			t.Errorf("%q gave %d parts", piece, len(parts))
		}
	}
}

// The rate should be the same at both sizes.
func BenchmarkPathological(b *testing.B) {
	for _, piece := range pathological {
		for _, size := range []int{32 << 10, 256 << 10} {
			in := strings.Repeat(piece, size/len(piece)) + "x"
			b.Run(strconv.Quote(piece)+strconv.Itoa(size), func(b *testing.B) {
				b.SetBytes(int64(len(in)))
				for b.Loop() {
					toSlack(in)
				}
			})
		}
	}
}

// A table loses no cell, however its rows are formed and whatever follows it. Each byte of the shape
// is a mark or else a word.
func FuzzTable(f *testing.F) {
	for _, shape := range []string{
		"w|w\n-|-\nw|w|w", "w\n|w|\n|:-:|\n|w||w|\n# w", "> w|w\n> -|-\n> w|w|w\n- w", "w|w\n-|-\nw\\|w|`w|w`\n---",
	} {
		f.Add(shape)
	}
	f.Fuzz(func(t *testing.T, shape string) {
		var in strings.Builder
		for _, b := range []byte(shape) {
			if strings.IndexByte("|-:\n #>\\`", b) >= 0 {
				in.WriteByte(b)
			} else {
				in.WriteString("ŵ")
			}
		}
		got, _ := markup.Flatten(in.String())
		if strings.Count(got, "ŵ") != strings.Count(in.String(), "ŵ") {
			t.Errorf("%q gave %q", in.String(), got)
		}
	})
}
