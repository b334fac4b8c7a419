// Package flowfile reads and checks flow files: the steps in TOML, what each needs, and the
// order in which they can run. Each error gives its line. Package flow runs them.
package flowfile

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/task"
)

// The limits on a file.
const (
	MaxBytes = 1 << 20
	MaxSteps = 500
)

// File is a flow file that has been checked.
type File struct {
	Goal string `toml:"goal"`
	// WorktreeKeys give all of the steps one worktree.
	WorktreeKeys
	Params map[string]Param `toml:"params"`
	// Steps has each step after those that it needs, and otherwise the file's order. A step with the
	// key "each" is there as its parts.
	Steps []StepSpec `toml:"step"`

	name string
	// lines has, by step id, the line of each key, and of the step itself under "".
	lines map[string]map[string]int
}

// StepSpec is a command if it has Run, a job for an agent if it has a Prompt, and otherwise
// a person's approval.
type StepSpec struct {
	ID    string    `toml:"id"`
	Needs []string  `toml:"needs"`
	When  task.When `toml:"when"`

	// Each is nil in a checked file, where each part of the step has its Item instead.
	Each []Text          `toml:"each"`
	Item string          `toml:"-"`
	Env  map[string]Text `toml:"env"`

	Run    string `toml:"run"`
	ACP    string `toml:"acp"`
	Agent  string `toml:"agent"`
	Prompt string `toml:"prompt"`
	// Approve is the question of an approval step, or the approval policy of an ACP step.
	Approve string `toml:"approve"`

	Model    string `toml:"model"`
	Effort   string `toml:"effort"`
	ReadOnly bool   `toml:"read_only"`

	Sandbox      *bool    `toml:"sandbox"`
	SandboxRead  []string `toml:"sandbox_read"`
	SandboxWrite []string `toml:"sandbox_write"`
	AllowHosts   []string `toml:"allow_hosts"`
	WorktreeKeys

	// Queue replaces that of the flow.
	Queue string `toml:"queue"`

	Dir     string          `toml:"cwd"`
	Check   string          `toml:"check"`
	Retry   int             `toml:"retry"`
	Timeout config.Duration `toml:"timeout"`
}

// WorktreeKeys ask for a git checkout of its own, for a flow or for a step.
type WorktreeKeys struct {
	Worktree *bool  `toml:"worktree"`
	Base     string `toml:"base"`
	Setup    string `toml:"setup"`
}

// Options returns the keys as a request has them.
func (k WorktreeKeys) Options() task.WorktreeOptions { return task.WorktreeOptions(k) }

// Read returns the text of the file at path.
func Read(path string) (string, error) {
	if info, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
		return "", fmt.Errorf("the flow file %s does not exist", path)
	} else if err == nil && info.IsDir() {
		return "", fmt.Errorf("%s is a directory; name the flow file in it", path)
	}
	text, err := config.ReadText(path)
	return string(text), err
}

// Parse checks a file's text. name is for errors, which give a line.
func Parse(name, text string) (*File, error) {
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("%s: the file is over the limit of 1 MiB", name)
	}
	// TOML keeps the carriage returns within a string of several lines, and a shell would choke on them.
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\uFEFF"), "\r\n", "\n")
	f := &File{name: name, lines: map[string]map[string]int{}}
	if err := config.DecodeTOML(name, text, f); err != nil {
		return nil, err
	}
	if err := f.check(locate(text, len(f.Steps))); err != nil {
		return nil, err
	}
	return f, nil
}

// Errorf returns an error about a step, with the line of a key or else of the step.
func (f *File) Errorf(s StepSpec, key, format string, args ...any) error {
	return f.errorAt(f.lines[s.ID], key, "step %s: %s", s.ID, fmt.Sprintf(format, args...))
}

func (f *File) errorAt(lines map[string]int, key, format string, args ...any) error {
	return fmt.Errorf("%s line %d: %s", f.name, cmp.Or(lines[key], lines[""], 1), fmt.Sprintf(format, args...))
}

// ResultVariable returns the variable that names the file with a step's result.
func ResultVariable(id string) string {
	return ResultPrefix + strings.ToUpper(strings.ReplaceAll(id, "-", "_"))
}

// ResultPrefix starts each such variable.
const ResultPrefix = "ERRAND_RESULT_"
