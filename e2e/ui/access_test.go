package ui_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// installed is a world with no browser.
func installed(t *testing.T) world {
	r := rig.New(t)
	r.Config("")
	return world{r, &tab{t: t, base: r.Endpoint().URL}}
}

// httpClient speaks HTTP as a browser would, or as one would not.
type httpClient struct {
	world
	key string
}

type answer struct {
	status  int
	header  http.Header
	cookies []*http.Cookie
	body    string
}

func (w world) signIn() httpClient {
	w.t.Helper()
	return httpClient{w, rig.SignIn(w.t, w.Start("ui", "--print")).Key}
}

func (v httpClient) get(path string, headers ...string) answer {
	v.t.Helper()
	return v.send(http.MethodGet, path, headers...)
}

func (v httpClient) send(method, path string, headers ...string) answer {
	v.t.Helper()
	r, err := http.NewRequestWithContext(v.t.Context(), method, v.base+path, nil)
	if err != nil {
		v.t.Fatal(err)
	}
	r.Header.Set("X-Errand-Key", v.key)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
		if name == "Host" {
			r.Host = value
		}
	}
	response, err := http.DefaultTransport.RoundTrip(r)
	if err != nil {
		v.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		v.t.Fatal(err)
	}
	return answer{response.StatusCode, response.Header, response.Cookies(), string(body)}
}

// stall opens a stream, and reads no more than its first byte.
func (v httpClient) stall(path string) {
	v.t.Helper()
	host := strings.TrimPrefix(v.base, "http://")
	conn, err := new(net.Dialer).DialContext(v.t.Context(), "tcp", host)
	if err == nil {
		v.t.Cleanup(func() { conn.Close() })
		_ = conn.(*net.TCPConn).SetReadBuffer(1)
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\nAccept: text/event-stream\r\nX-Errand-Key: %s\r\n\r\n",
			path, host, v.key)
		_, err = conn.Read(make([]byte, 1))
	}
	if err != nil {
		v.t.Fatal(err)
	}
}

func TestALinkWorksOnce(t *testing.T) {
	t.Parallel()
	stranger := httpClient{world: installed(t)}
	printed := stranger.Run("ui", "--print")
	if !regexp.MustCompile(`^http://\S+\n$`).MatchString(printed) ||
		strings.Contains(printed, stranger.Endpoint().Token) {
		t.Fatalf("ui --print printed %q", printed)
	}
	link := strings.TrimPrefix(strings.TrimSpace(printed), stranger.base)
	rig.Same(t, "under another name", stranger.send(http.MethodPost, link, "Host: other.example").status, 401)
	rig.Same(t, "a chat app's preview", stranger.get(link, "Accept: text/html").status, 200)
	first := httpClient{stranger.world, rig.SignIn(t, stranger.base+link).Key}
	cookie := first.get("/ui/tasks").cookies[0]
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || cookie.Secure {
		t.Errorf("the cookie is %+v", cookie)
	}
	rig.Same(t, "the second time", stranger.send(http.MethodPost, link).status, 401)

	const proxy = "desk.example.ts.net"
	link = strings.TrimPrefix(stranger.Start("ui", "--print", "--url", "https://"+proxy+"/"), "https://"+proxy)
	key := rig.Decode[rig.Browser](t, stranger.send(http.MethodPost, link, "Host: "+proxy).body).Key
	behind := httpClient{stranger.world, key}
	rig.Same(t, "behind TLS, the cookie is secure", behind.get("/ui/tasks", "Host: "+proxy).cookies[0].Secure, true)
	rig.Same(t, "through the proxy", behind.get("/ui/tasks", "Host: "+proxy, "Origin: https://"+proxy).status, 200)
	rig.Same(t, "around the proxy", behind.get("/ui/tasks").status, 401)

	for _, bad := range []string{"desk", "ftp://desk", "https://desk/errand", "https://me:pw@desk"} {
		rig.Same(t, "the exit code for "+bad, stranger.Try("ui", "--print", "--url", bad).Code, 1)
	}
	inside := stranger.Wait(stranger.Start("run", "--", "errand ui --print"))
	rig.Same(t, "a task cannot sign in", strings.Contains(inside.Error, "refused"), true)
}

func TestUIOpensTheBrowser(t *testing.T) {
	t.Parallel()
	v := httpClient{world: installed(t)}
	result := v.Try("ui")
	if !strings.Contains(result.Stderr, "no display") || !strings.HasPrefix(result.Stdout, v.base) {
		t.Errorf("with no display: %+v", result)
	}
	opener := filepath.Join(v.Dir, "browser")
	if err := os.WriteFile(opener, []byte("#!/bin/sh\nprintf %s \"$1\" >link.new; mv link.new link\n"),
		0o700); err != nil {
		t.Fatal(err)
	}
	v.Env = append(v.Env, "BROWSER="+opener)
	rig.Same(t, "the output", v.Run("ui"), "")
	var link []byte
	rig.Eventually(t, "the browser has its link", func() bool {
		link, _ = os.ReadFile(filepath.Join(v.Dir, "link"))
		return link != nil
	})
	rig.Same(t, "the link", v.send(http.MethodPost, strings.TrimPrefix(string(link), v.base)).status, 200)
}

func TestNothingIsServedOrChangedForAStranger(t *testing.T) {
	t.Parallel()
	v := installed(t).signIn()
	id := v.gated("private", "true")
	at := "/ui/tasks/" + id
	const noKey = "X-Errand-Key: "
	opener := v.get("/ui/tasks", noKey, "Accept: text/html").body
	rig.Lacks(t, opener, "private", "<body")
	for _, path := range []string{
		"/ui/tasks", at, at + "/log", at + "/input", at + "/files/a.png", "/ui/chat", "/ui/sessions/main",
		"/ui/new", "/ui/cron/new", "/ui/cron/times",
		"/ui/flows", "/ui/cron", "/ui/health",
	} {
		rig.Same(t, path+" for a browser that goes there", v.get(path, noKey, "Accept: text/html").body, opener)
		for who, headers := range map[string][]string{
			"no key": {noKey}, "no key, for a stream": {noKey, "Accept: text/event-stream"},
			"no key, for the opener": {noKey, "Accept: text/html", "X-Errand-Opener: 1"},
			"a changed key":          {noKey + v.key + "A"},
			"another host":           {"Host: other.example"},
		} {
			got := v.get(path, headers...)
			if got.status != 401 || strings.Contains(got.body, "private") {
				t.Errorf("%s with %s: %d %s", path, who, got.status, got.body)
			}
		}
		rig.Same(t, path+" from another origin", v.get(path, "Origin: http://127.0.0.1:1").status, 403)
		rig.Same(t, path+" within another site's page",
			v.get(path, "Sec-Fetch-Site: same-site", "Sec-Fetch-Dest: image").status, 403)
	}
	rig.Same(t, "the API with a key", v.get("/v1/tasks").status, 401)
	rig.Same(t, "a way out of the icons", v.get("/ui/icons/../static/app.js", noKey).status, 404)
	policy := v.get("/ui/tasks").header.Get("Content-Security-Policy")
	if !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}

	for _, path := range []string{
		at + "/cancel", at + "/answer", at + "/rerun", at + "/resend", at + "/dismiss", at + "/notify",
		"/ui/chat", "/ui/health/apply", "/ui/signout", "/ui/flows/x/cancel", "/ui/flows/x/resume", "/ui/cron/x/run",
		"/ui/cron/x/enable", "/ui/cron/x/disable", "/ui/signout/everywhere",
		"/ui/new", at + "/reply", "/ui/cron/new", "/ui/cron/x/edit", "/ui/cron/x/remove",
	} {
		rig.Same(t, path+" with no key", v.send(http.MethodPost, path, noKey).status, 401)
		rig.Same(t, path+" from another origin",
			v.send(http.MethodPost, path, "Origin: http://other.example").status, 403)
	}
	rig.Same(t, "a cancel by GET", v.get(at+"/cancel").status, 404)
	rig.Same(t, "the cancel so far", v.Show(id).CancelRequestedAt, 0)
	rig.Same(t, "a proper cancel", v.send(http.MethodPost, at+"/cancel", "Origin: "+v.base).status, 200)
	rig.Same(t, "the status", v.Wait(id).Status, task.Cancelled)

	for path, status := range map[string]int{
		"/ui/tasks?status=nope": 400, "/ui/tasks?after=nope": 400, "/ui/tasks?agent=" + strings.Repeat("x", 300): 400,
		"/ui/tasks?batch=nope": 404, "/ui/queues?queue=nope": 404, "/ui/usage?zone=nope": 200,
		"/ui/tasks?q=%00%ff%25&agent=%00": 200,
		"/ui/cron?from=-1":                400, "/ui/cron/nope": 404, "/ui/flows?status=nope": 400,
		"/ui/flows/nope": 404,
		"/ui/tasks/nope": 404, "/ui/sessions/nope": 404, "/ui/chat?session=agent:nope:main": 400,
		at + "/files/..%2f..%2fgateway.token": 404,
	} {
		rig.Same(t, path, v.get(path).status, status)
	}
}

func TestSigningOutAndInAndInstalling(t *testing.T) {
	atBothWidths(t, func(t *testing.T, w world) {
		manifest, err := chromedp.Call(w.ctx, page.GetAppManifest, page.GetAppManifestParams{})
		if err != nil || len(manifest.Errors) > 0 || !strings.Contains(manifest.Data, "standalone") {
			t.Fatalf("the manifest is %+v: %v", manifest, err)
		}
		verdict, err := chromedp.Call(w.ctx, page.GetInstallabilityErrors, cdp.Empty{})
		for _, e := range verdict.InstallabilityErrors {
			if e.ErrorID != "in-incognito" { // As each test's window is.
				t.Errorf("it cannot be installed: %+v (%v)", e, err)
			}
		}
		for _, icon := range regexp.MustCompile(`/ui/icons/[\w.]+`).FindAllString(manifest.Data+
			eval[string](w.tab, "document.head.innerHTML"), -1) {
			rig.Same(t, icon, httpClient{world: w}.get(icon).status, 200)
		}

		w.tolerate("404")
		w.do(chromedp.Navigate(w.base + "/ui/tasks/nope"))
		w.sees("main", "No task matches")
		w.inspect("not-found")
		w.open("/ui/health")
		w.tolerate("401")
		w.press("#sign-out", "")
		w.sees("h1", "Sign in")
		w.inspect("sign-in")
		w.press("#code", "")
		w.until(`document.activeElement.id === 'code'`)
		w.keys(w.Start("ui", "--print") + kb.Enter)
		w.at("/ui/health")
	})
}
