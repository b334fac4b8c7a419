package ui_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/errand-run/errand/internal/testkit/gitrepo"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func diffFile(path string) string { return fmt.Sprintf(".diff-file[data-path=%q]", path) }

// goSource returns Go code of ten lines for each of some functions.
func goSource(name string, functions int) string {
	var source strings.Builder
	for i := range functions {
		fmt.Fprintf(&source, "// %[1]s%[2]d adds up what is over %[3]d.\nfunc %[1]s%[2]d(all []int) (sum int) {\n"+
			"\tfor _, n := range all {\n\t\tif n > %[3]d {\n\t\t\tsum += n * len(\"%[3]x\")\n\t\t}\n\t}\n"+
			"\treturn sum\n}\n\n",
			name, i, i*7919%100003)
	}
	return source.String()
}

func TestADiffSaysWhatBecameOfEachFileAndKeepsTextAsText(t *testing.T) {
	r := startReviewing(t, desk, gitrepo.Files{"old.txt": "moved\n", "gone.txt": "was here\n", "run.sh": "true\n"})
	const markup = `<img src=x onerror="document.title='run'"> &amp; </code></div><script>x()</script>`
	r.scratch.Write(gitrepo.Files{
		"new/a.go": "package a\n\n/* one\ntwo */\nvar s = \"text\"\n", "new/<i>.html": markup + "\n",
		"new/hidden.js": "ok\u202Eko\u200B\x1b[31m\xff\r\nplain\nend", "new/dos.txt": "one\r\ntwo\r\n",
		"new/long.txt": strings.Repeat("w", 100_000) + "\n", "new/logo.png": "\x00\x01", "new/go.sum": "h1:sum\n",
	})
	r.openDiff(r.agentDoes("Do all sorts",
		"sh cp $SCRATCH/new/* .; mv old.txt moved.txt; rm gone.txt; chmod +x run.sh\nsay Done."))

	r.sees(".diff-index", "10 files", "<i>.html")
	r.sees(diffFile("<i>.html")+" .code-keyword", "img")
	rig.Same(t, "markup", r.texts(diffFile("<i>.html")+" .added code"), []string{markup})
	rig.Same(t, "elements from a file", len(r.texts("#files :is(img, script, i)")), 0)
	rig.Same(t, "hidden characters", r.texts(diffFile("hidden.js")+" .added code"),
		[]string{`okU+202EkoU+200BU+001B[31m\xFFU+000D`, "plain", "end"})
	rig.Same(t, "marks in a file of CRLF", len(r.texts(diffFile("dos.txt")+" mark")), 0)
	r.sees(diffFile("a.go")+" .code-comment", "/* one", "two */")
	for path, says := range map[string]string{
		"hidden.js": "No line break at the end", "long.txt": "95,904 more bytes are not shown",
		"logo.png": "Binary file", "moved.txt": "Renamed from old.txt", "gone.txt": "Deleted", "go.sum": "Generated",
		"dos.txt": "CRLF", "run.sh": "Changed from file to executable file",
	} {
		r.sees(diffFile(path), says)
	}

	rig.Same(t, "lines of folded files", len(r.texts(".diff-file:not([open]) .diff-line")), 0)
	r.press(diffFile("go.sum")+" summary", "")
	r.sees(diffFile("go.sum")+" .added", "h1:sum")
	r.press(".diff-index a", "gone.txt")
	r.sees(diffFile("gone.txt")+" .removed", "was here")
	r.inspect("diff")
	r.resize(narrow)
	r.inspect("diff")
}

func TestALongDiffComesInPiecesThatAreAllOfOneCommit(t *testing.T) {
	r := startReviewing(t, desk, gitrepo.Files{"a.txt": "a\n"})
	files := gitrepo.Files{"new/z.go": goSource("z", 500)}
	for _, name := range strings.Fields("a b c d e") {
		files["new/"+name+".go"] = goSource(name, 100)
	}
	r.scratch.Write(files)
	work := r.agentDoes("Write a lot", "sh cp $SCRATCH/new/* .\nsay Done.")
	r.openDiff(work)
	r.sees(".diff-index", "+10,000")
	r.sees(".code-keyword", "func")

	// What an earlier page has left in the cache counts too.
	onWire := eval[int](r.tab, `(async () => {
		const sizes = new Map(performance.getEntries().map(entry => [entry.name, entry.encodedBodySize ?? 0]))
		return [...sizes.values()].reduce((sum, size) => sum + size)
	})()`)
	t.Logf("the first view is %d bytes", onWire)
	if onWire > 150_000 || len(r.texts(".diff-line")) > 1000 {
		t.Errorf("the first view has %d bytes, and %d lines", onWire, len(r.texts(".diff-line")))
	}

	r.Wait(r.Start("tasks", "reply", work.ID.Short(), "sh sed -i.old s/z499/other/ z.go\nsay Changed."))
	r.sees("#newer", "There is a newer change")
	r.sees("#answer", "Done.")
	r.sees(diffFile("z.go")+":not([open])", "Large")
	r.press(".diff-index a", "z.go")
	r.until(`(scrollTo(0, document.body.scrollHeight), ` + find(diffFile("z.go")+" .code-name", "z499") + `)`)
	r.sees(diffFile("z.go") + ` .gutter[data-new="5000"]`)
}

func TestCommentsOnLinesAreKeptAndSentAsOneReply(t *testing.T) {
	r := startReviewing(t, desk, gitrepo.Files{"a.txt": "one\ntwo\nthree\n", "b.txt": "b\n"})
	work := r.agentDoes("Edit both", "sh printf 'one\\n2\\nthree\\n' > a.txt; echo bee > b.txt\nsay Done.")
	r.openDiff(work)
	inA, inB := diffFile("a.txt")+" ", diffFile("b.txt")+" "
	write := func(opener, label, text string) {
		t.Helper()
		r.press(opener, label)
		r.until(`document.activeElement.name === 'text'`)
		r.keys(text)
		r.press("form.remark button", "Save comment")
		r.lacks("form.remark", "")
	}

	write(inA+".added .gutter", "", "Spell <b>it</b>")
	r.sees(inA+".added + .remark", "Spell <b>it</b>")
	write(inA+".remark button", "Edit", " out.")
	r.sees(inA+".added + .remark", "Spell <b>it</b> out.")

	// The focus is back on the line, and the keyboard does the rest.
	r.keys(kb.ArrowUp + kb.Enter + "Never mind" + kb.Escape + kb.Enter + "Why did this go?")
	r.do(chromedp.KeyEvent(kb.Enter, chromedp.KeyModifiers(kb.ModifierCtrl)))
	r.sees(inA+".removed + .remark", "Why did this go?")

	r.press(inB+".added .gutter", "")
	r.keys("Half a thou")
	r.resize(phone)
	r.openDiff(work)
	r.sees(inB + ".added + form.remark")
	rig.Same(t, "the draft", eval[string](r.tab, `document.forms[0].text.value`), "Half a thou")
	r.press("form.remark button", "Cancel")
	r.openDiff(work)
	r.lacks("form.remark", "")
	r.keepStale("#send-comments")
	write(inB+".removed .gutter", "", "Not this one")
	r.press(inB+".remark button", "Remove")
	r.lacks(".remark", "Not this one")
	write(inB+".added .gutter", "", "Too long.")
	r.sees("#unsent", "3 comments to send")
	r.press("#stale-button", "")
	r.sees("#toast", "The comments have changed")

	// The agent changes one of the files, where another text now has the number of the comment's line.
	r.Wait(r.Start("tasks", "reply", work.ID.Short(), "sh printf 'first\\nbee\\n' > b.txt\nsay Changed."))
	r.press("#show-newer", "")
	r.sees(inB+".added", "first")
	r.sees(inA+".remark", "Spell <b>it</b> out.", "Why did this go?")
	r.lacks(inB+".remark", "")
	r.sees("#comments li:last-child", "b.txt, line 1", "On an earlier version", "bee", "Too long.")
	r.inspect("comments")

	for button, offer := range map[string]string{"#discard": "Discard", "#propose": "Open pull request"} {
		r.press(button, "")
		r.sees("#confirm", "comments that are not sent", offer+" anyway")
		r.press("#confirm button", "Go back")
		r.lacks("#confirm", "")
	}
	r.press("#land", "")
	r.sees("#confirm", "Land anyway")
	r.inspect("unsent")
	rig.Same(t, "the work before an answer", r.Show(string(work.ID)).Worktree.State, task.WorktreeSaved)
	r.press("#go-ahead", "")
	r.sees("#comments footer", "This has landed", "a new change to review")
	r.openDiff(work)
	rig.Same(t, "comments on an earlier version", len(r.texts("#comments .tag")), 1)

	r.press("#send-comments", "Send 3 comments")
	r.sees("#toast", "Sent the comments to fake")
	r.lacks(".remark", "")
	rig.Eventually(t, "the agent has the reply", func() bool {
		return strings.Count(r.scratch.Read("prompts"), "\x00") == 3
	})
	rig.Has(t, strings.Split(r.scratch.Read("prompts"), "\x00")[2], "3 comments", "a.txt, line 2:",
		"> 2\n\nSpell <b>it</b> out.", "a.txt, removed line 2:", "> two\n\nWhy did this go?",
		"b.txt, line 1 (in an earlier state", "> bee\n\nToo long.")
	rig.Same(t, "tasks", len(r.Tasks()), 4)
}

func TestWorkWithoutAWorktreeTakesCommentsAndARefusalKeepsTheText(t *testing.T) {
	r := startReviewing(t, desk, gitrepo.Files{"a.txt": "a\n"})
	const token = "tok-0123456789abcdef"
	r.Env = append(r.Env, "API_TOKEN="+token)
	work := r.Wait(r.Start("spawn", "--acp", "fake", "sh echo key=$API_TOKEN > a.txt\nsay Done."))
	r.openDiff(work)
	r.sees(".decision", "nothing to land")

	r.tolerate("400")
	r.press(".added .gutter", "")
	eval[string](r.tab, `document.activeElement.value = 'x'.repeat(5000)`)
	r.press("form.remark button", "Save comment")
	r.sees("form.remark [data-error]", "over the limit of 4.0 KiB")
	rig.Same(t, "the text that is kept", len(eval[string](r.tab, `document.forms[0].text.value`)), 5000)

	eval[string](r.tab, `document.forms[0].text.value = 'Take this out.'`)
	r.press("form.remark button", "Save comment")
	r.sees("#comments li", "key=", "Take this out.")
	rig.Lacks(t, r.Stored(), token)
}

func TestCodeIsColouredByItsLanguage(t *testing.T) {
	w := start(t, desk)
	const marked = `import(document.querySelector('script[type=module]').src.replace(/[^/]*$/, 'syntax.js'))
		.then(({tokenizerFor}) => tokenizerFor(%s)(%s.split('\n'))
			.map(line => line.map(({text, kind}) => kind ? kind + '«' + text + '»' : text).join('')).join('\n'))`
	for _, c := range []struct{ path, want string }{
		{"a.go", "keyword«func» name«f»() type«T» { keyword«return» string«`// a»\nstring«b`» } comment«// \"c»"},
		{"a.py", `keyword«def» name«f»(): x.keyword + string«'#'» comment«# don't»`},
		{"a.rs", `keyword«fn» f<'a>(c: &'a u8) { string«'"'»; number«1» }`},
		{"A.SQL", `keyword«SELECT» string«'--'» keyword«from» t comment«-- why»`},
		{"a.json", `{type«"a"»: [string«"b\""», keyword«null»]}`},
		{"dir.d/Makefile", `echo type«$(CC)» $# comment«# it's»`},
		{"a.yml", `type«url»: http://host/#top comment«# there»`},
	} {
		code := regexp.MustCompile(`[a-z]+«|»`).ReplaceAllString(c.want, "")
		rig.Same(t, c.path, eval[string](w.tab, js(marked, c.path, code)), c.want)
	}
}
