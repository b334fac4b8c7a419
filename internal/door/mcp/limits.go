package mcp

import (
	"fmt"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/util/plain"
)

// These limits keep answers from filling the model's context. docs/limits.md has the main ones.
const (
	maxText   = 16 << 10 // a page of a log, or all the results in one answer
	maxOutput = 4 << 10  // the end of a log, beside its task
	maxError  = 4 << 10
	maxLine   = 512

	usualRows = 20
	maxRows   = 50 // tasks, steps or jobs

	usualLines = 100
	maxLines   = 10_000

	// defaultWait is under the minute after which many clients give a call up.
	defaultWait = 50
	maxWait     = 3600
)

// line cuts text to maxLine bytes. Package describe limits only its width in columns.
func line(text string) string { return plain.Cut(plain.Line(text), maxLine) }

// inRange checks a number for which zero means the default.
func inRange(name string, n, most int) error {
	if n < 0 || n > most {
		return fmt.Errorf("%s must be from 1 to %d, or left out, not %d", name, most, n)
	}
	return nil
}

// duration reads a period that may be left out.
func duration(name, text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	d, err := config.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", name, err)
	}
	return d, nil
}
