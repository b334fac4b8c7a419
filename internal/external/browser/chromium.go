package browser

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"

	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/proc"
)

const (
	startTime = time.Minute
	// commandTime bounds a command that Chromium answers without the help of a page.
	commandTime = 20 * time.Second
	// pollInterval is the pause between checks of what Chromium sends no event for.
	pollInterval = 20 * time.Millisecond

	runPrefix = "chromium-"
)

// chromium is one run of the program.
type chromium struct {
	// ctx ends when the program does.
	ctx    context.Context
	cancel func()
	dir    string
	tree   proc.Tree
	proxy  *proxy
	// contexts has each owner's browser context, which keeps its data in memory.
	contexts map[string]cdp.BrowserContextID
}

func locate(env []string) (string, error) {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := proc.Locate(name, "/", env); err == nil {
			return path, nil
		}
	}
	return "", errors.New("none of chromium, chromium-browser and google-chrome is on the gateway's PATH; install one")
}

// start starts Chromium. ctx matters only until it returns.
//
// chromedp talks to it over a pipe, and passes --no-sandbox only as root. If the gateway
// is killed, Chromium exits at the end of the pipe, and Linux also kills it: chromedp
// keeps the thread that asked for that alive.
func start(ctx context.Context, o Options, g guard) (*chromium, error) {
	env := o.Env()
	program, err := locate(env)
	if err != nil {
		return nil, err
	}
	proxy, err := startProxy(ctx, g)
	if err != nil {
		return nil, err
	}
	dir, err := newRunDir(o.Dir)
	if err != nil {
		proxy.stop()
		return nil, fmt.Errorf("make the browser's profile: %w", err)
	}
	// This keeps crash reports out of the user's own profile. It also marks the process
	// that writes them, which leaves Chromium's tree.
	mark := "XDG_CONFIG_HOME=" + filepath.Join(dir, "config")
	flags := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(program), chromedp.UserDataDir(filepath.Join(dir, "profile")),
		chromedp.NoInheritEnv, chromedp.Env(env...), chromedp.Env(mark),
		chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun, chromedp.NoDefaultBrowserCheck,
		chromedp.Flag("password-store", "basic"),
		// WebRTC would send UDP past the proxy. Builds of Chromium differ in which flag they read.
		chromedp.Flag("webrtc-ip-handling-policy", "disable_non_proxied_udp"),
		chromedp.Flag("force-webrtc-ip-handling-policy", "disable_non_proxied_udp"),
		chromedp.Flag("disable-features",
			"Translate,OptimizationHints,MediaRouter,NetworkTimeServiceQuerying,AutofillServerCommunication"),
	}
	// The popup blocker stays on. Nothing is ever clicked, so it lets no popup through.
	for _, name := range []string{
		"disable-background-networking", "disable-component-update", "disable-sync", "disable-quic",
		"disable-domain-reliability", "disable-breakpad", "disable-default-apps", "disable-extensions",
		"disable-dev-shm-usage", "disable-backgrounding-occluded-windows", "deny-permission-prompts",
		"use-mock-keychain",
	} {
		flags = append(flags, chromedp.Flag(name, true))
	}

	root, kill := context.WithCancel(context.Background())
	allocator, wait := chromedp.NewExecAllocator(root, flags...)
	c := &chromium{dir: dir, proxy: proxy, tree: proc.Tree{Mark: mark}, contexts: map[string]cdp.BrowserContextID{}}
	c.ctx, _ = chromedp.NewContext(allocator, chromedp.WithLogf(func(string, ...any) {}))
	c.cancel = func() { kill(); wait() }

	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	keep := context.AfterFunc(ctx, kill)
	_, err = chromedp.Targets(c.ctx)
	if !keep() {
		err = fmt.Errorf("it did not answer within %s", startTime)
	}
	if err != nil {
		_ = c.stop()
		return nil, fmt.Errorf("start %s: %s", program, plain.Cut(plain.Line(err.Error()), 1000))
	}
	p, ok := proc.Find(c.session().Process().Pid)
	if ok {
		c.tree.Roots = []proc.Process{p}
	}
	return c, nil
}

// stop returns when Chromium's processes and files are gone.
func (c *chromium) stop() error {
	// Once the first process is dead, the others can no longer be found through it.
	c.tree.Roots = c.tree.Members()
	c.cancel()
	c.proxy.stop()
	left := c.tree.End(0)
	if len(left) > 0 {
		return fmt.Errorf("the browser's process %d could not be ended; end it by hand", left[0].PID)
	}
	removeRunDir(c.dir)
	return nil
}

// newRunDir also removes what a killed gateway left.
func newRunDir(parent string) (string, error) {
	parent, err := filepath.Abs(parent)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	entries, _ := os.ReadDir(parent)
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), runPrefix) {
			removeRunDir(filepath.Join(parent, e.Name()))
		}
	}
	return os.MkdirTemp(parent, runPrefix)
}

// removeRunDir leaves what it cannot remove to the next start.
func removeRunDir(dir string) {
	// A socket's path must be short, so Chromium has a directory for it in TMPDIR.
	if socket, err := os.Readlink(filepath.Join(dir, "profile", "SingletonSocket")); err == nil {
		outside := filepath.Dir(socket)
		os.Remove(filepath.Join(outside, "SingletonSocket"))
		os.Remove(filepath.Join(outside, "SingletonCookie"))
		os.Remove(outside)
	}
	_ = os.RemoveAll(dir)
}

func (c *chromium) session() *chromedp.Browser { return chromedp.FromContext(c.ctx).Browser }

// command runs a command of the browser as a whole. A caller cannot cut it short, since
// then nobody would know what it had made.
func command[P, R any](c *chromium, cmd cdp.Command[P, R], params P) (R, error) {
	ctx, cancel := context.WithTimeout(c.ctx, commandTime)
	defer cancel()
	result, err := cdp.Call(ctx, c.session(), cmd, params)
	if err != nil {
		err = fmt.Errorf("the browser failed at %s: %s; try again", cmd.Method, err.Error())
	}
	return result, err
}

// isResponsive reports whether Chromium has neither crashed nor hung.
func (c *chromium) isResponsive() bool {
	_, err := command(c, cdpbrowser.GetVersion, cdp.Empty{})
	return err == nil
}

func (c *chromium) newPage(owner string) (target.ID, error) {
	if c.contexts[owner] == "" {
		made, err := command(c, target.CreateBrowserContext, target.CreateBrowserContextParams{
			// Without this rule, Chromium goes round a proxy for loopback and link-local addresses.
			ProxyServer: c.proxy.url, ProxyBypassList: "<-loopback>",
		})
		if err != nil {
			return "", err
		}
		_, err = command(c, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{
			Behavior: cdpbrowser.SetDownloadBehaviorBehaviorDeny, BrowserContextID: made.BrowserContextID,
		})
		if err != nil {
			return "", err
		}
		c.contexts[owner] = made.BrowserContextID
	}
	// A tab behind another is not drawn, so each has its own window.
	made, err := command(c, target.CreateTarget, target.CreateTargetParams{
		URL: "about:blank", BrowserContextID: c.contexts[owner], NewWindow: new(true),
	})
	return made.TargetID, err
}

func (c *chromium) closePages(tabs []*tab) error {
	return c.closeWhere(func(info *target.Info) bool {
		return slices.ContainsFunc(tabs, func(t *tab) bool { return t.target == info.TargetID })
	})
}

// disposeOwner ends all that an owner has: pages, workers, cookies and storage.
func (c *chromium) disposeOwner(owner string) error {
	jar, ok := c.contexts[owner]
	if !ok {
		return nil
	}
	delete(c.contexts, owner)
	if _, err := command(c, target.DisposeBrowserContext,
		target.DisposeBrowserContextParams{BrowserContextID: jar}); err != nil {
		return err
	}
	return c.closeWhere(func(info *target.Info) bool { return info.BrowserContextID == jar && info.Type == "page" })
}

// closeWhere closes targets until none is left. One request is not enough, because a
// page that navigates at that moment survives it.
func (c *chromium) closeWhere(match func(*target.Info) bool) error {
	const patience = time.Second // A request restarts Chromium's wait for a busy page.
	var asked time.Time
	for begun := time.Now(); time.Since(begun) < commandTime; time.Sleep(pollInterval) {
		all, err := command(c, target.GetTargets, target.GetTargetsParams{})
		left := slices.DeleteFunc(all.TargetInfos, func(info *target.Info) bool { return !match(info) })
		if err != nil || len(left) == 0 {
			return err
		}
		if time.Since(asked) > patience {
			for _, info := range left {
				_, _ = command(c, target.CloseTarget, target.CloseTargetParams{TargetID: info.TargetID})
			}
			asked = time.Now()
		}
	}
	return errors.New("the browser did not close the tabs")
}
