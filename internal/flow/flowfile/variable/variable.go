// Package variable has the rules for the variables that a flow gives its steps: which names a parameter
// or an output can have, and the format of the file in which a step sets its outputs.
//
// Every shim links it, so it imports only the standard library.
package variable

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The variables that errand sets for a step.
const (
	// OutputFile names the file to which the step writes its outputs.
	OutputFile = "ERRAND_OUTPUT"
	// Item is the element of the key "each" that the step is for.
	Item = "ERRAND_ITEM"
)

// The limits on one set of variables: a flow's parameters, a step's env, or a step's outputs.
const (
	MaxCount = 100
	MaxBytes = 64 << 10
	maxName  = 64
)

// controlNames and controlPrefixes are the variables with which the loader, a shell, git or a common
// interpreter chooses which code to run, or where to send a request.
var (
	controlNames = []string{
		"PATH", "HOME", "PWD", "TMPDIR", "SHELL", "IFS", "ENV", "CDPATH", "PS4", "SHELLOPTS", "BASHOPTS", "ZDOTDIR",
		"PROMPT_COMMAND", "EDITOR", "VISUAL", "PAGER", "GCONV_PATH", "GLIBC_TUNABLES", "SSH_ASKPASS", "SSH_AUTH_SOCK",
		"NODE_OPTIONS", "NODE_PATH", "NODE_EXTRA_CA_CERTS", "PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP",
		"PYTHONUSERBASE", "PERL5OPT", "PERL5LIB", "PERLLIB", "RUBYOPT", "RUBYLIB", "CLASSPATH", "JAVA_TOOL_OPTIONS",
		"JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "MAKEFLAGS", "MAKEFILES", "GOFLAGS", "GOPROXY", "RUSTC_WRAPPER",
		"GIT_DIR", "GIT_WORK_TREE", "GIT_EXEC_PATH", "GIT_ASKPASS", "GIT_EDITOR", "GIT_PAGER", "GIT_EXTERNAL_DIFF",
		"GIT_PROXY_COMMAND", "GIT_TEMPLATE_DIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE",
		"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy",
		"ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "CLAUDE_CONFIG_DIR", "CODEX_HOME",
	}
	controlPrefixes = []string{
		"LD_", "DYLD_", "BASH_", "XDG_", "GIT_CONFIG", "GIT_SSH", "npm_config_", "NPM_CONFIG_", "OPENCODE_",
	}
)

// isName reports whether a shell can read a variable of this name.
func isName(name string) bool {
	for i, c := range []byte(name) {
		isLetter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '_'
		isDigit := '0' <= c && c <= '9'
		if !isLetter && (!isDigit || i == 0) {
			return false
		}
	}
	return name != "" && len(name) <= maxName
}

// CheckEnvName checks a name in a step's env.
func CheckEnvName(name string) error {
	switch {
	case !isName(name):
		return fmt.Errorf("the name %.80q must be at most %d letters, digits and _, and not start with a digit",
			name, maxName)
	case strings.HasPrefix(name, "ERRAND_"):
		return fmt.Errorf("names that start with ERRAND_ are errand's own; rename %s", name)
	}
	return nil
}

// CheckName checks the name of a parameter or an output. Their values are data from outside the flow
// file, and so must not decide which programs the steps run.
func CheckName(name string) error {
	if err := CheckEnvName(name); err != nil {
		return err
	}
	starts := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	if slices.Contains(controlNames, name) || slices.ContainsFunc(controlPrefixes, starts) {
		return fmt.Errorf("%s would change how the programs of other steps run; choose another name", name)
	}
	return nil
}

// CheckSize checks a set of variables against the limits.
func CheckSize(values map[string]string) error {
	switch {
	case len(values) > MaxCount:
		return fmt.Errorf("there are over %d variables; put the data in a file, and pass its path", MaxCount)
	case Size(values) > MaxBytes:
		return errTooLarge
	}
	return nil
}

var errTooLarge = errors.New("the variables are over the limit of 64 KiB; put the data in a file, and pass its path")

// Size returns the bytes of a set of variables as NAME=value entries.
func Size(values map[string]string) (size int) {
	for name, value := range values {
		size += len(name) + len("=") + len(value)
	}
	return size
}

// Names returns the names of a set of variables, in order.
func Names[V any](values map[string]V) []string { return slices.Sorted(maps.Keys(values)) }

// Entries returns a set of variables as NAME=value entries, in the order of their names.
func Entries(values map[string]string) (entries []string) {
	for _, name := range Names(values) {
		entries = append(entries, name+"="+values[name])
	}
	return entries
}
