package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
)

func (a *App) uiCommand() *cobra.Command {
	var printOnly bool
	var address string
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Open errand's web pages, the Control UI, in a browser",
		Long: `Open the Control UI in a browser, signed in. The link works once, within ten
minutes, and the browser then stays signed in for 30 days.`,
		Example: `  errand ui
  errand ui --print --url https://desk.example.ts.net`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			in := api.SignInRequest{URL: cmp.Or(address, remoteURL())}
			return requestAndPrint(a, func(c *client.Client) (api.SignInLink, error) {
				return c.SignInLink(cmd.Context(), in)
			},
				func(link api.SignInLink) error {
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
	cmd.Flags().Var(textFlag(&address), "url",
		"the `ADDRESS` at which the browser reaches the gateway, such as a proxy's")
	return a.jsonFlag(cmd)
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
