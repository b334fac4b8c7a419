package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config/home"
)

func init() { register("ui", (*bench).ui) }

// site is the Control UI of a gateway with a large ledger.
type site struct {
	program
	base string
	api  *client.Client
	// key is a sign-in's.
	key string
}

func (b *bench) ui(ctx context.Context) error {
	p, root, err := b.newErrand()
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(root, "errand.toml"), []byte("[tasks]\nlog_limit = \"128MiB\"\n"),
		0o600); err != nil {
		return err
	}
	if err := seed(ctx, p, home.Root(root), usualSize); err != nil {
		return err
	}
	defer p.stopGateway(ctx)
	g, err := runJSON[api.Gateway](ctx, p, "gateway", "start", "--json")
	token, tokenErr := home.Root(root).Token()
	if err = errors.Join(err, tokenErr); err != nil {
		return err
	}
	s := site{program: p, base: g.URL, api: client.New(g.URL, token)}
	s.key, err = s.signIn(ctx)
	if err != nil {
		return err
	}
	first, err := s.timedGet(ctx, s.base+"/ui/tasks")()
	if err != nil {
		return err
	}
	b.note("the first Tasks page after a start, 100,000 tasks", millis(first))
	return errors.Join(b.uiPages(ctx, s), b.uiInChromium(ctx, s), b.uiStalled(ctx, s))
}

func (s site) signIn(ctx context.Context) (key string, err error) {
	link, err := s.api.SignInLink(ctx, api.SignInRequest{})
	if err != nil {
		return "", err
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, link.URL, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var answer struct{ Key string }
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer.Key, err
}

func (s site) timedGet(ctx context.Context, address string) func() (time.Duration, error) {
	return func() (time.Duration, error) {
		start := time.Now()
		r, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return 0, err
		}
		r.Header.Set("X-Errand-Key", s.key)
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			return 0, err
		}
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
		if response.StatusCode != http.StatusOK {
			err = fmt.Errorf("%s answered %s", r.URL.Path, response.Status)
		}
		return time.Since(start), err
	}
}

func (b *bench) uiPages(ctx context.Context, s site) error {
	for _, path := range []string{
		"/tasks", "/tasks?status=lost", "/tasks?agent=codex", "/tasks?runtime=cron", "/tasks?q=nightly",
		"/tasks?q=nowhere", "/chat", "/health",
	} {
		times, err := repeat(20, s.timedGet(ctx, s.base+"/ui"+path))
		if err != nil {
			return err
		}
		if path == "/tasks" {
			b.within("the Tasks page, 100,000 tasks", times, 30*time.Millisecond)
		} else {
			b.note("`/ui"+path+"`, 100,000 tasks", times.String())
		}
	}
	return nil
}

func evaluate[T any](ctx context.Context, script string) (T, error) {
	return chromedp.Run(ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
}

// appears is a promise of the time of the first frame that has an element.
func appears(selector string) string {
	return fmt.Sprintf(`new Promise(done => {
		const look = () => document.querySelector(%q) &&
			(watcher.disconnect(), requestAnimationFrame(() => done(Date.now())))
		const watcher = new MutationObserver(look)
		watcher.observe(document, {subtree: true, childList: true, attributes: true})
		look()
	})`, selector)
}

func (b *bench) uiInChromium(ctx context.Context, s site) error {
	link, err := s.api.SignInLink(ctx, api.SignInRequest{})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	ctx, stop := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	defer stop()
	ctx, closeTab := chromedp.NewContext(ctx)
	defer closeTab()
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(1440, 900), chromedp.Navigate(link.URL)); err != nil {
		return fmt.Errorf("open the page in Chromium: %w", err)
	}
	weight, err := evaluate[[2]float64](ctx,
		appears("[data-state=live]")+`.then(() => ['decodedBodySize', 'encodedBodySize']
		.map(size => performance.getEntries().reduce((sum, entry) => sum + (entry[size] ?? 0), 0)))`)
	if err != nil {
		return err
	}
	b.judge("the Tasks page with its styles and scripts",
		fmt.Sprintf("%.0f KB (%.0f KB as sent)", weight[0]/1000, weight[1]/1000), "under 150 KB", weight[0] < 150_000)

	shows, err := repeat(20, func() (time.Duration, error) {
		t, err := s.api.Register(ctx, api.Register{Text: "a change"})
		if err == nil {
			_, err = evaluate[float64](ctx, appears("#t-"+string(t.ID)))
		}
		if err == nil {
			_, err = evaluate[bool](ctx, "window.shown = "+appears("#finished #t-"+string(t.ID))+"; true")
		}
		start := time.Now()
		if err == nil {
			_, err = s.api.End(ctx, string(t.ID), api.End{Status: "succeeded"})
		}
		if err != nil {
			return 0, err
		}
		at, err := evaluate[int64](ctx, "shown")
		return time.UnixMilli(at).Sub(start), err
	})
	if err != nil {
		return err
	}
	b.within("from a request that ends a task to its row in Chromium", shows, 100*time.Millisecond)

	id, err := s.run(ctx, "run", "--",
		`sleep 2; yes "$(printf '\033[32mok\033[0m one more line of a long build')" | head -c 67108864`)
	if err == nil {
		err = chromedp.Do(ctx, chromedp.Navigate(s.base+"/ui/tasks/"+strings.TrimSpace(string(id))))
	}
	if err != nil {
		return err
	}
	pause, err := evaluate[float64](ctx, `let last = performance.now(), longest = 0
		const beat = () => { longest = Math.max(longest, performance.now() - last); last = performance.now() }
		setInterval(beat, 4);`+appears("#log[data-state=done]")+`.then(() => (beat(), longest))`)
	if err != nil {
		return err
	}
	b.judge("the tab's longest pause, following a log of 64 MiB", fmt.Sprintf("%.0f ms", pause), "under 250 ms",
		pause < 250)
	return b.uiLongDiff(ctx, s)
}

// uiStalled times work with no browser, and then with some that have stopped reading.
func (b *bench) uiStalled(ctx context.Context, s site) error {
	work := s.timed(ctx, "run", "--wait", "--", "true")
	alone, err := repeat(100, work)
	if err != nil {
		return err
	}
	address, _ := url.Parse(s.base + "/ui/tasks") // The gateway made it.
	for range 3 {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address.Host)
		if err != nil {
			return err
		}
		defer conn.Close()
		_ = conn.(*net.TCPConn).SetReadBuffer(1)
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\nAccept: text/event-stream\r\nX-Errand-Key: %s\r\n\r\n",
			address.Path, address.Host, s.key)
	}
	// Until the sockets' buffers are full, these browsers cost what live ones do.
	watched, err := repeat(100, work)
	if err == nil {
		_, err = repeat(200, work)
	}
	if err != nil {
		return err
	}
	stalled, err := repeat(100, work)
	if err == nil {
		b.note("`run --wait -- true`, with no browser", alone.String())
		b.note("the same, with three browsers open", watched.String())
		b.judge("the same, once they have stalled", stalled.String(), "within a quarter of that with none",
			stalled.median() <= alone.median()*5/4)
	}
	return err
}
