// Package crontab reads a user's crontab as Debian's cron and cronie do. It knows nothing of jobs.
package crontab

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// The limits on a crontab.
const (
	MaxBytes = 1 << 20
	maxLines = 1000 // without comments and blank lines
)

// Entry is a line of a crontab that is neither a comment nor a variable.
type Entry struct {
	// Line counts from 1.
	Line int
	// Err says why the line cannot be used. Only Line is set with it.
	Err error

	// Expr is a name such as @daily or @reboot, or five fields. They are rewritten where errand
	// would read them otherwise than cron does.
	Expr string
	// Command is a shell line, and Input its standard input.
	Command, Input string
	// Env has the variables that were set above the line.
	Env map[string]string
	// OnlyFailures is cronie's -n, which mails nothing after a success.
	OnlyFailures bool
	// Notes say where the line may not do what its writer expects.
	Notes []string
}

var (
	lineBreak = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\r\n|\r|\n`)
	})
	variable = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^("[^"=]+"|'[^'=]+'|[^\s="']+)\s*=(.*)$`)
	})
)

// Parse returns a crontab's entries in order. It fails only if the text as a whole is no crontab.
func Parse(text string) (entries []Entry, err error) {
	switch {
	case len(text) > MaxBytes:
		return nil, errors.New("the crontab is over the limit of 1 MiB")
	case strings.ContainsRune(text, 0):
		return nil, errors.New("the crontab holds a NUL byte, so it is not text; save it as UTF-8")
	}
	env, lines := map[string]string{}, 0
	for i, line := range lineBreak().Split(text, -1) {
		// Files that were joined have a byte order mark at the start of each.
		line = strings.TrimSpace(strings.TrimLeft(line, "\uFEFF"))
		if line == "" || line[0] == '#' {
			continue
		}
		lines++
		if lines > maxLines {
			return nil, fmt.Errorf("the crontab is over the limit of %d jobs and variables; import it in parts",
				maxLines)
		}
		setting := variable().FindStringSubmatch(line)
		if setting != nil {
			env[unquote(setting[1])] = unquote(strings.TrimSpace(setting[2]))
			continue
		}
		entry, err := parseEntry(line, env)
		if err != nil {
			entry = Entry{Err: err}
		}
		entry.Line = i + 1
		entries = append(entries, entry)
	}
	return entries, nil
}

// unquote drops one pair of quotes around a whole text. Cron has no escapes, and expands nothing.
func unquote(text string) string {
	isQuoted := len(text) > 1 && (text[0] == '"' || text[0] == '\'') && text[len(text)-1] == text[0]
	if isQuoted {
		return text[1 : len(text)-1]
	}
	return text
}

func parseEntry(line string, env map[string]string) (e Entry, err error) {
	if !utf8.ValidString(line) {
		return e, errors.New("it is not UTF-8; save the crontab as that")
	}
	for name, value := range env {
		if !utf8.ValidString(name + "=" + value) {
			return e, errors.New("a variable above it is not UTF-8; save the crontab as that")
		}
	}
	fields, rest, err := cutTimes(strings.TrimPrefix(line, "-")) // In cronie, a dash keeps the line out of the syslog.
	if err != nil {
		return e, err
	}
	option, afterOption := cutWord(rest)
	if option == "-n" {
		e.OnlyFailures, rest = true, afterOption
	}
	e.Command, e.Input = splitInput(rest)
	switch {
	case strings.TrimSpace(e.Command) == "":
		return e, errors.New("it has no command")
	case e.Command[0] == '*' || e.Command[0] == '?':
		return e, errors.New("it has more than five time fields; cron has none for seconds or years")
	}
	if e.Expr, e.Notes, err = translate(fields, e.Command); err != nil {
		return e, err
	}
	if e.Input != "" {
		e.Notes = append(e.Notes, `as in cron, what follows its first % is the command's input; \% is a percent sign`)
	}
	if strings.Contains(e.Command, `\\`) {
		e.Notes = append(e.Notes, `its \\ is kept, as cronie keeps it; some other crons pass on a single backslash`)
	}
	e.Env = maps.Clone(env)
	return e, nil
}

// cutTimes returns the one name or the five fields that a line starts with, and the rest of it.
func cutTimes(line string) (fields []string, rest string, err error) {
	count := len(timeFields)
	switch {
	case strings.HasPrefix(line, "@"):
		count = 1
	case strings.IndexAny(line, "*~0123456789") != 0:
		return nil, "", errors.New("it is neither NAME=VALUE nor a schedule with a command")
	}
	fields, rest = make([]string, count), line
	for i := range fields {
		fields[i], rest = cutWord(rest)
	}
	if rest == "" {
		return nil, "", errors.New("it needs five time fields or a name such as @daily, and then a command")
	}
	return fields, rest, nil
}

func cutWord(text string) (word, rest string) {
	end := strings.IndexFunc(text, unicode.IsSpace)
	if end < 0 {
		return text, ""
	}
	return text[:end], strings.TrimLeftFunc(text[end:], unicode.IsSpace)
}

// splitInput applies cron's rule for percent signs. The first ends the command, and each later one is
// a line break in its input. One after a backslash stands for itself.
func splitInput(text string) (command, input string) {
	var lines []string
	var line strings.Builder
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '\\' && i+1 < len(text):
			i++
			if text[i] != '%' {
				line.WriteByte('\\')
			}
			line.WriteByte(text[i])
		case text[i] == '%':
			lines = append(lines, line.String())
			line.Reset()
		default:
			line.WriteByte(text[i])
		}
	}
	lines = append(lines, line.String())
	input = strings.Join(lines[1:], "\n")
	if input != "" && !strings.HasSuffix(input, "\n") {
		input += "\n"
	}
	return lines[0], input
}
