package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

const (
	// A terminal's bar is redrawn every barGap. Anything else, such as a log, gets a line every lineGap.
	barGap  = 250 * time.Millisecond
	lineGap = 10 * time.Second

	barWidth = 30
)

// showProgress shows on standard error how far a batch has come, until ctx ends. With mayAsk, it
// leaves the terminal alone while a permission request is open.
func (a *App) showProgress(ctx context.Context, c *client.Client, own task.Task, mayAsk bool) {
	fd, visible := terminal(a.Stderr)
	if !visible || os.Getenv("TERM") == "dumb" {
		a.logProgress(ctx, c, own)
		return
	}
	const erase = "\r" + ansi.EraseLineRight
	defer fmt.Fprint(a.Stderr, erase)
	for {
		if !mayAsk || !hasOpenRequest(ctx, c) {
			line := progressLine(own, a.now())
			if width, _, err := term.GetSize(fd); err == nil && width > 0 {
				line = ansi.Truncate(line, width-1, "") // A line that wraps could not be erased.
			}
			fmt.Fprint(a.Stderr, erase+line)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(barGap):
			own = latest(ctx, c, own)
		}
	}
}

func (a *App) logProgress(ctx context.Context, c *client.Client, own task.Task) {
	for !a.json {
		select {
		case <-ctx.Done():
			return
		case <-time.After(lineGap):
		}
		before := own.Batch
		own = latest(ctx, c, own)
		if own.Batch != before {
			fmt.Fprintln(a.Stderr, progressLine(own, a.now()))
		}
	}
}

func hasOpenRequest(ctx context.Context, c *client.Client) bool {
	page, _ := c.Approvals(ctx)
	return len(page.Tasks) > 0
}

// progressLine returns a batch's bar, its counts, and the time that the rest would take at its pace so far.
func progressLine(own task.Task, now task.Time) string {
	counts := own.Batch
	ended, total := counts.Ended(), max(counts.Total, 1)
	filled := min(barWidth*ended/total, barWidth)
	line := fmt.Sprintf("%s%s %d/%d", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), ended, total)
	if counts.Failed > 0 {
		line += fmt.Sprintf(" · %d failed", counts.Failed)
	}
	if counts.FirstStartedAt == 0 || ended >= total {
		return line
	}
	// The pace is taken at the latest end, so that between two ends the time counts down.
	perTask := own.LastActive().Sub(counts.FirstStartedAt) / time.Duration(max(ended, 1))
	left := perTask*time.Duration(total-ended) - now.Sub(own.LastActive())
	if left < 0 {
		return line + " · taking longer than the others did"
	}
	return line + " · about " + plain.Duration(max(left.Round(time.Second), time.Second)) + " left"
}
