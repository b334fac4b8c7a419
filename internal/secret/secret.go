// Package secret masks known secret values in text that is bound for the
// ledger, a log or a message.
package secret

import (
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

// InEnv returns the values of those variables whose names mark them as secret.
func InEnv(env []string) Set {
	var set Set
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if secretName(name) && !isPath(value) {
			set = append(set, value)
		}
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
		[]string{"TOKEN", "SECRET", "PASSWORD", "PASSWD", "APIKEY", "_KEY", "CREDENTIALS"},
		func(suffix string) bool { return strings.HasSuffix(name, suffix) },
	)
}

// Hide replaces each secret in text with Mask.
func (s Set) Hide(text string) string {
	for _, value := range s.forms() {
		text = strings.ReplaceAll(text, value, Mask)
	}
	return text
}

// forms returns all that is to be masked.
func (s Set) forms() []string {
	// A value may be printed without the white space that it was stored with, or a
	// line at a time.
	forms := slices.Clone(s)
	for _, value := range s {
		if strings.ContainsFunc(value, unicode.IsSpace) {
			forms = append(forms, strings.Join(strings.Fields(value), " "))
			for line := range strings.Lines(value) {
				forms = append(forms, strings.TrimSpace(line))
			}
		}
	}
	// Longest first, so that a secret which contains another is masked whole.
	slices.SortFunc(forms, func(a, b string) int { return len(b) - len(a) })
	return slices.DeleteFunc(forms, func(value string) bool { return len(value) < minLength })
}

// HideURL masks the parts of a URL where credentials usually travel, and any
// known secret in the rest.
func (s Set) HideURL(u url.URL) string {
	start := u.Scheme + "://"
	if u.User != nil {
		start += Mask + "@"
	}
	// Many services make the path itself the credential.
	const tokenLength = 20
	segments := strings.Split(u.EscapedPath(), "/")
	for i, segment := range segments {
		if len(segment) >= tokenLength {
			segments[i] = Mask
		}
	}
	rest := strings.Join(segments, "/")
	if u.RawQuery != "" {
		rest += "?" + Mask
	}
	return s.Hide(start + u.Host + rest)
}
