package admission

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/sandbox"
	"github.com/errand-run/errand/task"
)

// maxSandboxEntries bounds each of a sandbox's lists.
const maxSandboxEntries = 100

// CheckConfinement refuses a sandbox's lists if they are wrong whatever the machine.
func CheckConfinement(c task.Confinement) error {
	if c.Sandbox != nil && !*c.Sandbox && hasSandboxLists(c) {
		return input.Invalid("the sandbox is turned off, so its paths and hosts would do nothing; leave them out")
	}
	if max(len(c.SandboxRead), len(c.SandboxWrite), len(c.AllowHosts)) > maxSandboxEntries {
		return input.Invalid("a sandbox takes at most %d paths to read, as many to write, and as many hosts",
			maxSandboxEntries)
	}
	for _, path := range slices.Concat(c.SandboxRead, c.SandboxWrite) {
		if !filepath.IsAbs(path) {
			return input.Invalid("the sandbox's path %.80q must be absolute", path)
		}
		err := cmp.Or(input.CheckSize("a sandbox's path", len(path), input.MaxURL),
			checkStrings("a sandbox's path", []string{path}))
		if err != nil {
			return err
		}
	}
	if _, err := sandbox.ExpandHosts(c.AllowHosts); err != nil {
		return input.Invalid("the sandbox cannot allow that: %v", err)
	}
	return nil
}

func hasSandboxLists(c task.Confinement) bool {
	return len(c.SandboxRead)+len(c.SandboxWrite)+len(c.AllowHosts) > 0
}

// InheritConfinement returns c with the sandbox of an earlier or an enclosing request, unless c turns that off.
// Lists in either turn it on.
func InheritConfinement(c, from task.Confinement) task.Confinement {
	switch {
	case c.Sandbox != nil && !*c.Sandbox:
		return c
	case !from.IsSandboxed() && !hasSandboxLists(from) && !hasSandboxLists(c):
		return task.Confinement{Sandbox: cmp.Or(c.Sandbox, from.Sandbox)}
	}
	return task.Confinement{
		Sandbox:      new(true),
		SandboxRead:  union(from.SandboxRead, c.SandboxRead),
		SandboxWrite: union(from.SandboxWrite, c.SandboxWrite),
		AllowHosts:   union(from.AllowHosts, c.AllowHosts),
	}
}

// decideSandbox settles whether a request's work is sandboxed.
func (a *Admitter) decideSandbox(spec *Spec) {
	if hasSandboxLists(spec.Confinement) || spec.Sandbox == nil && a.Config().Sandbox.Default {
		spec.Sandbox = new(true)
	}
}

// checkSandbox refuses sandboxed work that could not be confined here. In a fleet it goes to a node
// that can, and its paths are checked there.
func (a *Admitter) checkSandbox(ctx context.Context, spec Spec, env []string) error {
	if !spec.IsSandboxed() || a.inFleet() || spec.sibling != nil { // A batch is checked once.
		return nil
	}
	policy, err := a.Sandboxes.Policy(ctx, a.Config(), spec.Request)
	// A worktree may not be on disk until the task starts, and its paths are checked then.
	if err == nil && spec.Dir != "" && (a.Checkouts == nil || !a.Checkouts.Holds(string(spec.Dir))) {
		err = policy.CheckPaths(string(spec.Dir), env)
	}
	if err != nil {
		return input.Invalid("%v", err)
	}
	return nil
}
