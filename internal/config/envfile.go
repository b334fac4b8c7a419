package config

import (
	"errors"
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// assignment matches the start of a line of errand.env, up to its value.
var assignment = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:export[ \t]+)?([\pL\pN_.]+)[ \t\x{A0}]*[=:]`)
})

// parseEnv reads the text of errand.env. A dollar sign is an ordinary character, as it is for
// systemd. A variable with an empty value is left out. Errors quote nothing, since the file holds secrets.
func parseEnv(path, text string) (map[string]string, error) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	vars := map[string]string{}
	for rest := strings.TrimSpace(text); rest != ""; {
		name, value, after, err := cutVariable(rest)
		if strings.ContainsRune(value, 0) {
			err = errors.New("its value has a NUL byte, which no variable can hold; save the file as UTF-8")
		}
		if err != nil {
			before := strings.TrimSuffix(strings.TrimRightFunc(text, unicode.IsSpace), rest)
			return nil, &Problem{File: path, Line: 1 + strings.Count(before, "\n"), Cause: err.Error()}
		}
		vars[name] = value
		if strings.TrimSpace(value) == "" {
			delete(vars, name)
		}
		rest = strings.TrimSpace(after)
	}
	return vars, nil
}

// cutVariable reads the variable or the comment that text starts with, and returns what follows it.
func cutVariable(text string) (name, value, rest string, err error) {
	line, rest, _ := strings.Cut(text, "\n")
	if line[0] == '#' {
		return "", "", rest, nil
	}
	match := assignment().FindStringSubmatch(line)
	if match == nil {
		return "", "", "", errors.New("write it as NAME=value, or start it with # for a comment")
	}
	name, value = match[1], line[len(match[0]):]
	trimmed := strings.TrimLeftFunc(value, unicode.IsSpace)
	if !strings.HasPrefix(trimmed, `"`) && !strings.HasPrefix(trimmed, "'") {
		return name, strings.TrimSpace(withoutComment(value)), rest, nil
	}

	value, rest, closed := cutQuoted(text[len(line)-len(trimmed):])
	if !closed {
		return "", "", "", errors.New("a quote is not closed")
	}
	afterQuote, rest, _ := strings.Cut(rest, "\n")
	if strings.TrimSpace(withoutComment(" "+afterQuote)) != "" {
		return "", "", "", errors.New("text follows the closing quote; put the whole value in one pair of quotes")
	}
	return name, value, rest, nil
}

// withoutComment cuts a line at the first # that follows white space.
func withoutComment(line string) string {
	afterSpace := false
	for i, r := range line {
		if r == '#' && afterSpace {
			return line[:i]
		}
		afterSpace = unicode.IsSpace(r)
	}
	return line
}

// cutQuoted reads a value up to the quote that matches the one which text starts with. Within
// double quotes, \n and \r are line ends, and a backslash makes any other character an ordinary one.
func cutQuoted(text string) (value, rest string, closed bool) {
	if text[0] == '\'' {
		return strings.Cut(text[1:], "'")
	}
	var b strings.Builder
	for i := 1; i < len(text); i++ {
		c := text[i]
		if c == '"' {
			return b.String(), text[i+1:], true
		}
		if c == '\\' && i+1 < len(text) {
			i++
			c = unescape(text[i])
		}
		b.WriteByte(c)
	}
	return "", "", false
}

func unescape(c byte) byte {
	switch c {
	case 'n':
		return '\n'
	case 'r':
		return '\r'
	}
	return c
}
