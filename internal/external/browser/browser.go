// Package browser lets agents look at web pages in a headless Chromium, which runs only
// while a tab is open.
//
// Each tab has an owner. An owner's tabs share cookies and storage with each other and
// with nobody else, and those are forgotten when its last tab closes.
//
// Pages reach only the public internet and the hosts that the config lists.
package browser

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/errand-run/errand/internal/config"
)

const (
	maxOwnerTabs = 8
	maxTabs      = 32
	maxURL       = 8 << 10
	maxText      = 50_000
	maxTitle     = 300
)

// ErrNoTab reports a tab that is closed, never existed, or is another owner's.
var ErrNoTab = errors.New("no such tab")

var errShutDown = errors.New("the browser is shut down")

// Options configures a Browser.
type Options struct {
	// Dir holds Chromium's profile while it runs. No other Browser may use it.
	Dir string
	// Env returns Chromium's whole environment, with the PATH to find it on. If nil,
	// it is this process's.
	Env func() []string
	// AllowedHosts returns what pages may reach besides the public internet. It may be nil.
	AllowedHosts func() []config.HostRule
}

// Page says what a tab shows.
type Page struct{ Tab, URL, Title string }

// Browser is safe for concurrent use. Where a method takes a tab, the empty string
// means the owner's newest.
type Browser struct {
	options Options
	guard   guard
	// A page has answerTime to begin arriving and loadTime more to finish, after which it
	// is taken as it is. It has readTime to give its text or its picture.
	answerTime, loadTime, readTime time.Duration

	// changing guards chromium, and is held while tabs are made or closed in it, but
	// never while waiting for a page. It is taken before mu.
	changing sync.Mutex
	chromium *chromium

	mu sync.Mutex
	// tabs is in order of age, and includes those that are opening or closing.
	tabs []*tab
	shut bool
}

// New returns a browser, and starts nothing.
func New(o Options) *Browser {
	if o.Env == nil {
		o.Env = os.Environ
	}
	if o.AllowedHosts == nil {
		o.AllowedHosts = func() []config.HostRule { return nil }
	}
	return &Browser{
		options: o, guard: guard{
			allowed:  o.AllowedHosts,
			lookup:   net.DefaultResolver.LookupNetIP,
			upstream: http.ProxyFromEnvironment,
		},
		answerTime: 30 * time.Second, loadTime: 10 * time.Second, readTime: 20 * time.Second,
	}
}

// Open loads an HTTP or HTTPS URL in a new tab. If it fails, no tab is left.
func (b *Browser) Open(ctx context.Context, owner, address string) (Page, error) {
	if len(address) > maxURL {
		return Page{}, fmt.Errorf("the URL is over %d bytes; shorten it", maxURL)
	}
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || !onWeb(u.String()) || u.Hostname() == "" {
		return Page{}, errors.New(
			"the browser opens only HTTP and HTTPS; give a whole URL, such as https://example.com/")
	}
	t, err := b.reserve(owner)
	if err != nil {
		return Page{}, err
	}
	page, err := b.open(ctx, t, u.String())
	if err != nil {
		err = cmp.Or(ctx.Err(), fmt.Errorf("open the page at %s: %w", u.Host, cmp.Or(context.Cause(t.life), err)))
		_ = b.release(t)
		return Page{}, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	t.ready = true
	return page, nil
}

func (b *Browser) open(ctx context.Context, t *tab, address string) (Page, error) {
	defer context.AfterFunc(ctx, func() { t.end(ctx.Err()) })()
	if err := b.create(t); err != nil {
		return Page{}, err
	}
	if err := t.attach(func() { _ = b.release(t) }); err != nil {
		return Page{}, err
	}
	if err := t.navigate(address, b.answerTime, b.loadTime); err != nil {
		return Page{}, err
	}
	var page Page
	err := t.within(ctx, b.readTime, func(ctx context.Context) (err error) {
		page, _, err = t.readText(ctx, 0)
		return err
	})
	return page, err
}

// Read returns the visible text of a tab, without that of its frames. Past 50,000 bytes
// it is cut, and ends in an ellipsis.
func (b *Browser) Read(ctx context.Context, owner, tab string) (page Page, text string, err error) {
	t, err := b.find(owner, tab)
	if err != nil {
		return Page{}, "", err
	}
	err = t.within(ctx, b.readTime, func(ctx context.Context) (err error) {
		page, text, err = t.readText(ctx, maxText)
		return err
	})
	if err != nil {
		return Page{}, "", cmp.Or(ctx.Err(), fmt.Errorf("read tab %s: %w", t.id, err))
	}
	return page, text, nil
}

// Screenshot returns a picture of a tab's window, of 1280 by 800 pixels.
func (b *Browser) Screenshot(ctx context.Context, owner, tab string) (png []byte, err error) {
	t, err := b.find(owner, tab)
	if err != nil {
		return nil, err
	}
	err = t.within(ctx, b.readTime, func(ctx context.Context) (err error) {
		png, err = t.screenshot(ctx)
		return err
	})
	if err != nil {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("take a screenshot of tab %s: %w", t.id, err))
	}
	return png, nil
}

// Close closes a tab. Once begun, it finishes even if ctx ends.
func (b *Browser) Close(ctx context.Context, owner, tab string) error {
	t, err := b.find(owner, tab)
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return err
	}
	return b.release(t)
}

// CloseAll closes an owner's tabs, also those that are still opening. They are gone when
// it returns: a Chromium that does not close them in time is killed.
func (b *Browser) CloseAll(owner string) error {
	return b.release(b.where(func(t *tab) bool { return t.owner == owner })...)
}

// Shutdown ends Chromium, and refuses new tabs from then on.
func (b *Browser) Shutdown() {
	b.mu.Lock()
	b.shut = true
	tabs := slices.Clone(b.tabs)
	b.mu.Unlock()
	_ = b.release(tabs...)
}

func (b *Browser) where(match func(*tab) bool) []*tab {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.tabs), func(t *tab) bool { return !match(t) })
}

func (b *Browser) find(owner, id string) (*tab, error) {
	tabs := b.where(func(t *tab) bool { return t.owner == owner && t.ready && t.life.Err() == nil })
	if len(tabs) == 0 {
		return nil, fmt.Errorf("%w: none is open; open a page first", ErrNoTab)
	}
	for _, t := range slices.Backward(tabs) {
		if id == "" || t.id == id {
			return t, nil
		}
	}
	return nil, fmt.Errorf("%w: %.40q; the open ones are %s", ErrNoTab, id, names(tabs))
}

func names(tabs []*tab) string {
	var ids []string
	for _, t := range tabs {
		ids = append(ids, t.id)
	}
	return strings.Join(ids, ", ")
}

func (b *Browser) reserve(owner string) (*tab, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	own := slices.DeleteFunc(slices.Clone(b.tabs), func(t *tab) bool { return t.owner != owner })
	switch {
	case b.shut:
		return nil, errShutDown
	case len(own) >= maxOwnerTabs:
		return nil, fmt.Errorf("a session may have %d tabs open; close one of %s", maxOwnerTabs, names(own))
	case len(b.tabs) >= maxTabs:
		return nil, fmt.Errorf("all sessions together may have %d tabs open; close one, or try later", maxTabs)
	}
	// Random, so that an id in an old transcript does not name a new tab.
	t := newTab(owner, strings.ToLower(rand.Text()[:8]))
	b.tabs = append(b.tabs, t)
	return t, nil
}

// create gives a reserved tab its blank page, in a Chromium that is started if need be.
func (b *Browser) create(t *tab) (err error) {
	b.changing.Lock()
	defer b.changing.Unlock()
	if err := t.life.Err(); err != nil {
		return err
	}
	if b.chromium == nil || !b.chromium.isResponsive() {
		_ = b.stop()
		if b.chromium, err = start(t.life, b.options, b.guard); err != nil {
			return err
		}
	}
	t.chromium = b.chromium
	t.target, err = b.chromium.newPage(t.owner)
	return err
}

// release closes tabs and returns when they are gone. It also ends an owner's browser context, or Chromium, if
// no other tab uses it.
func (b *Browser) release(tabs ...*tab) error {
	if len(tabs) == 0 {
		return nil
	}
	b.mu.Lock()
	for _, t := range tabs {
		t.end(errClosed)
	}
	b.mu.Unlock()

	b.changing.Lock()
	defer b.changing.Unlock()
	ended := b.where(func(t *tab) bool { return t.life.Err() != nil })
	if len(ended) > 0 {
		err := b.close(ended)
		for _, t := range ended {
			t.closeErr = err
		}
		// They were listed until now so that a CloseAll meanwhile would wait for them.
		b.mu.Lock()
		b.tabs = slices.DeleteFunc(b.tabs, func(t *tab) bool { return slices.Contains(ended, t) })
		b.mu.Unlock()
	}
	return tabs[len(tabs)-1].closeErr
}

func (b *Browser) close(ended []*tab) error {
	c := b.chromium
	rest := b.where(func(t *tab) bool { return !slices.Contains(ended, t) })
	if c == nil || len(rest) == 0 {
		return b.stop()
	}
	for _, t := range ended {
		last := !slices.ContainsFunc(rest, func(other *tab) bool {
			return other.owner == t.owner && other.chromium == c
		})
		if last && c.disposeOwner(t.owner) != nil {
			return b.stop()
		}
	}
	if c.closePages(ended) != nil {
		return b.stop()
	}
	return nil
}

func (b *Browser) stop() error {
	c := b.chromium
	if c == nil {
		return nil
	}
	b.chromium = nil
	return c.stop()
}

func onWeb(address string) bool {
	return strings.HasPrefix(address, "http://") || strings.HasPrefix(address, "https://")
}
