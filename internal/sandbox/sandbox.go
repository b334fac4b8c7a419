// Package sandbox confines a task's processes with bubblewrap.
//
// Nothing of the machine is visible in a sandbox unless it is listed: the system, the toolchains
// on the work's PATH, and the paths of its Policy. The home directory and /tmp are private copies
// that start empty. The only network is the sandbox's own loopback, on which package proxy listens.
//
// This package turns a Policy into bubblewrap's arguments and an environment. The shim starts the
// processes. Each of a task's processes (set-up, work, check) gets a sandbox of its own, one after
// the other, and finds what the one before has left. So whatever the work could write is
// untrusted here: no link in it is followed.
package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Policy is what one task may reach. Its paths are absolute.
type Policy struct {
	// Bwrap is the path of bubblewrap.
	Bwrap string `json:"bwrap"`
	// StateRoot is errand's, which stays hidden even below a path that may be read.
	StateRoot string `json:"stateRoot"`

	// Read and Write are added to the system and to the work's directory. They must exist.
	Read  []string `json:"read,omitempty"`
	Write []string `json:"write,omitempty"`
	// ReadOnly makes the work's directory read-only too.
	ReadOnly bool `json:"readOnly,omitempty"`
	// Checkout is the root of the task's own git checkout, if it has one. All of it is writable,
	// since nothing in it runs outside before a person has landed it.
	Checkout string `json:"checkout,omitempty"`
	// GitConfig is the text of .gitconfig in the private home directory.
	GitConfig string `json:"gitConfig,omitempty"`

	// Keep names the variables that the work keeps, besides the usual ones.
	Keep []string `json:"keep,omitempty"`

	// Hosts may be reached, in the form that hosts.ParseRule reads.
	Hosts []string `json:"hosts,omitempty"`
	// AskForHosts has a person asked about any other host, which is otherwise refused.
	AskForHosts bool `json:"askForHosts,omitempty"`

	// Agent is what a coding agent needs. Its set-up and its check get none of it.
	Agent Agent `json:"agent,omitzero"`
}

// Agent is what a coding agent needs to work with the user's login and settings.
type Agent struct {
	// Stores are the directories that the agent writes its conversations to. Each is replaced
	// by a private one, which lasts as long as the conversation.
	Stores []string `json:"stores,omitempty"`
	// Settings are read-only, so that the agent cannot change what it later runs outside.
	Settings []string `json:"settings,omitempty"`
	// Logins are writable. A refreshed login cancels the one before, so the user must get it.
	Logins []string `json:"logins,omitempty"`

	// Keep names the variables that it logs in with. Set has NAME=value entries to add.
	Keep []string `json:"keep,omitempty"`
	Set  []string `json:"set,omitempty"`

	// Hosts are those of its model's service.
	Hosts []string `json:"hosts,omitempty"`
	// OptionalHosts are those that it works without, such as for telemetry. Nobody is asked about them.
	OptionalHosts []string `json:"optionalHosts,omitempty"`
}

// Work is one process that is to run in a sandbox.
type Work struct {
	// Program is the path of what it runs.
	Program string
	Dir     string
	// Env is the environment that it would have outside.
	Env []string
	// Private is the task's directory for its private home and temporary files.
	Private Private
	// Conversation, set only for a coding agent, is the directory that holds its stores.
	Conversation string
}

// Box is a sandbox that is ready to start.
type Box struct {
	// Args are bubblewrap's, up to the command.
	Args []string
	// Dir and Env are the work's, inside.
	Dir string
	Env []string

	// Finish must be called when the sandbox has ended. It returns what Private.Restore does.
	Finish func() (setAside []string, err error)
}

// Prepare makes the private directories for a process, and returns how to start it.
func (p Policy) Prepare(work Work) (Box, error) {
	if work.Conversation == "" {
		p.Agent = Agent{}
	}
	// A sandbox that a kill or a power cut ended was never finished. What its work wrote must not pass for the user's.
	earlier, err := work.Private.Restore()
	if err != nil {
		return Box{}, fmt.Errorf("clean up after an earlier sandbox: %w", err)
	}
	view, err := p.view(work)
	if err != nil {
		return Box{}, err
	}
	if err := work.Private.prepare(view, p); err != nil {
		return Box{}, fmt.Errorf("prepare the sandbox's private directories: %w", err)
	}
	args := []string{"--unshare-all", "--unshare-user", "--new-session", "--as-pid-1", "--cap-drop", "ALL"}
	args = append(args, view.args()...)
	finish := func() ([]string, error) {
		setAside, err := work.Private.Restore()
		return append(earlier, setAside...), errors.Join(err, view.forgetLogins(p.Agent.Logins))
	}
	return Box{Args: args, Dir: view.dir, Env: p.environment(work.Env, view), Finish: finish}, nil
}

// CheckPaths reports what would keep work in dir from starting. It changes nothing.
func (p Policy) CheckPaths(dir string, env []string) error {
	_, err := p.openView(Work{Dir: dir, Env: env})
	return err
}

// pathError words a failure to open a path to the sandbox.
func pathError(path string, err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("the sandbox's path %s does not exist; make it, or leave it out", path)
	}
	return fmt.Errorf("the sandbox cannot have %s: %w", path, err)
}

// within reports whether path is dir or lies below it. Both must be clean.
func within(path, dir string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}
