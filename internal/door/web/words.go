package web

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

func taskURL(id task.ID) string     { return tasksPath + "/" + url.PathEscape(string(id)) }
func flowURL(id task.FlowID) string { return "/ui/flows/" + url.PathEscape(string(id)) }
func sessionURL(key string) string  { return "/ui/sessions/" + url.PathEscape(key) }
func chatURL(key string) string     { return "/ui/chat?session=" + url.QueryEscape(key) }

// withQuery leaves out the empty values.
func withQuery(path string, query url.Values) string {
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func answerURL(t task.Task, d task.Decision) string {
	return taskURL(t.ID) + "/answer?" + url.Values{"request": {t.ApprovalID}, "decision": {string(d)}}.Encode()
}

// words returns a constant such as done_only as a sentence would have it.
func words[T ~string](name T) string { return describe.Status(task.Status(name)) }

// heading is words, to stand alone.
func heading[T ~string](name T) string { return capital(words(name)) }

func capital(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[size:]
}

// titleOf names a task, even one that has no label and no text.
func titleOf(t task.Task, columns int) string {
	return cmp.Or(describe.Title(t, columns), t.ID.Short())
}

func quoted(name string) string { return "“" + name + "”" }

func firstOf[T any](list []T, n int) []T { return list[:min(len(list), n)] }

// counted is a number with its thousands marked, and what it counts.
func counted(n int, one, many string) string { return comma(n) + " " + cmp.Or(when(n == 1, one), many) }

func comma(n int) string { return humanize.Comma(int64(n)) }

func millis(t task.Time) string { return strconv.FormatInt(int64(t), 10) }

// markOf names the mark of a task's or a flow's status.
func markOf[T ~string](status T) string {
	if task.Status(status).Known() || task.FlowStatus(status).Known() {
		return string(status)
	}
	return "lost"
}

// kindOf says in a word or two what does the work.
func kindOf(t task.Task) string {
	if !t.HasAgent() {
		return plain.Fit(string(t.Runtime), 20)
	}
	return plain.Fit(string(t.Runtime)+" · "+t.AgentID, 40)
}

// excerpt returns the start of a text, and whether there is more.
func excerpt(text string, lines, bytes int) (start string, cut bool) {
	text = plain.Text(text)
	start = plain.Cut(text, bytes)
	split := strings.SplitAfterN(start, "\n", lines+1)
	if len(split) > lines {
		start = strings.Join(split[:lines], "") + "…"
	}
	return start, start != text
}

func brief(text string) string {
	start, _ := excerpt(text, 8, 400)
	return start
}

// ticking is text that the browser keeps up to date. A stream leaves it out, so that a
// part does not differ merely because time has passed.
func ticking(ctx context.Context, text string) string {
	if ctx.Value(streamingKey{}) != nil {
		return ""
	}
	return text
}

// relative matches the function of that name in clock.js.
func relative(t task.Time) string {
	d := time.Until(t.Time())
	switch {
	case d >= time.Second:
		return "in " + plain.Duration(d.Truncate(time.Second))
	case -d < time.Minute:
		return "just now"
	case -d < time.Hour:
		return strconv.Itoa(int(-d.Minutes())) + "m ago"
	case -d < 48*time.Hour:
		return strconv.Itoa(int(-d.Hours())) + "h ago"
	}
	return strconv.Itoa(int(-d.Hours()/24)) + "d ago"
}

func undelivered(t task.Task) bool {
	return t.Delivery == task.DeliveryFailed || t.Delivery == task.DeliveryParentMissing
}

func awaitsStartTime(t task.Task) bool { return t.WaitCause == task.WaitStartTime && canCancel(t) }

func whyUndelivered(t task.Task) string {
	if t.Delivery == task.DeliveryParentMissing {
		return describe.Join("The session that asked is gone", t.DeliveryError)
	}
	return describe.Join("Not delivered", t.DeliveryError)
}
