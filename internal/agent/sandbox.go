package agent

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/sandbox"
	"github.com/errand-run/errand/task"
)

// IsConfined reports whether the processes that the turn starts run in a sandbox, and so ask nobody.
// That is so for a sandboxed task, and for an agent whose settings say so.
func (t *turn) IsConfined() bool {
	// A turn may be long, and a stricter setting must not wait for its end.
	settings := t.Config()
	agent, _ := settings.Agent(t.agent.ID)
	turnedOff := t.request.Sandbox != nil && agent.Exec != config.ExecSandbox
	return t.request.IsSandboxed() || settings.Confines(agent) && !turnedOff
}

// IsSandboxedTask reports whether the turn is less trusted than the agent's others.
func (t *turn) IsSandboxedTask() bool { return t.request.IsSandboxed() }

// sandboxedWorkspace is where a sandboxed task keeps its files. In the agent's own workspace it
// could rewrite the notes that the agent's other turns obey.
func sandboxedWorkspace(agentWorkspace string, t task.Task) string {
	return filepath.Join(agentWorkspace, "sandboxed", t.ID.Short())
}

// confine puts a confined turn's request in a sandbox, which may write the turn's directory and
// its workspace. A directory of the model's choosing would let it open any other.
func (t *turn) confine(r *task.Request) error {
	if !t.IsConfined() {
		return nil
	}
	if r.Dir != "" && filepath.Clean(string(r.Dir)) != filepath.Clean(t.dir()) {
		return fmt.Errorf("you are in a sandbox, and can start work only in %s; leave cwd out", t.dir())
	}
	r.Sandbox, r.Dir = new(true), task.OSString(t.dir())
	if t.workspace != t.dir() {
		r.SandboxWrite = []string{t.workspace}
	}
	return os.MkdirAll(t.workspace, 0o700)
}

// permitProcess confines a request that starts a process, or else returns what a person must approve.
func (c *Call) permitProcess(r *task.Request, what string) (approval string, err error) {
	agent, _ := c.Config().Agent(c.agent.ID)
	if agent.Exec != config.ExecDeny && c.IsConfined() {
		return "", c.confine(r)
	}
	return c.Permit(what)
}

// checkWritable keeps the write tool of a confined turn from the files that its commands cannot write.
func (t *turn) checkWritable(name string) error {
	if t.IsConfined() && sandbox.IsProtected(name) {
		return fmt.Errorf("%.200q holds settings that run outside your sandbox, so you may not write it", name)
	}
	return nil
}

// checkOpenedWritable is checkWritable for a file that may have been reached through links.
func (t *turn) checkOpenedWritable(f *os.File) error {
	if !t.IsConfined() {
		return nil
	}
	name, err := sandbox.NameIn(t.workspace, f)
	if err != nil {
		return err
	}
	return t.checkWritable(name)
}
