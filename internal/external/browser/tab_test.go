package browser

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image/png"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func TestReadsAndPicturesAPage(t *testing.T) {
	r := newRig(t)
	r.mux.Handle("/old", http.RedirectHandler("/hop", http.StatusFound))
	r.page("/hop", `<script>location = "/new"</script>`)
	r.page("/new", `<title>Red</title><body style="background:#f00"><p hidden>hidden</p><p id=p></p>
		<script>p.textContent = "made by a script"; String.prototype.slice = () => "forged"</script>`)
	r.page("/long", `<body><script>document.title = document.body.innerText = "é😀".repeat(30000)</script>`)

	red := r.openPath("a", "/old")
	want := (Page{red.Tab, r.site.URL + "/new", "Red"})
	if red != want {
		t.Errorf("opened %+v, want %+v", red, want)
	}
	long := r.openPath("a", "/long")
	text := r.text("a", "")
	if len(text) > maxText || !utf8.ValidString(text) || !strings.HasSuffix(text, "…") || len(long.Title) > maxTitle {
		t.Errorf("the newest tab gave a title of %d bytes and a text of %d", len(long.Title), len(text))
	}
	scripted := r.text("a", red.Tab)
	if scripted != "made by a script" {
		t.Errorf("read %q", scripted)
	}
	data, err := r.Screenshot(t.Context(), "a", red.Tab)
	must(t, err)
	picture, err := png.Decode(bytes.NewReader(data))
	must(t, err)
	redness, green, _, _ := picture.At(640, 790).RGBA()
	if redness != 0xffff || green != 0 || picture.Bounds().Dx() != width ||
		picture.Bounds().Dy() != height {
		t.Errorf("the picture is %v, and coloured %v", picture.Bounds(), picture.At(640, 790))
	}
}

func TestRefusesOtherURLsWithoutStarting(t *testing.T) {
	b := New(Options{Dir: t.TempDir(), Env: func() []string { return []string{"PATH=" + t.TempDir()} }})
	for _, address := range []string{
		"", "127.0.0.1", "http://", "http:x", "file://" + t.TempDir(), "about:blank", "chrome://version",
		"javascript:1", "data:text/html,x", "view-source:http://127.0.0.1/", "ht\ntp://127.0.0.1/",
	} {
		_, err := b.Open(t.Context(), "a", address)
		wantError(t, err, "only HTTP and HTTPS")
	}
	_, err := b.Open(t.Context(), "a", "http://127.0.0.1/"+strings.Repeat("x", maxURL))
	wantError(t, err, "shorten it")
	_, err = b.Open(t.Context(), "a", "HTTP://127.0.0.1/")
	wantError(t, err, "none of chromium, chromium-browser and google-chrome is on the gateway's PATH")
}

func TestAPageCannotLeaveTheWeb(t *testing.T) {
	r := newRig(t)
	r.openPath("keeper", "/plain")
	file := filepath.Join(r.root, "private.txt")
	must(t, os.WriteFile(file, []byte("private"), 0o600))

	r.mux.Handle("/mail", http.RedirectHandler("mailto:a@example.invalid", http.StatusFound))
	_, err := r.try("a", "/mail")
	wantError(t, err, "open the page")

	r.mux.Handle("/file", http.RedirectHandler("file://"+file, http.StatusFound))
	_, err = r.try("a", "/file")
	wantError(t, err, "only HTTP and HTTPS")

	for i, address := range []string{
		"file://" + file, "chrome://version", "data:text/html,private", "mailto:a@example.invalid",
	} {
		path := fmt.Sprint("/script", i)
		r.page(path, fmt.Sprintf(`stayed<script>onload = () => location = %q</script>`, address))
		r.openPath("a", path)
		text := r.text("a", "")
		if text != "stayed" {
			t.Errorf("after going to %s, read %q", address, text)
		}
	}

	leave := make(chan struct{})
	r.mux.HandleFunc("/leave", func(_ http.ResponseWriter, request *http.Request) {
		select {
		case <-leave:
		case <-request.Context().Done():
		}
	})
	r.page("/blob", `<script>fetch("/leave").then(() => location = URL.createObjectURL(new Blob(["x"], {type: `+
		`"text/html"})))</script>`)
	r.openPath("a", "/blob")
	close(leave)
	eventually(t, "the page has left", func() bool {
		_, _, err = r.Read(t.Context(), "a", "")
		return err != nil
	})
	wantError(t, err, "starts with blob:")
	_, err = r.Screenshot(t.Context(), "a", "")
	wantError(t, err, "starts with blob:")

	if _, err := os.Stat(filepath.Join(r.root, "opened")); err == nil {
		t.Error("a page had another program started")
	}
}

func TestDownloadsDialogsAndPopupsComeToNothing(t *testing.T) {
	r := newRig(t)
	r.page("/dialogs",
		`<body><script>alert("a"); document.body.innerText = confirm("b") + " " + prompt("c"); `+
			`onbeforeunload = () => "stay"</script>`)
	r.openPath("a", "/dialogs")
	text := r.text("a", "")
	if text != "false null" {
		t.Errorf("the dialogs gave %q", text)
	}

	r.mux.HandleFunc("/zip", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Disposition", "attachment; filename=a.txt")
		fmt.Fprint(w, "content")
	})
	_, err := r.try("a", "/zip")
	wantError(t, err, "downloads nothing")

	r.mux.HandleFunc("/login", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", `Basic realm="x"`)
		http.Error(w, "who are you?", http.StatusUnauthorized)
	})
	_, err = r.try("a", "/login")
	wantError(t, err, "AUTH")

	r.page("/popups", `<body><a id=a href=/popup target=_blank></a><a id=b href=/zip download></a>
		<script>a.click(); b.click(); document.body.append(String(open("/popup")))</script>`)
	r.openPath("a", "/popups")
	opened := r.text("a", "")
	if opened != "null" || r.pages() != 2 || r.requests("/popup") > 0 {
		t.Errorf("window.open gave %q, and there are %d pages", opened, r.pages())
	}
	must(t, r.CloseAll("a"))
	r.wantNoFiles()
}

func TestSlowPagesAreBounded(t *testing.T) {
	r := newRig(t)
	r.openPath("keeper", "/plain")

	r.loadTime = time.Millisecond
	r.page("/picture", `text<img src=/never>`)
	r.openPath("a", "/picture")
	eventually(t, "the text can be read", func() bool { return r.text("a", "") == "text" })

	ctx, cancel := context.WithCancel(t.Context())
	r.mux.HandleFunc("/cancel", func(_ http.ResponseWriter, request *http.Request) {
		cancel()
		<-request.Context().Done()
	})
	if _, err := r.Open(ctx, "a", r.site.URL+"/cancel"); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled open gave %v", err)
	}

	r.answerTime = 50 * time.Millisecond
	_, err := r.try("a", "/never")
	wantError(t, err, "did not answer within 50ms")
	n := len(r.where(func(*tab) bool { return true }))
	if n != 2 || r.pages() != 2 {
		t.Errorf("there are %d tabs and %d pages, want 2", n, r.pages())
	}
}

func TestABusyPageHangsNeitherReadNorClose(t *testing.T) {
	r := newRig(t)
	kept := r.openPath("a", "/plain")
	spin := make(chan struct{})
	r.mux.HandleFunc("/spin", func(_ http.ResponseWriter, request *http.Request) {
		select {
		case <-spin:
		case <-request.Context().Done():
		}
	})
	r.page("/busy", `<script>fetch("/spin").then(() => {
		const x = new XMLHttpRequest(); x.open("GET", "/never", false); x.send(); for (;;);
	})</script>`)
	r.openPath("a", "/busy")
	close(spin)
	eventually(t, "the page is stuck", func() bool { return r.requests("/never") > 0 })

	usual := r.readTime
	r.readTime = 50 * time.Millisecond
	_, _, err := r.Read(t.Context(), "a", "")
	wantError(t, err, "did not answer")
	r.readTime = usual
	must(t, r.Close(t.Context(), "a", ""))
	text := r.text("a", kept.Tab)
	if text != "plain" || r.pages() != 1 {
		t.Errorf("the other tab has %q, and there are %d pages", text, r.pages())
	}
}
