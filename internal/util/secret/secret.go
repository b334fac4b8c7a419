// Package secret masks secrets in text that is bound for the ledger, a model, a
// message or the reader of a log.
package secret

import (
	"bytes"
	"encoding/json"
	"net/url"
	"os"
	"slices"
	"strings"
	"unicode"
)

// Mask stands in for a secret.
const Mask = "[secret]"

// minLength keeps a placeholder such as "test" from masking ordinary words.
const minLength = 8

// Set is a list of secret values.
type Set []string

// InEnv returns the values of those variables whose names mark them as secret, and
// the passwords in the URLs that any variable holds.
func InEnv(env []string) Set {
	var set Set
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if secretName(name) && !isPath(value) {
			set = append(set, value)
		}
		set = append(set, InURLs(value)...)
	}
	return set
}

// isPath tells the name of a key's file from a base64 key that starts with "/".
func isPath(value string) bool {
	if !strings.HasPrefix(value, "/") {
		return false
	}
	_, err := os.Stat(value)
	return err == nil
}

func secretName(name string) bool {
	name = strings.ToUpper(name)
	return slices.ContainsFunc(
		[]string{
			"TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "APIKEY", "CREDENTIAL", "CREDENTIALS",
			"_KEY", "_KEY_BASE", "_PASS", "_PWD", "_PAT", "WEBHOOK_URL",
		},
		func(suffix string) bool { return strings.HasSuffix(name, suffix) },
	)
}

// Hide replaces each of the set's secrets in text with Mask.
func (s Set) Hide(text string) string {
	return replace(text, s.matcherFor(text).find(text))
}

// Redact is Hide that also masks the password of any URL, known or not, and the start of a secret
// before CutMark. Use it for text that is only shown. It would spoil text that is acted on, such
// as a file that a model writes.
func (s Set) Redact(text string) string {
	if text == "" {
		return "" // As most options are.
	}
	return s.RedactEach([]string{text})[0]
}

// RedactEach is Redact for many texts, which it does in less time than a call for each would take.
func (s Set) RedactEach(texts []string) []string {
	known := s.matcherFor(strings.Join(texts, ""))
	redacted := slices.Clone(texts)
	for i, text := range texts {
		redacted[i] = replace(text, Merge(slices.Concat(known.find(text), known.findCut(text), urlPasswords(text))))
	}
	return redacted
}

// RedactVariables is Redact for the values of variables. One whose name marks it as secret is masked
// whole, however short it is.
func (s Set) RedactVariables(values map[string]string) map[string]string {
	if len(values) == 0 {
		return nil
	}
	redacted := make(map[string]string, len(values))
	for name, value := range values {
		redacted[name] = s.Redact(value)
		if value != "" && secretName(name) && !isPath(value) {
			redacted[name] = Mask
		}
	}
	return redacted
}

// HideSoFar is Hide for text that is still being written, and may end within a secret.
func (s Set) HideSoFar(text string) string {
	text = s.Hide(text)
	begun := newMatcher(s.forms()).begun(text)
	if begun >= minLength/2 {
		return text[:len(text)-begun] + Mask
	}
	return text
}

// FoundIn returns those of the set's secrets that text holds, sorted and each once.
func (s Set) FoundIn(text string) Set {
	present := s.matcherFor(text).present(text)
	var found Set
	for _, value := range s {
		if slices.ContainsFunc(formsOf(value), func(form string) bool { return present[form] }) {
			found = append(found, value)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// matcherFor returns a matcher that is good only for this text and its parts.
func (s Set) matcherFor(text string) *matcher {
	// Most texts are short, and to search one for each secret costs less than to index the secrets.
	const short = 1 << 10
	forms := s.forms()
	if len(text) <= short {
		forms = slices.DeleteFunc(forms, func(form string) bool { return !strings.Contains(text, form[:minLength]) })
	}
	return newMatcher(forms)
}

// forms returns all that is to be masked.
func (s Set) forms() []string {
	forms := make([]string, 0, len(s))
	for _, value := range s {
		forms = append(forms, formsOf(value)...)
	}
	return forms
}

// formsOf returns the ways in which a secret is usually printed.
func formsOf(value string) []string {
	if len(value) < minLength {
		return nil
	}
	forms := []string{value}
	// It may have lost the white space that it was stored with, or come a line at a time.
	if strings.ContainsFunc(value, unicode.IsSpace) {
		forms = append(forms, strings.Join(strings.Fields(value), " "))
		for line := range strings.Lines(value) {
			forms = append(forms, strings.TrimSpace(line))
		}
	}
	forms = slices.DeleteFunc(forms, func(form string) bool { return len(form) < minLength })
	escaped := url.QueryEscape(value)
	if escaped == value {
		return forms // It has no character that needs escaping anywhere.
	}
	// A transcript is JSON, and has a tool's input as JSON within that.
	for _, form := range slices.Clone(forms) {
		forms = append(forms, asJSON(form), asJSON(asJSON(form)))
	}
	return append(forms, escaped)
}

// asJSON returns text as it stands between the quotes of a JSON string.
func asJSON(text string) string {
	mayNeedEscape := func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }
	if !strings.ContainsFunc(text, mayNeedEscape) {
		return text
	}
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // A string cannot fail.
	return quoted.String()[len(`"`) : quoted.Len()-len("\"\n")]
}
