package process

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// Argv returns the process that a request starts.
func Argv(settings *config.Config, request task.Request) ([]string, error) {
	if request.Agent != "" {
		agent, err := FindAgent(settings, request.Agent)
		return agent.Command, err
	}
	argv := task.Strings(request.Command)
	switch {
	case len(argv) == 0:
		return nil, errors.New("the request has neither a command nor an agent")
	case IsShellLine(argv):
		return []string{"/bin/sh", "-c", argv[0]}, nil
	}
	return argv, nil
}

// IsShellLine reports whether a command is a single argument with white space, which runs through sh -c.
func IsShellLine(argv []string) bool { return len(argv) == 1 && strings.ContainsAny(argv[0], " \t\n") }

// ShellCommand returns the command that has the shell read a line, even one with no space in it, such as ls|wc.
func ShellCommand(line string) []task.OSString {
	if !IsShellLine([]string{line}) {
		line += "\n"
	}
	return []task.OSString{task.OSString(line)}
}

// Agents returns the ACP agents that errand knows or the config names, by name.
func Agents(settings *config.Config) []acp.Agent {
	agents := map[string]acp.Agent{}
	for _, agent := range acp.Known() {
		agents[agent.Name] = agent
	}
	for name, entry := range settings.ACP {
		agent := agents[name]
		agent.Name = name
		if len(entry.Command) > 0 && !slices.Equal(entry.Command, agent.Command) {
			agent.Command, agent.Install = entry.Command, ""
		}
		agents[name] = agent
	}
	return slices.SortedFunc(maps.Values(agents), func(a, b acp.Agent) int { return strings.Compare(a.Name, b.Name) })
}

// FindAgent returns the agent with this name, in either letter case.
func FindAgent(settings *config.Config, name string) (acp.Agent, error) {
	agents := Agents(settings)
	i := slices.IndexFunc(agents, func(a acp.Agent) bool { return a.Name == name })
	if i < 0 {
		i = slices.IndexFunc(agents, func(a acp.Agent) bool {
			return strings.EqualFold(a.Name, strings.TrimSpace(name))
		})
	}
	if i < 0 {
		var names []string
		for _, agent := range agents {
			names = append(names, agent.Name)
		}
		return acp.Agent{}, fmt.Errorf(
			"there is no coding agent named %q; use %s, or add a section [acp.%s] with its command to errand.toml",
			name, describe.Choices(names), name)
	}
	if len(agents[i].Command) == 0 {
		return acp.Agent{}, fmt.Errorf(
			`the section [acp.%s] of errand.toml needs a command, such as command = ["my-agent", "--acp"]`,
			agents[i].Name)
	}
	return agents[i], nil
}

// PassEnv adds to env the variables that an agent's pass_env names, where env lacks them.
func PassEnv(settings *config.Config, agent string, env []string) []string {
	for _, name := range settings.ACP[agent].PassEnv {
		if proc.Getenv(env, name) == "" {
			env = proc.Setenv(env, name, settings.Getenv(name))
		}
	}
	return env
}

// CheckInstalled reports an agent whose program is missing, and how to get it.
func CheckInstalled(agent acp.Agent, dir string, env []string) error {
	_, err := proc.Locate(agent.Command[0], dir, env)
	switch {
	case !errors.Is(err, proc.ErrNoProgram):
		return nil // Any other trouble is the task's to report.
	case agent.Install != "":
		return fmt.Errorf("the agent %s is not installed: %w; install it with: %s", agent.Name, err, agent.Install)
	}
	return fmt.Errorf("the agent %s is not installed: %w; install it, or correct [acp.%[1]s] in errand.toml",
		agent.Name, err)
}
