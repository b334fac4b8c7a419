package config

import (
	"fmt"

	"github.com/errand-run/errand/internal/sandbox"
)

// Sandbox is the [sandbox] section. Its lists add to those of every sandboxed task.
type Sandbox struct {
	// Default puts all work in a sandbox, unless it is started with --sandbox=false.
	Default bool `toml:"default"`
	// Read lists paths that sandboxed work may read. Each is absolute, or starts with ~/.
	Read []string `toml:"read"`
	// Write lists paths that it may write too.
	Write []string `toml:"write"`
	// AllowHosts lists what it may connect to: a host such as "example.com" or "*.example.com", a port
	// such as "localhost:11434", or a package manager such as "npm".
	AllowHosts []string `toml:"allow_hosts"`
}

// Confines reports whether the commands of a built-in agent run in a sandbox.
func (c *Config) Confines(a Agent) bool { return a.Exec == ExecSandbox || c.Sandbox.Default }

func (c *Config) completeSandbox() error {
	if _, err := sandbox.ExpandHosts(c.Sandbox.AllowHosts); err != nil {
		return fmt.Errorf("sandbox.allow_hosts: %w", err)
	}
	for key, paths := range map[string][]string{"read": c.Sandbox.Read, "write": c.Sandbox.Write} {
		for i, path := range paths {
			absolute, err := absolutePath("sandbox."+key, path)
			if err != nil {
				return err
			}
			paths[i] = absolute
		}
	}
	return nil
}
