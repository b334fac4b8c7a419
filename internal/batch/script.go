package batch

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/errand-run/errand/internal/describe"
)

// script is a shell line whose placeholders have become variables. An item enters it only as the quoted
// value of an assignment at its start, and a shell never reads a variable's value as code. So even where
// the line's quoting is misjudged, an item can at worst be split into words.
type script struct {
	text string
	used []*placeholder
	// inArithmetic are the exception: there bash does evaluate a variable's value.
	inArithmetic []*placeholder
	// takesArgument is set if a word that is appended would be an argument of the last command.
	takesArgument bool
}

var wholeNumber = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^-?[0-9]+$`)
})

// with returns the shell line for an item.
func (s script) with(i item) (string, error) {
	for _, p := range s.inArithmetic {
		if !wholeNumber().MatchString(p.value(i)) {
			return "", fmt.Errorf("%s is used in arithmetic, and this is not a whole number", p.text)
		}
	}
	if len(s.used) == 0 {
		return s.text, nil
	}
	var assignments []string
	for _, p := range s.used {
		assignments = append(assignments, p.variable+"="+describe.Quote(p.value(i)))
	}
	return strings.Join(assignments, " ") + "; " + s.text, nil
}

// quoting is the kind of text that a part of a shell line is.
type quoting int

const (
	unquoted quoting = iota
	doubleQuoted
	singleQuoted
	arithmetic
	hereDocument
)

// scriptReader rewrites a shell line from left to right.
type scriptReader struct {
	script
	rest string
	out  strings.Builder
	// pending are the here-documents that begin after the current line.
	pending []hereDocumentStart
	depth   int
	err     error
}

type hereDocumentStart struct {
	delimiter string
	// literal is set if the delimiter is quoted, which keeps the shell from expanding variables.
	literal bool
}

var hereDocumentOperator = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^<<-?[ \t]*((?:'[^']*'|"[^"]*"|[^\s;&|<>()'"])+)`)
})

func parseScript(text string) (script, error) {
	r := &scriptReader{rest: text}
	r.read(unquoted, "")
	r.text = r.out.String()
	return r.script, r.err
}

// maxDepth bounds how far quotes and brackets nest, and so the stack that reading them takes.
const maxDepth = 100

// read rewrites text of one kind, up to and with its closer. With none it goes on to the end.
func (r *scriptReader) read(q quoting, closer string) {
	r.depth++
	defer func() { r.depth-- }()
	if r.depth > maxDepth {
		r.rest, r.err = "", fmt.Errorf("the shell line is nested more than %d deep; put it in a script", maxDepth)
	}
	for r.rest != "" {
		if closer != "" && r.take(closer) {
			return
		}
		p := placeholderAt(r.rest)
		switch {
		case p != nil:
			r.replace(p, q)
		case q == singleQuoted:
			r.copy(1)
		case r.rest[0] == '\\':
			r.copy(2)
		case r.take("${#}"): // The shell's own count of arguments.
		case r.take("$(("), q == unquoted && r.take("(("):
			r.read(arithmetic, "))")
		case r.take("$("):
			r.read(unquoted, ")")
		case r.take("`"):
			r.read(unquoted, "`")
		case q == arithmetic && r.take("("):
			r.read(arithmetic, ")")
		case q == unquoted:
			r.readUnquoted()
		default:
			r.copy(1)
		}
	}
}

// readUnquoted takes the next piece of unquoted text.
func (r *scriptReader) readUnquoted() {
	switch {
	case r.take(`"`):
		r.read(doubleQuoted, `"`)
	case r.take("'"):
		r.read(singleQuoted, "'")
	case r.take("("):
		r.read(unquoted, ")")
	case r.rest[0] == '#' && r.atStartOfWord():
		comment, _, _ := strings.Cut(r.rest, "\n")
		r.copy(len(comment))
		r.takesArgument = false
	case r.take("<<<"):
	case hereDocumentOperator().MatchString(r.rest):
		match := hereDocumentOperator().FindStringSubmatch(r.rest)
		delimiter := strings.NewReplacer(`'`, "", `"`, "", `\`, "").Replace(match[1])
		r.pending = append(r.pending, hereDocumentStart{delimiter, delimiter != match[1]})
		r.copy(len(match[0]))
	case r.take("\n"):
		r.readHereDocuments()
		r.takesArgument = false
	case r.take(";"), r.take("&"), r.take("|"):
		r.takesArgument = false
	default:
		r.copy(1)
	}
}

func (r *scriptReader) atStartOfWord() bool {
	before := r.out.String()
	return before == "" || strings.ContainsAny(before[len(before)-1:], " \t\n;&|(")
}

func (r *scriptReader) readHereDocuments() {
	pending := r.pending
	r.pending = nil
	for _, document := range pending {
		length := 0
		for line := range strings.Lines(r.rest) {
			length += len(line)
			if strings.Trim(line, "\t\n") == document.delimiter {
				break
			}
		}
		body, after := r.rest[:length], r.rest[length:]
		if document.literal && hasPlaceholder(body) {
			r.err = errors.New("a placeholder cannot be filled in a here-document whose delimiter is quoted; " +
				"take the quotes off " + document.delimiter)
		}
		r.rest = body
		r.read(hereDocument, "")
		r.rest = after
	}
}

// replace writes a placeholder's variable, so that it gives one word.
func (r *scriptReader) replace(p *placeholder, q quoting) {
	r.rest = r.rest[len(p.text):]
	if !slices.Contains(r.used, p) {
		r.used = append(r.used, p)
	}
	written := r.out.String()
	if q != singleQuoted && strings.HasSuffix(written, "$") && !strings.HasSuffix(written, `\$`) {
		r.err = fmt.Errorf(`a shell would read $%s as a variable; write %[1]s for the item, or \$%[1]s`, p.text)
	}
	variable := "${" + p.variable + "}"
	switch q {
	case unquoted:
		variable = `"$` + p.variable + `"`
	case singleQuoted:
		variable = `'"$` + p.variable + `"'`
	case arithmetic:
		r.inArithmetic = append(r.inArithmetic, p)
	case doubleQuoted, hereDocument:
	}
	r.out.WriteString(variable)
}

// take copies prefix, if the rest starts with it.
func (r *scriptReader) take(prefix string) bool {
	found := strings.HasPrefix(r.rest, prefix)
	if found {
		r.copy(len(prefix))
	}
	return found
}

func (r *scriptReader) copy(n int) {
	n = min(n, len(r.rest))
	if strings.TrimSpace(r.rest[:n]) != "" {
		r.takesArgument = true
	}
	r.out.WriteString(r.rest[:n])
	r.rest = r.rest[n:]
}
