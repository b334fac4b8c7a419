package cli

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
)

func (a *App) uiCommand() *cobra.Command {
	var printOnly, asQRCode bool
	var address string
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Open errand's web pages, the Control UI, in a browser",
		Long: `Open the Control UI in a browser, signed in. The link works once, within ten
minutes, and the browser then stays signed in for 30 days, or until you
sign out on the Health page.`,
		Example: `  errand ui
  errand ui --print
  errand ui --qr --url https://desk.example.ts.net`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if asQRCode && a.json {
				return usage(cmd, "give --qr or --json, not both")
			}
			in := api.SignInRequest{URL: cmp.Or(address, remoteURL())}
			return requestAndPrint(a, func(c *client.Client) (api.SignInLink, error) {
				return c.SignInLink(cmd.Context(), in)
			},
				func(link api.SignInLink) error {
					if asQRCode {
						return a.printQRCode(link.URL)
					}
					if !printOnly {
						err := openBrowser(cmd.Context(), link.URL)
						if err == nil {
							a.note("opened the Control UI in your browser; errand ui --print gives a link instead")
							return nil
						}
						a.note("cannot open a browser: %v; open this link, which works once", err)
					}
					return a.printLine("%s", link.URL)
				})
		},
	}
	cmd.Flags().BoolVar(&printOnly, "print", false, "print the link, and open nothing")
	cmd.Flags().BoolVar(&asQRCode, "qr", false, "print the link as a QR code for a phone, and open nothing")
	cmd.Flags().Var(textFlag(&address), "url",
		"the `ADDRESS` at which the browser reaches the gateway, such as a proxy's")
	return a.jsonFlag(cmd)
}

func (a *App) printQRCode(link string) error {
	drawing, columns, err := drawQRCode(link)
	if err != nil {
		return err
	}
	a.printf("%s", drawing)
	err = a.printLine("%s", link)
	width := a.screen().width
	if width > 0 && width < columns {
		a.note("the code needs %d columns, and the terminal has %d; widen it, and run this again", columns, width)
	}
	if leadsToThisMachineOnly(link) {
		a.note("a phone cannot reach this address, which works only on this machine; put the gateway on a " +
			"private network or behind a TLS proxy, and name its address there:\n" +
			"  errand ui --qr --url https://desk.example.ts.net")
	}
	return err
}

func leadsToThisMachineOnly(link string) bool {
	address, err := url.Parse(strings.ToLower(link))
	if err != nil {
		return false
	}
	ip := net.ParseIP(address.Hostname())
	return ip.IsLoopback() || ip.IsUnspecified() || strings.HasSuffix("."+address.Hostname(), ".localhost")
}

func openBrowser(ctx context.Context, link string) error {
	opener := os.Getenv("BROWSER")
	switch {
	case opener != "":
	case runtime.GOOS == "darwin":
		opener = "open"
	case os.Getenv("DISPLAY") == "" && os.Getenv("WAYLAND_DISPLAY") == "":
		return errors.New("there is no display")
	default:
		opener = "xdg-open"
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), opener, link)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case err := <-ended:
		return err
	case <-time.After(time.Second):
		return nil // The opener has not exited, so it is the browser itself.
	}
}
