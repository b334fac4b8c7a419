package cli

import (
	"fmt"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// requestAndPrint is the body of a command that makes one request of the gateway, and prints the
// answer as JSON or text.
func requestAndPrint[T any](a *App, call func(*client.Client) (T, error), printText func(T) error) error {
	c, err := a.client()
	if err != nil {
		return err
	}
	value, err := call(c)
	switch {
	case err != nil:
		return err
	case a.json:
		return printJSON(a.Stdout, value)
	}
	return printText(value)
}

// printLine prints a line that tells what was done.
func (a *App) printLine(format string, args ...any) error {
	_, err := fmt.Fprintln(a.Stdout, plain.Line(fmt.Sprintf(format, args...)))
	return err
}

// forEach acts on each id in turn. One that fails does not stop the others.
func (a *App) forEach(lookups []string, act func(c *client.Client, lookup string) error) error {
	c, err := a.client()
	if err != nil {
		return err
	}
	var failed error
	for _, lookup := range lookups {
		if err := act(c, lookup); err != nil {
			a.report(err)
			failed = exitCode(1)
		}
	}
	return failed
}

// printChange prints a task that was changed, as JSON, or else a line that describes the change.
func (a *App) printChange(t task.Task, format string, args ...any) error {
	if a.json {
		return printJSON(a.Stdout, t)
	}
	return a.printLine(format, args...)
}
