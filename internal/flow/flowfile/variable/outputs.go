package variable

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// ParseOutputs reads the NAME=value lines that a step has written. A value is the rest of its line, without
// the spaces around it. Of two lines with one name, the later counts.
//
// An error gives the line's number and never its text, which may be a part of a secret.
func ParseOutputs(text string) (map[string]string, error) {
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("$%s: %w", OutputFile, errTooLarge)
	}
	outputs := map[string]string{}
	number := 0
	for line := range strings.Lines(text) {
		number++
		line = trim(line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		name, value, err := parseLine(line)
		if err == nil {
			outputs[name] = value
			err = CheckSize(outputs)
		}
		if err != nil {
			return nil, fmt.Errorf("$%s line %d: %w", OutputFile, number, err)
		}
	}
	return outputs, nil
}

// SkimOutputs returns as NAME=value entries all that the lines of a file may mean, even if it is
// unfinished or malformed. It is for finding the secrets in it.
func SkimOutputs(text string) (entries []string) {
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(line, "=")
		entries = append(entries, trim(name)+"="+trim(value))
	}
	return entries
}

// trim also removes a byte order mark, which a tool may write each time that it appends.
func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
}

func parseLine(line string) (name, value string, err error) {
	name, value, hasValue := strings.Cut(line, "=")
	name, value = trim(name), trim(value)
	isControl := func(r rune) bool { return unicode.IsControl(r) && r != '\t' }
	switch {
	case !utf8.ValidString(line) || strings.ContainsRune(line, 0):
		return "", "", errors.New("it is not UTF-8 text")
	// "abc==" is the last line of base64 that was wrapped.
	case !hasValue, value == "=":
		return "", "", errors.New("it is not NAME=value; keep each value on one line")
	case !isName(name):
		return "", "", fmt.Errorf("what stands before = must be a name of at most %d letters, digits and _, "+
			"which starts with no digit", maxName)
	case strings.ContainsFunc(value, isControl):
		return "", "", fmt.Errorf("the value of %s has a control character, such as a colour code; write plain text",
			name)
	}
	return name, value, CheckName(name)
}
