package browser

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/util/proc"
)

// TestMain lets the test binary stand in for a gateway that has a tab open.
func TestMain(m *testing.M) {
	root := os.Getenv("BROWSER_TEST_ROOT")
	if root != "" {
		b := New(optionsUnder(root))
		b.guard = guard{
			allowed:  func() []config.HostRule { return rules("127.0.0.1") },
			lookup:   loopbackOnly,
			upstream: http.ProxyURL(nil),
		}
		_, err := b.Open(context.Background(), "a", os.Getenv("BROWSER_TEST_URL"))
		fmt.Println(err)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	os.Exit(m.Run())
}

func TestOwnersAreKeptApart(t *testing.T) {
	r := newRig(t)
	r.page("/set", `<script>document.cookie = "who=a"</script>`)
	r.mux.HandleFunc("/get", func(w http.ResponseWriter, request *http.Request) {
		fmt.Fprintf(w, "[%s]", request.Header.Get("Cookie"))
	})
	cookies := func(owner string) string { return r.text(owner, r.openPath(owner, "/get").Tab) }

	first := r.openPath("a", "/set")
	a, b := cookies("a"), cookies("b")
	if a != "[who=a]" || b != "[]" {
		t.Errorf("a sent %s and b sent %s", a, b)
	}
	_, _, readErr := r.Read(t.Context(), "b", first.Tab)
	_, pictureErr := r.Screenshot(t.Context(), "b", first.Tab)
	for _, err := range []error{
		readErr, pictureErr, r.Close(t.Context(), "b", first.Tab), r.Close(t.Context(), "c", ""),
	} {
		if !errors.Is(err, ErrNoTab) {
			t.Errorf("another owner's tab gave %v", err)
		}
	}

	must(t, r.CloseAll("a"))
	if r.pages() != 1 || r.text("b", "") != "[]" {
		t.Errorf("%d pages are left, want b's", r.pages())
	}
	left := cookies("a")
	if left != "[]" {
		t.Errorf("after closing all, a sent %s", left)
	}
}

func TestChromiumRunsOnlyWhileATabIsOpen(t *testing.T) {
	r := newRig(t)
	must(t, r.CloseAll("a"))
	if _, err := os.Stat(r.root + "/pid"); err == nil {
		t.Fatal("Chromium was started with no tab")
	}
	for _, end := range []func(){func() { must(t, r.Close(t.Context(), "a", "")) }, r.Shutdown} {
		r.openPath("a", "/plain")
		processes := r.processes()
		end()
		if slices.ContainsFunc(processes, proc.Process.Alive) {
			t.Error("a process of Chromium's is left")
		}
		r.wantNoFiles()
	}
	_, err := r.try("a", "/plain")
	wantError(t, err, "shut down")
}

func TestCloseAllEndsTabsThatAreOpening(t *testing.T) {
	r := newRig(t)
	r.openPath("keeper", "/plain")
	var opens sync.WaitGroup
	for i := range 3 {
		opens.Go(func() {
			_, err := r.try("a", "/never?"+strconv.Itoa(i))
			wantError(t, err, "the tab was closed")
		})
	}
	eventually(t, "all have begun, and one is loading", func() bool {
		return r.requests("/never") > 0 && len(r.where(func(t *tab) bool { return t.owner == "a" })) == 3
	})
	must(t, r.CloseAll("a"))
	if r.pages() != 1 || r.text("keeper", "") != "plain" {
		t.Errorf("%d pages are left, want 1", r.pages())
	}
	opens.Wait()
}

func TestAStartThatHangsOrFails(t *testing.T) {
	r := newRig(t)
	r.script("chromium", "echo no libnss3 >&2; exit 1")
	_, err := r.try("a", "/plain")
	wantError(t, err, "no libnss3")

	r.script("chromium", "echo $$ >"+r.root+"/pid; touch "+r.root+"/started; exec sleep 600")
	var open sync.WaitGroup
	open.Go(func() {
		_, err := r.try("a", "/plain")
		wantError(t, err, "the tab was closed")
	})
	eventually(t, "it has started", func() bool { _, err := os.Stat(r.root + "/started"); return err == nil })
	p := r.process()
	must(t, r.CloseAll("owner with no tabs"))
	must(t, r.CloseAll("a"))
	if p.Alive() {
		t.Error("the process is left")
	}
	open.Wait()
	r.wantNoFiles()
}

func TestTabsAreLimited(t *testing.T) {
	b := New(Options{Dir: t.TempDir()})
	for i := range maxTabs {
		_, err := b.reserve(strconv.Itoa(i / maxOwnerTabs))
		must(t, err)
	}
	_, err := b.Open(t.Context(), "0", "http://127.0.0.1/")
	wantError(t, err, "a session may have 8 tabs open")
	_, err = b.Open(t.Context(), "new", "http://127.0.0.1/")
	wantError(t, err, "all sessions together may have 32")
	must(t, b.CloseAll("0"))
	_, err = b.reserve("new")
	must(t, err)
}

func TestRecoversFromCrashes(t *testing.T) {
	r := newRig(t)
	lost := func(owner string) func() bool {
		return func() bool {
			_, _, err := r.Read(t.Context(), owner, "")
			return errors.Is(err, ErrNoTab)
		}
	}
	r.openPath("a", "/plain")
	r.openPath("b", "/plain")
	tab, err := r.find("b", "")
	must(t, err)
	_, _ = cdp.Call(tab.life, tab.session, page.Crash, cdp.Empty{})
	eventually(t, "the crashed tab is dropped", lost("b"))
	text := r.text("a", "")
	if text != "plain" {
		t.Errorf("the other tab has %q", text)
	}

	processes := r.processes()
	must(t, r.process().Signal(syscall.SIGKILL))
	page := r.openPath("b", "/plain")
	if page.Title != "Plain" {
		t.Errorf("after the crash, opened %+v", page)
	}
	eventually(t, "the old tab is dropped", lost("a"))
	r.Shutdown()
	eventually(t, "the old processes are gone", func() bool {
		return !slices.ContainsFunc(processes, proc.Process.Alive)
	})
	r.wantNoFiles()
}

func TestChromiumDiesWithAKilledGateway(t *testing.T) {
	r := newRig(t)
	self, err := os.Executable()
	must(t, err)
	gateway := exec.CommandContext(t.Context(), self)
	gateway.Env = append(os.Environ(), "BROWSER_TEST_ROOT="+r.root, "BROWSER_TEST_URL="+r.site.URL+"/plain")
	_, err = gateway.StdinPipe()
	must(t, err)
	out, err := gateway.StdoutPipe()
	must(t, err)
	must(t, gateway.Start())
	line, _ := bufio.NewReader(out).ReadString('\n')
	if line != "<nil>\n" {
		t.Fatalf("the gateway said %q", line)
	}
	processes := r.processes()
	must(t, gateway.Process.Kill())
	_ = gateway.Wait()
	eventually(t, "Chromium is gone", func() bool { return !slices.ContainsFunc(processes, proc.Process.Alive) })

	r.openPath("a", "/plain")
	r.Shutdown()
	r.wantNoFiles()
}
