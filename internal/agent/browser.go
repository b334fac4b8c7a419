package agent

import (
	"context"
	"fmt"

	"github.com/errand-run/errand/internal/external/browser"
)

func browserTool() Tool {
	return NewTool("browser", "Open a web page in a new tab, read its text, see a screenshot of it, or close it.",
		browse)
}

type browserArgs struct {
	Action string `json:"action" enum:"open,read,screenshot,close"`
	URL    string `json:"url,omitempty" doc:"For open: an http or https address."`
	Tab    string `json:"targetId,omitempty" doc:"The tab. The default is your newest."`
}

type pageView struct {
	Tab   string `json:"targetId"`
	URL   string `json:"url"`
	Title string `json:"title"`
	Text  string `json:"text,omitempty"`
}

func browse(ctx context.Context, c *Call, a browserArgs) (Result, error) {
	action, err := choose("action", a.Action, "open", "read", "screenshot", "close")
	if err != nil {
		return Result{}, err
	}
	var page browser.Page
	var text string
	switch action {
	case "open":
		page, err = c.Browser.Open(ctx, c.key, a.URL)
	case "read":
		page, text, err = c.Browser.Read(ctx, c.key, a.Tab)
	case "screenshot":
		png, err := c.Browser.Screenshot(ctx, c.key, a.Tab)
		if err != nil {
			return Result{}, err
		}
		name := fmt.Sprintf("screenshots/%s.png", c.id.Short())
		path, err := c.save(name, png)
		return c.showing(name, "Saved as "+path), err
	default:
		return Result{Text: "Closed."}, c.Browser.Close(ctx, c.key, a.Tab)
	}
	if err != nil {
		return Result{}, err
	}
	return JSON(pageView{page.Tab, page.URL, page.Title, text})
}
