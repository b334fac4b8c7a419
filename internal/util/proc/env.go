package proc

import (
	"slices"
	"strings"
)

// Getenv returns the value that a list of NAME=value entries gives name.
func Getenv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		value, ok := strings.CutPrefix(entry, name+"=")
		if ok {
			return value
		}
	}
	return ""
}

// Setenv returns a copy of env in which name has the value, or is absent if the
// value is empty.
func Setenv(env []string, name, value string) []string {
	env = Unsetenv(env, name)
	if value == "" {
		return env
	}
	return append(env, name+"="+value)
}

// Unsetenv returns a copy of env without these variables.
func Unsetenv(env []string, names ...string) []string { return filter(env, names, false) }

// Select returns the entries that env has for these variables.
func Select(env, names []string) []string { return filter(env, names, true) }

// Override returns a copy of env with these entries in place of its own. An empty value counts too.
func Override(env, entries []string) []string {
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i], _, _ = strings.Cut(entry, "=")
	}
	return append(Unsetenv(env, names...), entries...)
}

// filter returns the entries that are named, or else those that are not.
func filter(env, names []string, keepNamed bool) []string {
	named := make(map[string]bool, len(names))
	for _, name := range names {
		named[name] = true
	}
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return named[name] != keepNamed
	})
}
