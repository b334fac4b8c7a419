package browser

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/chromedp/cdproto"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/inspector"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"

	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/plain"
)

const width, height = 1280, 800

var (
	errClosed  = errors.New("the tab was closed")
	errCrashed = errors.New("the page or the browser crashed; open the page again")
)

type tab struct {
	id, owner string
	// life ends, with the cause, when the tab is of no more use.
	life context.Context
	end  context.CancelCauseFunc
	// ready is set, under Browser.mu, once the owner has been given the id.
	ready bool

	// These are set under Browser.changing.
	chromium *chromium
	target   target.ID
	closeErr error

	session *chromedp.Target
	// requested is the URL that the page last asked for as its document, by a redirect or otherwise.
	requested atomic.Pointer[string]
	loading   atomic.Bool
	// loaded is signalled when loading is unset.
	loaded chan struct{}
}

func newTab(owner, id string) *tab {
	t := &tab{id: id, owner: owner, loaded: make(chan struct{}, 1)}
	t.life, t.end = context.WithCancelCause(context.Background())
	return t
}

// attach connects to the tab's page. ended is called when its life is over, whatever the cause.
func (t *tab) attach(ended func()) error {
	// chromedp stops reading from Chromium if a session that is still attached goes
	// unread, so this one lasts until the page is gone.
	ctx, cancel := chromedp.NewContext(t.chromium.ctx, chromedp.WithTargetID(t.target),
		chromedp.WithDetachOnCancel(), chromedp.WithRuntimeDisabled())
	context.AfterFunc(t.life, func() { ended(); cancel() })
	context.AfterFunc(ctx, func() { t.end(errCrashed) })

	timer := time.AfterFunc(commandTime, func() {
		t.end(errors.New("the browser did not make the tab in time; try again"))
	})
	defer timer.Stop()
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(width, height)); err != nil {
		return err
	}
	t.session = chromedp.FromContext(ctx).Target
	return chromedp.Listen(ctx, t.handleEvent)
}

// handleEvent handles an event of the page. It must not block.
func (t *tab) handleEvent(event any) {
	switch e := event.(type) {
	case *page.EventJavascriptDialogOpening:
		go func() {
			// Dismiss every dialog, except the one that asks whether to leave the page.
			_, _ = cdp.Call(t.life, t.session, page.HandleJavaScriptDialog,
				page.HandleJavaScriptDialogParams{Accept: e.Type == page.DialogTypeBeforeunload})
		}()
	case *network.EventRequestWillBeSent:
		if e.FrameID == t.frame() && e.Type == network.ResourceTypeDocument {
			t.requested.Store(&e.Request.URL)
		}
	case *page.EventFrameStartedLoading:
		if e.FrameID == t.frame() {
			t.loading.Store(true)
		}
	case *page.EventFrameStoppedLoading:
		if e.FrameID == t.frame() {
			t.loading.Store(false)
			select {
			case t.loaded <- struct{}{}:
			default:
			}
		}
	case *inspector.EventTargetCrashed:
		t.end(errCrashed)
	case *inspector.EventDetached:
		t.end(errClosed)
	}
}

// frame returns the main frame, which has the id of its page.
func (t *tab) frame() cdp.FrameID { return cdp.FrameID(t.target) }

// within runs do until ctx ends, the tab ends or the limit passes.
func (t *tab) within(ctx context.Context, limit time.Duration, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit,
		fmt.Errorf("the page did not answer within %s; try again later", limit))
	defer cancel()
	defer context.AfterFunc(t.life, cancel)()
	err := do(ctx)
	if err == nil {
		return nil
	}
	if errors.Is(err, context.Canceled) && ctx.Err() == nil {
		t.end(errCrashed) // This is how chromedp reports a lost connection.
	}
	return cmp.Or(context.Cause(t.life), context.Cause(ctx), err)
}

func (t *tab) navigate(address string, answerTime, loadTime time.Duration) error {
	err := t.within(t.life, answerTime, func(ctx context.Context) error {
		result, err := cdp.Call(ctx, t.session, page.Navigate, page.NavigateParams{URL: address})
		switch {
		case err != nil:
			return err
		case result.IsDownload:
			return errors.New("it is a file to download, and the browser downloads nothing")
		case result.ErrorText == "net::ERR_UNSAFE_REDIRECT":
			return errors.New("it redirects elsewhere, and the browser opens only HTTP and HTTPS")
		case result.ErrorText != "":
			return cmp.Or(t.refusal(ctx), fmt.Errorf("it did not load (%s); check the URL", result.ErrorText))
		}
		return nil
	})
	if err != nil {
		return err
	}
	// One slow picture should not cost the whole page.
	late := time.After(loadTime)
	for t.loading.Load() {
		select {
		case <-t.loaded:
		case <-late:
			return nil
		case <-t.life.Done():
			return t.life.Err()
		}
	}
	return nil
}

// refusal returns the guard's reason if that is why the page did not load, and otherwise nil.
func (t *tab) refusal(ctx context.Context) error {
	address := t.requested.Load()
	if address == nil {
		return nil
	}
	return t.chromium.proxy.refusal(ctx, *address)
}

// readScript takes the URL with the text, so that both are of one document.
const readScript = `((limit) => ({
	url: location.href.slice(0, %d),
	title: document.title.slice(0, %d),
	text: limit ? (document.body?.innerText ?? document.documentElement?.textContent ?? "").slice(0, limit + 1) : "",
}))(%d)`

// readText returns the page and up to limit bytes of its text. Chromium keeps a page from going to files or to its
// own pages, and this refuses the rest of what is not the web.
func (t *tab) readText(ctx context.Context, limit int) (Page, string, error) {
	var seen struct{ URL, Title, Text string }
	err := retryWhileNavigating(ctx, func() error {
		// In an isolated JavaScript world, the script is out of reach of the page's.
		world, err := cdp.Call(ctx, t.session, page.CreateIsolatedWorld,
			page.CreateIsolatedWorldParams{FrameID: t.frame(), WorldName: "errand"})
		if err != nil {
			return err
		}
		result, err := cdp.Call(ctx, t.session, runtime.Evaluate, runtime.EvaluateParams{
			Expression: fmt.Sprintf(readScript, maxURL, maxTitle+1, limit), ContextID: world.ExecutionContextID,
			ReturnByValue: new(true),
		})
		if err != nil {
			return err
		}
		if result.ExceptionDetails != nil || result.Result == nil {
			return errors.New("the page cannot be read")
		}
		return json.Unmarshal(result.Result.Value, &seen)
	})
	scheme, _, _ := strings.Cut(seen.URL, ":")
	switch {
	case err != nil:
		return Page{}, "", err
	case scheme == "chrome-error":
		return Page{}, "", cmp.Or(t.refusal(ctx), errors.New("the page went on to another, which did not load"))
	case !onWeb(seen.URL):
		return Page{}, "", fmt.Errorf(
			"the page went on to a URL that starts with %.20s:, and the browser opens only HTTP and HTTPS", scheme)
	}
	return Page{
		t.id, seen.URL, plain.Cut(plain.Line(seen.Title), maxTitle),
	}, plain.Text(plain.Cut(seen.Text, maxText)), nil
}

func (t *tab) screenshot(ctx context.Context) (png []byte, err error) {
	err = retryWhileNavigating(ctx, func() error {
		png, err = chromedp.CaptureScreenshot()(ctx, t.session)
		return err
	})
	if err == nil {
		_, _, err = t.readText(ctx, 0)
	}
	return png, err
}

// retryWhileNavigating repeats what Chromium refuses, as it does while a page moves to a new document.
func retryWhileNavigating(ctx context.Context, try func() error) error {
	for {
		err := try()
		if _, refused := errors.AsType[*cdproto.Error](err); !refused || !pace.Sleep(ctx, pollInterval) {
			return err
		}
	}
}
