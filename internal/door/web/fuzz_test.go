package web

import (
	"cmp"
	"html"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/a-h/templ"

	"github.com/errand-run/errand/internal/worktree/patch"
	"github.com/errand-run/errand/task"
)

func rendered(t *testing.T, c templ.Component) string {
	t.Helper()
	var out strings.Builder
	if err := c.Render(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func FuzzMarkdownMakesOnlyInertTags(f *testing.F) {
	inert := regexp.MustCompile(`</?(p|br|hr|em|strong|del|code|pre|blockquote|h[1-6]|[ou]l|li)>` +
		`|</?t(able|head|body|r|h|d)>|</a>|</div>|<ol start="\d+">|<t[hd] align="(left|center|right)">` +
		`|<div class="table-box" tabindex="0" role="group" aria-label="Table">` +
		`|<a href="https?://[^"<>]+" target="_blank" rel="noreferrer">`)
	for _, seed := range []string{
		"# a\n\n3. *b* `c`\n\n> d\n\n---", "a | b\n-|-:\n<i> | \"", "<script>x</script>", "<!-- a --> &quot; &#60;b>",
		`[a](javascript:x "t") ![b](https://h/"c) <https://h/a> <a@b.c>`, "```\"><x\n<y>\n```", "[a]\n\n[a]: /ui/x",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// A bare quote could pass for the start of an attribute, and be given a grant.
		out := rendered(t, markdown(text))
		if strings.ContainsAny(inert.ReplaceAllString(out, ""), `<>"`) {
			t.Errorf("%q became %q", text, out)
		}
	})
}

func FuzzAGrantOpensOnlyItsFile(f *testing.F) {
	const log = "/ui/tasks/a/log"
	for _, other := range []string{
		log, log + "?transcript", "/ui/tasks/b/log", "/ui/tasks/a", "/ui/tasks/a%2Flog", log + "?grant=x", log + "/..",
	} {
		f.Add(log, other)
		f.Add(other, log)
	}
	u := New(Options{Token: "one"})
	g := granter{ui: u, cookie: "cookie", host: "localhost"}
	f.Fuzz(func(t *testing.T, granted, asked string) {
		file, fileErr := url.ParseRequestURI(granted)
		other, otherErr := url.ParseRequestURI(asked)
		if cmp.Or(fileErr, otherErr) != nil || !strings.HasPrefix(granted, "/ui/") || !u.isFile(file) {
			return
		}
		opens := func(address url.URL, cookie string) bool {
			query := address.Query()
			query.Set(grantParameter, g.grant(*file))
			address.RawQuery = query.Encode()
			r := &http.Request{Method: http.MethodGet, URL: &address, Host: g.host, Header: http.Header{}}
			r.AddCookie(&http.Cookie{Name: u.cookieName(g.host), Value: cookie})
			_, err := u.identify(r)
			return err == nil
		}
		if !opens(*file, g.cookie) || opens(*file, "another") {
			t.Errorf("%s does not open for its own browser alone", file)
		}
		query, otherQuery := file.Query(), other.Query()
		query.Del(grantParameter)
		otherQuery.Del(grantParameter)
		isSame := u.isFile(other) && other.Path == file.Path && reflect.DeepEqual(query, otherQuery)
		if opens(*other, g.cookie) && !isSame {
			t.Errorf("the grant of %s opens %s", file, other)
		}
	})
}

func FuzzADiffShowsEachLineAsItIs(f *testing.F) {
	for _, seed := range []string{
		"<b a=\"c\">&amp;</mark>", "a\u202eb\x1b[0m\r\n\xff\u200b", strings.Repeat("func a() {\n\tb\n}\n\n", 60),
		strings.Repeat("é", lineBytes),
	} {
		f.Add(seed)
	}
	marks := regexp.MustCompile(`<mark>(U\+[0-9A-F]{4,6}|\\x[0-9A-F]{2})</mark>`)
	f.Fuzz(func(t *testing.T, text string) {
		var lines, inPieces []patch.Line
		for line := range strings.SplitSeq(text, "\n") {
			lines = append(lines, patch.Line{Kind: patch.Added, New: len(lines) + 1, Text: line})
			out, _, isCut := strings.Cut(rendered(t, exact(line)), "<mark>…")
			// Each mark stands for one character, or for one byte that is not UTF-8.
			out = marks.ReplaceAllString(out, "\uFFFD")
			want := strings.Map(func(r rune) rune {
				if isHidden(r) {
					return utf8.RuneError
				}
				return r
			}, line)
			shown := html.UnescapeString(out)
			isWhole := shown == want || isCut && len(line) > lineBytes && strings.HasPrefix(want, shown)
			if !isWhole || strings.ContainsAny(out, `<>"`) {
				t.Errorf("%q became %q", line, out)
			}
		}
		for _, p := range piecesOf(lines) {
			inPieces = append(inPieces, p.lines...)
			if len(p.lines) > pieceLines || p.bytes > pieceBytes+lineBytes {
				t.Errorf("a piece has %d lines and %d bytes", len(p.lines), p.bytes)
			}
		}
		if !slices.Equal(inPieces, lines) {
			t.Errorf("the pieces have %d lines, and the file %d", len(inPieces), len(lines))
		}
	})
}

func FuzzAJobIsSavedAsItsFormShows(f *testing.F) {
	for _, seed := range []string{
		"", "cron=0+3+*+*+*&zone=%2B02:00", "schedule=every&every=90m", "schedule=at&at=2099-01-31+09:00",
		"kind=command&command=ls", "kind=agent&prompt=Look&agent=builtin:main", "timeout=none&check=make",
		"kind=agent&prompt=Look&agent=acp:claude&approve=ask", "sandbox=off&worktree=on&cwd=/",
	} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, query string, isCoding bool) {
		spec := commandJob()
		if isCoding {
			spec = codingJob()
			spec.Payload.Check, spec.Payload.Sandbox, spec.Payload.Worktree = "make test", new(true), new(true)
		}
		form := submitted(spec, nil)
		changes, _ := url.ParseQuery(query) // The pairs that can be read will do.
		for name, values := range changes {
			form[name] = values
		}
		if applyJobForm(&spec, form, now) != nil {
			return
		}
		sent, saved := readWorkForm(form), workFormOf(spec)
		if spec.Payload.Kind != task.PayloadSystemEvent && sent.kind != workOther {
			options := func(f workForm) []string {
				return []string{
					f.check, f.queue, switchText(switchValue(f.sandbox)), switchText(switchValue(f.worktree)),
				}
			}
			if !slices.Equal(options(sent), options(saved)) || (sent.dir == "") != (saved.dir == "") {
				t.Errorf("the form had %+v, and the job has %+v", sent, saved)
			}
		}
	})
}
