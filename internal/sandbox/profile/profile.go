// Package profile knows what each coding agent needs in a sandbox: where it keeps its login,
// settings and conversations, and which service its settings send it to.
package profile

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/sandbox"
	"github.com/errand-run/errand/internal/util/hosts"
	"github.com/errand-run/errand/internal/util/proc"
)

// user is whoever started the agent.
type user struct {
	env  []string
	home string
}

// profiles are keyed by the name of the agent's program or package.
var profiles = map[string]func(user) sandbox.Agent{
	"claude-agent-acp": claude,
	"codex-acp":        codex,
	"gemini":           gemini,
	"gemini-cli":       gemini,
	"opencode":         opencode,
	"opencode-ai":      opencode,
}

// For returns the profile of the agent that a command starts, with this environment.
// An agent that errand does not know has an empty one.
func For(command, env []string) sandbox.Agent {
	for _, word := range command {
		name, _, _ := strings.Cut(filepath.Base(word), "@") // npx takes a version after the name.
		if profile, ok := profiles[name]; ok {
			return profile(user{env: env, home: proc.Getenv(env, "HOME")})
		}
	}
	return sandbox.Agent{}
}

func (u user) get(name string) string { return proc.Getenv(u.env, name) }

// dir returns the directory that a variable names, or else the one at a path below the home directory.
func (u user) dir(variable, belowHome string) string {
	if filepath.IsAbs(u.get(variable)) {
		return filepath.Clean(u.get(variable))
	}
	return filepath.Join("/", u.home, belowHome)
}

// named returns the names of the user's variables that start with one of these.
func (u user) named(prefixes ...string) (names []string) {
	for _, entry := range u.env {
		name, _, _ := strings.Cut(entry, "=")
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			names = append(names, name)
		}
	}
	return names
}

func in(dir string, names ...string) (paths []string) {
	for _, name := range names {
		paths = append(paths, filepath.Join(dir, name))
	}
	return paths
}

// hostsOf returns the hosts, with their ports, of those texts that are URLs.
func hostsOf(urls ...string) (found []string) {
	for _, text := range urls {
		u, err := url.Parse(strings.TrimSpace(text))
		if err == nil && u.Host != "" {
			found = append(found, hosts.OfURL(u))
		}
	}
	return found
}

// readSettings decodes one of an agent's files. It is for the agent to complain of a bad one.
func readSettings[T any](path string, unmarshal func([]byte, any) error) (settings T) {
	content, err := os.ReadFile(path)
	if err == nil {
		_ = unmarshal(content, &settings)
	}
	return settings
}
