package batch

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/task"
)

// template makes the request for each item of a batch.
type template struct {
	request task.Request
	// scriptAt is the index of the command's argument that a shell reads as code, or -1.
	scriptAt int
	script   script
	check    script
}

// shells are the programs whose -c takes a line in the POSIX shell's language.
var shells = []string{"sh", "bash", "dash", "ash", "ksh", "mksh", "zsh"}

// usesArguments matches a script that reads the arguments which follow it, as one written for xargs does.
var usesArguments = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$\{?[0-9@*]`)
})

func newTemplate(r task.Request) (t template, err error) {
	argv := task.Strings(r.Command)
	t = template{request: r, scriptAt: scriptIndex(argv)}
	if t.check, err = parseScript(r.Check); err != nil {
		return t, err
	}
	if len(argv) == 0 {
		t.request.Prompt = promptWithPlaceholder(r)
		return t, nil
	}
	isComplete := slices.ContainsFunc(argv, hasPlaceholder)
	if t.scriptAt >= 0 {
		if t.script, err = parseScript(argv[t.scriptAt]); err != nil {
			return t, err
		}
		others := slices.Delete(slices.Clone(argv), t.scriptAt, t.scriptAt+1)
		isComplete = len(t.script.used) > 0 || slices.ContainsFunc(others, hasPlaceholder)
	}
	if isComplete {
		return t, nil
	}
	return t, t.appendItem(argv)
}

// promptWithPlaceholder returns a prompt that has a place for the item. A request that names an agent
// and has no prompt takes each item for one.
func promptWithPlaceholder(r task.Request) string {
	switch {
	case hasPlaceholder(r.Prompt):
		return r.Prompt
	case r.Prompt != "":
		return r.Prompt + " " + wholeItem.text
	case r.Agent != "" || r.AgentID != "":
		return wholeItem.text
	}
	return "" // There is nothing to run, which admission reports.
}

// appendItem makes the item the last argument of a command that has no placeholder.
func (t *template) appendItem(argv []string) (err error) {
	last := argv[len(argv)-1]
	endsWithScript := t.scriptAt == len(argv)-1
	if !endsWithScript {
		t.request.Command = task.OSStrings(append(argv, wholeItem.text))
		return nil
	}
	if len(argv) > 1 && usesArguments().MatchString(last) {
		// The first argument after a script is its $0, so the item is given as both that and $1.
		t.request.Command = task.OSStrings(append(argv, wholeItem.text, wholeItem.text))
		return nil
	}
	last = strings.TrimRight(last, " \t\n")
	if t.script, err = parseScript(last); err != nil {
		return err
	}
	if !t.script.takesArgument {
		return errors.New("the shell line does not end in a command that the item could be appended to; " +
			"put {} where it goes")
	}
	t.script, err = parseScript(last + " " + wholeItem.text)
	return err
}

// scriptIndex returns the index of the argument that a shell reads as code, or -1. The shell need not
// come first, as in "timeout 5 sh -c LINE".
func scriptIndex(argv []string) int {
	if process.IsShellLine(argv) {
		return 0
	}
	for i, arg := range argv {
		if !slices.Contains(shells, baseName(arg)) {
			continue
		}
		operand, isScript := firstOperand(argv[i+1:])
		if isScript {
			return i + 1 + operand
		}
	}
	return -1
}

// firstOperand skips a shell's options. isScript is set if there is an operand, and -c was among them.
func firstOperand(args []string) (index int, isScript bool) {
	for index < len(args) {
		arg := args[index]
		switch {
		case arg == "--", arg == "-":
			return index + 1, isScript && index+1 < len(args)
		case arg == "--rcfile", arg == "--init-file":
			index++
		case strings.HasPrefix(arg, "--"):
		case strings.HasPrefix(arg, "-"), strings.HasPrefix(arg, "+"):
			isScript = isScript || strings.Contains(arg, "c")
			index += strings.Count(strings.ToLower(arg), "o") // Each takes a value, as in -euo pipefail.
		default:
			return index, isScript
		}
		index++
	}
	return index, false
}

// requestFor returns the request of an item's task.
func (t template) requestFor(i item) (r task.Request, err error) {
	r = t.request
	r.Prompt = fill(r.Prompt, i)
	if r.Check, err = t.check.with(i); err != nil {
		return r, err
	}
	argv := task.Strings(r.Command)
	for at, arg := range argv {
		if at != t.scriptAt {
			argv[at] = fill(arg, i)
		} else if argv[at], err = t.script.with(i); err != nil {
			return r, err
		}
	}
	if t.scriptAt < 0 && process.IsShellLine(argv) {
		argv[0] = describe.Quote(argv[0]) // The item has put a space in the program's name.
	}
	r.Command = task.OSStrings(argv)
	return r, nil
}
