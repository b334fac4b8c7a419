package ui_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/errand-run/errand/internal/testkit/rig"
)

// markPage and stillMarked tell whether a page has been loaded anew.
func (b *tab) markPage() { eval[bool](b, "window.marked = true") }

func (b *tab) stillMarked() bool { return eval[bool](b, "window.marked === true") }

// hide has the page give up its stream, as it does in a tab that is not in front.
func (b *tab) hide() {
	eval[bool](b, `Object.defineProperty(document, 'hidden', {value: true})
		document.dispatchEvent(new Event('visibilitychange'))`)
}

func (b *tab) seesOnlySignIn() {
	b.t.Helper()
	b.sees("h1", "Sign in")
	rig.Lacks(b.t, eval[string](b, "document.documentElement.outerHTML"), "private")
}

func TestSigningOutEndsTheSignInInEveryWindow(t *testing.T) {
	w := start(t, desk)
	id := w.gated("private", "true")
	visible, hidden := w.anotherWindow(), w.anotherWindow()
	elsewhere := w
	elsewhere.openBrowser(t, desk)
	for _, window := range []*tab{w.tab, visible, hidden, elsewhere.tab} {
		window.tolerate("401")
		window.open("/ui/tasks/" + id)
		window.sees("h1", "private")
	}
	hidden.hide()
	stolen := httpClient{w, eval[string](w.tab, "localStorage.signInKey")}

	// A second link leaves the tabs that are open as they are.
	visible.markPage()
	w.do(chromedp.Navigate(w.Start("ui", "--print")))
	w.at("/ui/tasks")
	visible.press("#cancel", "")
	visible.sees("#head .status", "Cancelled")
	rig.Same(t, "the other tab was left alone", visible.stillMarked(), true)
	rig.Same(t, "the first key, after a second link", stolen.get("/ui/tasks").status, 200)

	w.open("/ui/health")
	w.press("#sign-out", "")
	for _, window := range []*tab{w.tab, visible, hidden} {
		window.seesOnlySignIn()
	}
	w.back()
	w.until(`location.pathname === '/ui/tasks'`)
	w.seesOnlySignIn()
	rig.Same(t, "the old key starts work", stolen.send(http.MethodPost, "/ui/tasks/"+id+"/rerun").status, 401)
	elsewhere.open("/ui/tasks/" + id)

	// The link leads to the address that was asked for, and the other tabs go back to theirs.
	w.do(chromedp.Navigate(w.base + "/ui/tasks?status=cancelled#main"))
	w.seesOnlySignIn()
	w.do(chromedp.Navigate(w.Start("ui", "--print")))
	w.at("/ui/tasks?status=cancelled#main")
	visible.at("/ui/tasks/" + id)

	w.open("/ui/health")
	w.press("#sign-out-everywhere", "")
	for _, window := range []*tab{w.tab, visible, elsewhere.tab} {
		window.seesOnlySignIn()
	}
	for _, pasted := range []string{"not a link", w.Start("ui", "--print")} {
		elsewhere.sees("h1", "Sign in")
		elsewhere.press("#code", "")
		elsewhere.keys(pasted + kb.Enter)
		elsewhere.until(`/has been used|private/.test(document.body.innerText)`)
	}
	elsewhere.at("/ui/tasks/" + id)
}

func TestSigningOutLeavesNothingThatWasTyped(t *testing.T) {
	w := start(t, desk)
	other := w.anotherWindow()
	const stored = `JSON.stringify([{...localStorage}, {...sessionStorage}])`
	for _, window := range []*tab{w.tab, other} {
		window.tolerate("401")
		window.open("/ui/new")
		window.sees("form[data-ready]")
		window.press("#command", "")
		window.keys("private draft")
		window.until(stored + `.includes('private draft')`)
	}
	other.open("/ui/chat")
	other.press("#say textarea", "")
	other.keys("private message")
	other.until(stored + `.includes('private message')`)
	other.hide()

	w.open("/ui/health")
	w.press("#sign-out", "")
	for _, window := range []*tab{w.tab, other} {
		window.seesOnlySignIn()
		rig.Lacks(t, eval[string](window, stored), "private")
	}
}

func TestAServerOnAnotherPortGetsNothingOfUse(t *testing.T) {
	w := start(t, desk)
	id := w.ended("run", "--label", "private", "--", "echo private")
	at := "/ui/tasks/" + id
	w.open(at)
	download := strings.TrimPrefix(eval[string](w.tab, "download.href"), w.base)

	// It records what Chromium sends, and then overwrites each cookie and adds another of its name.
	// It answers only once the test has the record, so the script that leads here returns before its page is gone.
	received := make(chan http.Header)
	other := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/ui/preview" {
			return
		}
		for _, c := range r.Cookies() {
			http.SetCookie(answer, &http.Cookie{Name: c.Name, Value: "overwritten", Path: "/ui"})
			http.SetCookie(answer, &http.Cookie{Name: c.Name, Value: "added", Path: "/ui/tasks"})
		}
		fmt.Fprint(answer, "<h1>A preview</h1>")
		select {
		case received <- r.Header:
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(other.Close)
	eval[bool](w.tab, js("location.assign(%s); true", other.URL+"/ui/preview"))
	header := rig.Receive(t, "the other server has a request", received)
	w.sees("h1", "A preview")
	rig.Same(t, "what its page finds in storage", eval[int](w.tab, "localStorage.length + sessionStorage.length"), 0)
	rig.Same(t, "the referrer", header.Get("Referer"), "")
	cookies, err := http.ParseCookie(header.Get("Cookie"))
	if err != nil || len(cookies) != 1 {
		t.Fatalf("Chromium sent the cookies %v (%v), so this test shows nothing", cookies, err)
	}

	replay := httpClient{world: w}
	cookie, value := "Cookie: "+header.Get("Cookie"), cookies[0].Value
	for _, more := range [][]string{
		nil, {"Accept: text/html"}, {"Accept: text/event-stream"}, {"Accept: text/html", "X-Errand-Opener: 1"},
		{"X-Errand-Key: " + value}, {"Authorization: Bearer " + value},
	} {
		headers := append([]string{cookie, "Origin: " + w.base, "Sec-Fetch-Site: same-origin"}, more...)
		for _, path := range []string{
			"/ui/tasks", at, at + "/log", at + "/input", at + "/files/a.png", at + "/log?grant=" + value, "/v1/tasks",
		} {
			got := replay.get(path, headers...)
			isOpener := strings.Contains(got.body, "opener.js")
			if got.status != 401 && got.status != 403 && !isOpener || strings.Contains(got.body, "private") {
				t.Errorf("%s with %q: %d %.200s", path, more, got.status, got.body)
			}
		}
		for _, path := range []string{at + "/rerun", "/ui/signin", "/ui/signout"} {
			rig.Same(t, fmt.Sprint(path, more), replay.send(http.MethodPost, path, headers...).status, 401)
		}
	}
	rig.Same(t, "the tasks", len(w.Tasks()), 1)

	// A file's address is of no use without the cookie, and with it opens nothing else.
	rig.Same(t, "the address with the cookie", replay.get(download, cookie).body, "private\n")
	rig.Same(t, "the address alone", replay.get(download, "Accept: text/html").status, 403)
	granted, _ := url.Parse(download)
	for _, path := range []string{at + "?", at + "/input?", at + "/log?transcript&"} {
		rig.Same(t, "its grant for "+path, replay.get(path+granted.RawQuery, cookie).status, 403)
	}

	// The browser is still signed in, and gets its cookie back.
	w.back()
	w.at(at)
	w.sees("#log", "private")
	rig.Same(t, "the download", eval[string](w.tab, `fetch(download.href).then(r => r.text())`), "private\n")
	w.do(chromedp.Navigate(w.base + at + "/input"))
	w.sees("pre", "echo private")

	w.tolerate("401")
	w.open("/ui/health")
	w.press("#sign-out", "")
	w.seesOnlySignIn()
	rig.Same(t, "the address with the cookie, once signed out", replay.get(download, cookie).status, 401)
}

func TestAPageOpensAsIfItWereSentWhole(t *testing.T) {
	w := start(t, phone)
	var tasks []past
	for i := range 40 {
		tasks = append(tasks, past{label: fmt.Sprint("Task ", i), runtime: "cli", status: "succeeded"})
	}
	w.remember(tasks...)
	w.open("/ui/tasks?status=succeeded")
	w.until(`performance.getEntriesByName('first-contentful-paint').length`)
	rig.Same(t, "the first paint has the page", eval[bool](w.tab, `performance.getEntriesByName('first-paint')[0]
		.startTime >= performance.getEntriesByType('resource').find(e => e.name.endsWith('base.css')).responseEnd`),
		true)
	rig.Same(t, "the document's mode and language",
		eval[string](w.tab, `document.compatMode + ' ' + document.documentElement.lang`), "CSS1Compat en")

	eval[bool](w.tab, "scrollTo(0, 600); true")
	w.until("scrollY === 600")
	w.markPage()
	w.reload()
	w.until("!window.marked && scrollY === 600")
	w.open("/ui/flows")
	w.back()
	w.at("status=succeeded")
	w.until("scrollY === 600")
}
