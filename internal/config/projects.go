package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/sandbox"
)

// Project is a [projects.NAME] section: a directory, and how work is done there. It gives the
// defaults for spawn --project, /do and sessions_spawn.
type Project struct {
	// Dir is the directory. It is absolute, or starts with ~/.
	Dir string `toml:"dir"`
	// Agent is the coding agent, as for --acp. Without one, a built-in agent works there.
	Agent string `toml:"agent"`
	// Model is that coding agent's model.
	Model string `toml:"model"`
	// Approve answers that coding agent's permission requests: "ask", "all" or "none".
	Approve string `toml:"approve"`
	// Check is a shell line that must pass for a task to succeed.
	Check string `toml:"check"`
	// Retry is how many more attempts follow a failure.
	Retry int `toml:"retry"`
	// Worktree gives each task a checkout of its own.
	Worktree *bool `toml:"worktree"`
	// Sandbox confines each task.
	Sandbox *bool `toml:"sandbox"`
	// AllowHosts lists what that sandbox may connect to, as under [sandbox].
	AllowHosts []string `toml:"allow_hosts"`
}

// ProjectNames returns the projects' names, in order.
func (c *Config) ProjectNames() []string { return slices.Sorted(maps.Keys(c.Projects)) }

// Project returns the project with a name, in any letter case.
func (c *Config) Project(name string) (Project, error) {
	project, found := c.Projects[fold(name)]
	switch {
	case found:
		return project, nil
	case len(c.Projects) == 0:
		return project, fmt.Errorf("there is no project %.40q, nor any other; add [projects.NAME] to errand.toml", name)
	}
	return project, fmt.Errorf("there is no project %.40q; there are %s", name, strings.Join(c.ProjectNames(), ", "))
}

func (c *Config) completeProjects() (err error) {
	if c.Projects, err = folded("projects", c.Projects); err != nil {
		return err
	}
	for name, project := range c.Projects {
		project.Approve = fold(project.Approve)
		switch {
		case !slices.Contains([]string{"", "ask", "all", "none"}, project.Approve):
			return fmt.Errorf(`projects.%s.approve is %.40q; use "ask", "all" or "none"`, name, project.Approve)
		case project.Agent == "" && project.Approve+project.Model != "":
			return fmt.Errorf("[projects.%s]: approve and model are for a coding agent; name one with agent", name)
		}
		if project.Dir, err = absolutePath("projects."+name+".dir", project.Dir); err != nil {
			return err
		}
		if _, err := sandbox.ExpandHosts(project.AllowHosts); err != nil {
			return fmt.Errorf("projects.%s.allow_hosts: %w", name, err)
		}
		c.Projects[name] = project
	}
	return nil
}

// absolutePath expands the ~ of a path that a key has. It refuses a relative one, which would have no clear start.
func absolutePath(key, path string) (string, error) {
	path = strings.TrimSpace(path)
	if !filepath.IsAbs(path) && !strings.HasPrefix(path, "~/") {
		return "", fmt.Errorf("%s has %.80q; write an absolute path, or one that starts with ~/", key, path)
	}
	absolute, err := home.Abs(path)
	if err != nil {
		return "", fmt.Errorf("%s has %.80q: %w", key, path, err)
	}
	return absolute, nil
}
