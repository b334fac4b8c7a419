package browser

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/target"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/util/proc"
)

// rig is a browser, a machine for it under root, and a site.
type rig struct {
	*Browser
	t    *testing.T
	root string
	site *httptest.Server
	mux  *http.ServeMux

	mu      sync.Mutex
	seen    map[string]int
	allowed []config.HostRule
}

func optionsUnder(root string) Options {
	return Options{Dir: filepath.Join(root, "browser"), Env: func() []string {
		return []string{
			"PATH=" + root + "/bin:" + os.Getenv("PATH"), "HOME=" + root + "/home", "TMPDIR=" + root + "/tmp",
		}
	}}
}

func newRig(t *testing.T) *rig {
	t.Helper()
	program := need.Program(t, "chromium")
	// The path of t.TempDir can be too long for Chromium's socket.
	root, err := os.MkdirTemp("", "browser")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(root)) })
	for _, dir := range []string{"bin", "home", "tmp"} {
		must(t, os.Mkdir(filepath.Join(root, dir), 0o700))
	}
	r := &rig{Browser: New(optionsUnder(root)), t: t, root: root, mux: http.NewServeMux(), seen: map[string]int{}}
	r.guard = guard{allowed: r.allowedHosts, lookup: loopbackOnly, upstream: http.ProxyURL(nil)}
	// The wrapper keeps Chromium on loopback, whatever it may try.
	r.script("chromium",
		fmt.Sprintf(`echo $$ >%s/pid; exec %s --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' "$@"`, root,
			program))
	for _, opener := range []string{"xdg-open", "xdg-email"} {
		r.script(opener, `touch `+root+`/opened`)
	}
	r.site = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		r.seen[request.URL.Path]++
		r.mu.Unlock()
		r.mux.ServeHTTP(w, request)
	}))
	r.allow(r.site.Listener.Addr().String())
	r.mux.HandleFunc("/never", func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() })
	r.page("/plain", "<title>Plain</title>plain")
	t.Cleanup(r.site.Close)
	t.Cleanup(r.Shutdown)
	return r
}

// loopbackOnly stands in for DNS, so that no test can reach another machine.
func loopbackOnly(_ context.Context, _, host string) ([]netip.Addr, error) {
	if host != "127.0.0.1" && host != "localhost" && host != "intranet.test" {
		return nil, &net.DNSError{Name: host, Err: "no such host", IsNotFound: true}
	}
	return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
}

func rules(texts ...string) []config.HostRule {
	rules := make([]config.HostRule, len(texts))
	for i, text := range texts {
		if err := rules[i].UnmarshalText([]byte(text)); err != nil {
			panic(err)
		}
	}
	return rules
}

func (r *rig) allow(host string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.allowed = slices.Concat(r.allowed, rules(host))
}

func (r *rig) allowedHosts() []config.HostRule {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.allowed
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got the error %v, want one with %q", err, words)
	}
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (r *rig) script(name, body string) {
	must(r.t, os.WriteFile(filepath.Join(r.root, "bin", name), []byte("#!/bin/sh\n"+body+"\n"), 0o700))
}

func (r *rig) page(path, html string) {
	r.mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		fmt.Fprint(w, html)
	})
}

func (r *rig) requests(path string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.seen[path]
}

func (r *rig) try(owner, path string) (Page, error) {
	return r.Open(r.t.Context(), owner, r.site.URL+path)
}

func (r *rig) openPath(owner, path string) Page {
	r.t.Helper()
	page, err := r.try(owner, path)
	must(r.t, err)
	return page
}

func (r *rig) text(owner, tab string) string {
	r.t.Helper()
	_, text, err := r.Read(r.t.Context(), owner, tab)
	must(r.t, err)
	return text
}

// pages asks Chromium itself how many of the site's pages it has.
func (r *rig) pages() (n int) {
	r.t.Helper()
	r.changing.Lock()
	defer r.changing.Unlock()
	all, err := command(r.chromium, target.GetTargets, target.GetTargetsParams{})
	must(r.t, err)
	for _, info := range all.TargetInfos {
		if info.Type == "page" && strings.Contains(info.URL, r.site.URL) {
			n++
		}
	}
	return n
}

// process returns the Chromium that was started last.
func (r *rig) process() proc.Process {
	r.t.Helper()
	data, err := os.ReadFile(filepath.Join(r.root, "pid"))
	must(r.t, err)
	pid, _ := strconv.Atoi(strings.TrimSpace(string(data)))
	p, ok := proc.Find(pid)
	if !ok {
		r.t.Fatal("Chromium is not running")
	}
	return p
}

func (r *rig) processes() []proc.Process {
	r.t.Helper()
	return proc.Tree{Roots: []proc.Process{r.process()}, Mark: "HOME=" + r.root + "/home"}.Members()
}

func (r *rig) wantNoFiles() {
	r.t.Helper()
	for _, dir := range []string{"browser", "tmp", "home/Downloads", "home/.config"} {
		left, _ := os.ReadDir(filepath.Join(r.root, dir))
		if len(left) > 0 {
			r.t.Errorf("%s still has %v", dir, left)
		}
	}
}
