package describe

import (
	"strings"

	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// lineBreak shows where a request's lines break when it is put on one line. In a shell a
// break starts a new command, even after a comment.
const lineBreak = " ↵ "

// AwaitedApproval returns the WaitingFor of a task that asks for permission. It has the whole
// request on one line.
func AwaitedApproval(title string) string {
	return "approval: " + strings.ReplaceAll(plain.Text(title), "\n", lineBreak)
}

// WaitingInFull returns all of what a task waits for, with a request's lines as lines. Whatever
// offers to approve a request shows this.
func WaitingInFull(t task.Task) string {
	return plain.Text(strings.ReplaceAll(t.WaitingFor, lineBreak, " ↵\n"))
}

// Permission names a request in one line, which is cut if the request is long.
func Permission(title string) string {
	const limit = 1 << 10
	return plain.Line(strings.ReplaceAll(plain.Text(plain.Cut(title, limit)), "\n", lineBreak))
}
