// Package describe puts tasks, jobs, steps and nodes into words, so that a table, a notice and a page all say
// the same. Everything that it returns is plain text.
package describe

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"

	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// Title names a task on one line of at most this many columns.
func Title(t task.Task, columns int) string {
	if t.BatchItem != "" && t.Label != "" { // The tasks of a batch share their label.
		return plain.Fit(t.Label+": "+t.BatchItem, columns)
	}
	return plain.Fit(cmp.Or(t.Label, t.Text), columns)
}

// Why says, on one line of at most this many columns, why a task has its
// status: what it waits for, how it is going, or how it ended.
func Why(t task.Task, columns int) string { return plain.Fit(why(t), columns) }

// WhyWithNote is Why, followed by a failure's note, which may say why it was not retried. Each part has that
// many columns.
func WhyWithNote(t task.Task, columns int) string {
	if t.Note == "" || !t.Status.Failure() {
		return Why(t, columns)
	}
	return Why(t, columns) + " (" + plain.Fit(t.Note, columns) + ")"
}

func why(t task.Task) string {
	switch {
	case !t.Status.Known():
		return "the record is damaged; see errand tasks audit"
	case t.Status.Active():
		return whyActive(t)
	case t.Error != "":
		return t.Error
	case t.Status == task.Succeeded && t.ExitCode != nil:
		return Join(fmt.Sprintf("exit %d", *t.ExitCode), t.Result())
	}
	// OpenClaw keeps a sub-agent's answer as its progress.
	return cmp.Or(t.Result(), t.Progress)
}

func whyActive(t task.Task) string {
	switch {
	case t.GoneSince != 0:
		return t.Progress
	case t.CancelRequestedAt != 0 && t.WaitCause == task.WaitLostNode:
		return "being cancelled, but waiting for " + t.WaitingFor
	case t.CancelRequestedAt != 0:
		return "being cancelled"
	case t.WaitingFor != "":
		return "waiting for " + t.WaitingFor
	case t.Attempt > 1:
		return Join(Attempt(t.Attempt, t.MaxAttempts), t.Progress)
	}
	return t.Progress
}

// HowToAnswer names the commands that answer a task's open request, and no later one.
func HowToAnswer(t task.Task) string {
	return plain.Line(fmt.Sprintf("errand tasks approve %[1]s %[2]s, or errand tasks deny %[1]s %[2]s", t.ID.Short(),
		t.ApprovalID))
}

// Join puts a detail, if there is one, after a cause.
func Join(cause, detail string) string {
	if cause == "" || detail == "" {
		return cause + detail
	}
	return cause + ": " + detail
}

// Attempt returns words such as "attempt 2 of 3".
func Attempt(n, of int) string { return fmt.Sprintf("attempt %d of %d", n, of) }

// Status returns a status as a sentence would have it.
func Status(s task.Status) string { return plain.Line(strings.ReplaceAll(string(s), "_", " ")) }

// Took returns how long a task ran, or has run so far. It is "" for one that
// never started.
func Took(t task.Task, now task.Time) string {
	if t.StartedAt == 0 {
		return ""
	}
	return plain.Duration(cmp.Or(t.EndedAt, now).Sub(t.StartedAt))
}

// Headline says what a task is, how it stands and how long it took, with its short id.
func Headline(t task.Task) string {
	// It starts with a fixed word, so that as an argument it is never an option.
	head := fmt.Sprintf("Task %s (%s) ", plain.Line(t.ID.Short()), Title(t, 80))
	took := Took(t, t.EndedAt)
	switch {
	case t.Status.Active():
		head += "is " + Status(t.Status)
	case took == "" || t.Status == task.TimedOut:
		head += Status(t.Status)
	default:
		head += Status(t.Status) + " after " + took
	}
	return head
}

// Notice is the one-line message about a task for whoever asked: its headline, and
// the result or the cause, and what it changed.
func Notice(t task.Task) string {
	work := Work(t)
	if work == "" {
		return outcome(t)
	}
	return outcome(t) + " [" + plain.Disarm(plain.Line(work)) + "]"
}

func outcome(t task.Task) string {
	head, reason := Headline(t), Why(t, 300)
	// errand's own reasons repeat the status, as in "timed out after 5m".
	rest, ok := strings.CutPrefix(reason, Status(t.Status))
	if ok && (rest == "" || t.Status == task.TimedOut || t.Status == task.Cancelled) {
		return plain.Disarm(head + rest)
	}
	return plain.Disarm(Join(head, reason))
}

// Choices lists the values that an option takes, as in "a, b or c".
func Choices[T ~string](values []T) string {
	words := make([]string, len(values))
	for i, v := range values {
		words[i] = string(v)
	}
	last := len(words) - 1
	if last > 0 {
		return strings.Join(words[:last], ", ") + " or " + words[last]
	}
	return strings.Join(words, "")
}

// Command returns an argument vector as one would type it in a shell.
func Command(argv []string) string {
	if len(argv) == 1 {
		return argv[0] // A shell line already, or a bare program.
	}
	words := make([]string, len(argv))
	for i, arg := range argv {
		words[i] = Quote(arg)
	}
	return strings.Join(words, " ")
}

// Quote makes text one word in a shell.
func Quote(text string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-+=.,/:@%", r)
	}
	if text != "" && !strings.ContainsFunc(text, special) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
