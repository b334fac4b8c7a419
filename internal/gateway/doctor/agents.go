package doctor

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/runner/process"
)

// agentPatience is how long a coding agent has to say what it is.
const agentPatience = time.Minute

// installedAgent is a coding agent whose program exists, and what came of starting it.
type installedAgent struct {
	acp.Agent
	identity acp.Identity
	err      error
}

func (e *exam) checkAgents(ctx context.Context, settings *config.Config) {
	var installed []*installedAgent
	var asking sync.WaitGroup
	for _, agent := range process.Agents(settings) {
		_, err := process.FindAgent(settings, agent.Name)
		if err == nil {
			err = process.CheckInstalled(agent, "/", os.Environ())
		}
		_, configured := settings.ACP[agent.Name]
		switch {
		case err == nil:
			found := &installedAgent{Agent: agent}
			installed = append(installed, found)
			asking.Go(func() {
				found.identity, found.err = identify(ctx, agent, process.PassEnv(settings, agent.Name, os.Environ()))
			})
		case configured:
			e.add(Warn, "agents", err.Error(), "")
		default:
			e.add(Note, "agents", agent.Name+" is not on PATH; to use it: "+agent.Install, "")
		}
	}
	asking.Wait()

	for _, agent := range installed {
		version := strings.TrimSpace(agent.identity.Name + " " + agent.identity.Version)
		switch {
		case agent.err != nil:
			e.add(Warn, "agents", agent.Name+" does not start: "+agent.err.Error(),
				"Run "+strings.Join(agent.Command, " ")+" to see why")
		case agent.identity.IsArchivedCodex():
			e.add(Warn, "agents",
				agent.Name+" is @zed-industries/"+version+", which is archived and cannot use current models",
				"npm uninstall -g @zed-industries/codex-acp && npm install -g @agentclientprotocol/codex-acp")
		case version == "":
			e.add(Good, "agents", agent.Name+" is installed, and does not tell its version", "")
		default:
			e.add(Good, "agents", agent.Name+" is "+version, "")
		}
	}
}

// identify starts an agent, asks what it is, and ends it.
func identify(ctx context.Context, agent acp.Agent, env []string) (acp.Identity, error) {
	// In an empty directory, no project's settings apply.
	dir, err := os.MkdirTemp("", "errand-doctor-")
	if err != nil {
		return acp.Identity{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	cmd := exec.CommandContext(ctx, agent.Command[0], agent.Command[1:]...)
	cmd.Dir, cmd.Env = dir, env
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return acp.Identity{}, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return acp.Identity{}, err
	}
	if err := cmd.Start(); err != nil {
		return acp.Identity{}, err
	}
	client := acp.Connect(stdin, stdout, env)
	identity, err := client.Identify(ctx, agentPatience)
	client.Close()
	stop()
	_ = cmd.Wait() // It reports the kill.
	return identity, err
}
