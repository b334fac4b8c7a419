package cli

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/term"

	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// terminal returns the descriptor behind a stream, if that is a terminal.
func terminal[T any](stream T) (fd int, ok bool) {
	f, ok := any(stream).(*os.File)
	if !ok {
		return 0, false
	}
	return int(f.Fd()), term.IsTerminal(int(f.Fd()))
}

// screen is what standard output can show.
type screen struct {
	// width and height are zero when there is no bound.
	width, height int
	isTerminal    bool
	colour        bool
}

func (a *App) screen() screen {
	var s screen
	fd, ok := terminal(a.Stdout)
	if ok {
		s.isTerminal = true
		s.width, s.height, _ = term.GetSize(fd)
		s.colour = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	}
	if columns, err := strconv.Atoi(os.Getenv("COLUMNS")); s.width == 0 && err == nil && columns > 0 {
		s.width = columns
	}
	return s
}

// style is an SGR parameter.
type style string

const (
	normal style = ""
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	blue   style = "34"
)

func (s screen) paint(text string, st style) string {
	if !s.colour || st == normal || text == "" {
		return text
	}
	return "\x1b[" + string(st) + "m" + text + "\x1b[0m"
}

// styleOf returns the colour of a status, a delivery status or a severity.
func styleOf[T ~string](word T) style {
	switch word {
	case "succeeded", "ok", "reused", "passed", "landed":
		return green
	case "failed", "timed_out", "lost", "error", "parent_missing", "broken", "paused", "unsaved":
		return red
	case "running":
		return blue
	case "queued", "waiting", "blocked", "warn", "outdated":
		return yellow
	case "cancelled", "not_applicable", "dismissed", "skipped", "disabled":
		return faint
	}
	return normal
}

// record prints names and values, one to a line, leaving out the empty values.
type record struct {
	w      io.Writer
	screen screen
}

func (r record) add(name, value string) { r.addStyled(name, value, normal) }

func (r record) addStyled(name, value string, st style) {
	const indent = 19
	value = plain.Text(value)
	if value != "" {
		value = strings.ReplaceAll(value, "\n", "\n"+strings.Repeat(" ", indent))
		fmt.Fprintf(r.w, "%s %s\n", r.screen.paint(fmt.Sprintf("%-*s", indent-1, name+":"), faint),
			r.screen.paint(value, st))
	}
}

// when returns a time in the local zone, and how far it is from now.
func when(t, now task.Time) string {
	if t == 0 {
		return ""
	}
	return t.Time().Format("2006-01-02 15:04:05 MST") + " (" + distance(t, now) + ")"
}

// distance returns words such as "5m ago" or "in 2h", or "" for no time.
func distance(t, now task.Time) string {
	switch {
	case t == 0:
		return ""
	case t > now:
		return "in " + plain.Duration(t.Sub(now))
	}
	return plain.Duration(now.Sub(t)) + " ago"
}
