package ui_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
)

// The widths of the windows, in pixels. Those of the two phones have a touch screen.
const desk, phone, narrow = 1440, 390, 320

// One Chromium serves all tests, each in a window with cookies of its own.
var (
	stopChromium  = func() {}
	startChromium = sync.OnceValues(func() (context.Context, error) {
		options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU,
			chromedp.Flag("host-resolver-rules", "MAP "+proxyHost+" 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
		allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
		ctx, _ := chromedp.NewContext(allocator, chromedp.WithLogf(func(string, ...any) {}))
		stopChromium = func() { _ = chromedp.Cancel(ctx); stop() }
		return ctx, chromedp.Do(ctx)
	})
)

// tab is a page in Chromium. Its test fails if the console shows an error.
type tab struct {
	t     *testing.T
	ctx   context.Context
	width int
	base  string

	mu        sync.Mutex
	errors    []string
	tolerated []string
}

func newTab(t *testing.T, width int) *tab {
	return openTab(t, width, chromedp.WithNewBrowserContext())
}

// anotherWindow opens a window that shares this one's cookies and storage.
func (b *tab) anotherWindow() *tab {
	other := openTab(b.t, b.width, chromedp.WithExistingBrowserContext(chromedp.FromContext(b.ctx).BrowserContextID))
	other.base = b.base
	return other
}

func openTab(t *testing.T, width int, profile chromedp.ContextOption) *tab {
	need.Program(t, "chromium")
	browser, err := startChromium()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := chromedp.NewContext(browser, profile)
	b := &tab{t: t, ctx: ctx, width: width}
	t.Cleanup(func() {
		cancel()
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, text := range b.errors {
			t.Errorf("in the console: %s", text)
		}
	})
	b.resize(width)
	b.theme("light")
	messages := chromedp.Console(ctx)
	go func() {
		for m, err := range messages {
			if err == nil && (m.Type == chromedp.ConsoleError || m.IsException()) {
				b.note(m.Text + " " + m.URL)
			}
		}
	}()
	return b
}

func (b *tab) resize(width int) {
	b.t.Helper()
	b.width = width
	if width == desk {
		b.do(chromedp.EmulateViewport(desk, 900))
		return
	}
	heights := map[int]int64{phone: 844, narrow: 568}
	b.do(chromedp.EmulateViewport(int64(width), heights[width], chromedp.EmulateMobile, chromedp.EmulateTouch))
}

func (b *tab) note(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, part := range b.tolerated {
		if strings.Contains(text, part) {
			return
		}
	}
	b.errors = append(b.errors, text)
}

// tolerate names an error that the test is about to cause.
func (b *tab) tolerate(part string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tolerated = append(b.tolerated, part)
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// theme also stills the spinners, which are costly to draw with no GPU.
func (b *tab) theme(name string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{
		{Name: "prefers-color-scheme", Value: name}, {Name: "prefers-reduced-motion", Value: "reduce"},
	}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia,
		emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.t.Fatal(err)
	}
}

// js fills each %s of a script with a JSON value.
func js(script string, values ...any) string {
	var encoded []any
	for _, v := range values {
		data, _ := json.Marshal(v)
		encoded = append(encoded, data)
	}
	return fmt.Sprintf(script, encoded...)
}

func try[T any](b *tab, script string) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
}

func eval[T any](b *tab, script string) T {
	b.t.Helper()
	value, err := try[T](b, script)
	if err != nil {
		b.t.Fatalf("%v in %.200s", err, script)
	}
	return value
}

// await waits, across navigations, for an expression to be true or not empty, and returns it as text.
func (b *tab) await(expression string) string {
	b.t.Helper()
	for began := time.Now(); ; time.Sleep(20*time.Millisecond + rig.PauseAfter(began)) {
		value, err := try[string](b, "(async () => String(("+expression+") || ''))()")
		if value != "" {
			return value
		}
		if time.Since(began) > rig.Patience {
			b.t.Fatalf("gave up waiting for %s (%v) on a page that says:\n%.3000s", expression, err,
				eval[string](b, "location.href + document.body.innerText"))
		}
	}
}

// until waits for a condition to hold.
func (b *tab) until(condition string) {
	b.t.Helper()
	b.await("Boolean(" + condition + ")")
}

// find is an expression for the first visible element that has some text.
func find(selector, text string) string {
	return js(`[...document.querySelectorAll(%s)].find(e => e.checkVisibility() && e.textContent.includes(%s))`,
		selector, text)
}

func (b *tab) sees(selector string, texts ...string) {
	b.t.Helper()
	b.until(find(selector, ""))
	for _, text := range texts {
		b.until(find(selector, text))
	}
}

func (b *tab) lacks(selector, text string) {
	b.t.Helper()
	b.until("!" + find(selector, text))
}

func (b *tab) texts(selector string) []string {
	b.t.Helper()
	return eval[[]string](b, js(`[...document.querySelectorAll(%s)].map(e => e.textContent.trim())`, selector))
}

// at waits for a page whose address has a part, and for its stream.
func (b *tab) at(part string) {
	b.t.Helper()
	b.until(js(`decodeURIComponent(location.href).includes(%s) && document.body.dataset.state === 'live'`, part))
}

func (b *tab) open(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.base + path))
	b.at("/ui/")
}

// reload loads the page again, and waits for its stream.
func (b *tab) reload() {
	b.t.Helper()
	b.do(chromedp.Reload())
	b.at("/ui/")
}

// back presses the browser's Back button. A script's history.back() can take the page away before the
// script has answered, and chromedp.NavigateBack waits for a load, which a page kept in memory does not have.
func (b *tab) back() {
	b.t.Helper()
	history, err := chromedp.Run(b.ctx, chromedp.NavigationEntries())
	if err != nil || history.CurrentIndex < 1 {
		b.t.Fatalf("there is no page to go back to (%v)", err)
	}
	previous := page.NavigateToHistoryEntryParams{EntryID: history.Entries[history.CurrentIndex-1].ID}
	if _, err := chromedp.Call(b.ctx, page.NavigateToHistoryEntry, previous); err != nil {
		b.t.Fatal(err)
	}
}

// keys types as a keyboard does. chromedp would send a key's text apart from the key, so
// that a page could not prevent it.
func (b *tab) keys(keys string) {
	b.t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		if len(events) == 3 {
			events[0].Text = events[1].Text
			events = slices.Delete(events, 1, 2)
		}
		for _, event := range events {
			if _, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, *event); err != nil {
				b.t.Fatal(err)
			}
		}
	}
}

// inspect checks the page in both themes. With ERRAND_TEST_SHOTS set to a directory, it
// leaves screenshots there.
func (b *tab) inspect(name string) {
	b.t.Helper()
	axe, err := os.ReadFile(os.Getenv("ERRAND_TEST_AXE"))
	if err != nil {
		need.Skip(b.t, "set ERRAND_TEST_AXE to the path of axe.min.js, from the npm package axe-core")
	}
	eval[bool](b, "if (!window.axe) {"+string(axe)+"\n}; scrollTo(0, 0); true")
	for _, wide := range eval[[]string](b, js(`[document.documentElement, ...document.querySelectorAll('body *')]
		.filter(e => e === document.documentElement ? e.scrollWidth > %s :
			/auto|scroll/.test(getComputedStyle(e).overflowX) && e.scrollWidth > e.clientWidth)
		.filter(e => !e.matches('.canvas[tabindex="0"]')) // A graph may scroll in its own box.
		.filter(e => !e.matches('.table-box[tabindex="0"]')) // A model's table can be of any width.
		.map(e => e.outerHTML.slice(0, 80))`, b.width)) {
		b.t.Errorf("%s scrolls sideways: %s", name, wide)
	}
	for _, theme := range []string{"dark", "light"} {
		b.theme(theme)
		rules := map[string]any{"preload": false, "resultTypes": []string{"violations"}}
		if theme == "dark" {
			rules["runOnly"] = []string{"color-contrast", "link-in-text-block"}
		}
		for _, finding := range eval[[]string](b,
			js(`axe.run(%s).then(r => r.violations.filter(v => ['serious', 'critical'].includes(v.impact))
			.map(v => v.id + ': ' + v.nodes[0].html.slice(0, 200) + ' ' + v.nodes[0].failureSummary))`, rules)) {
			b.t.Errorf("%s, %s: %s", name, theme, finding)
		}
		dir := os.Getenv("ERRAND_TEST_SHOTS")
		if dir != "" {
			image, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
			if err == nil {
				err = os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%d-%s.png", name, b.width, theme)), image, 0o600)
			}
			if err != nil {
				b.t.Fatal(err)
			}
		}
	}
}
