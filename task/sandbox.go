package task

import "slices"

// Confinement says whether work runs in a sandbox, and what it may reach there besides what every
// sandbox has. Any of the lists implies the sandbox.
type Confinement struct {
	// Sandbox, if it is not set, follows the config.
	Sandbox *bool `json:"sandbox,omitempty"`
	// SandboxRead and SandboxWrite are absolute paths.
	SandboxRead  []string `json:"sandboxRead,omitempty"`
	SandboxWrite []string `json:"sandboxWrite,omitempty"`
	// AllowHosts are hosts, each with a port or without, and the names of package managers.
	AllowHosts []string `json:"allowHosts,omitempty"`
}

// IsSandboxed reports whether the work of an admitted request runs in a sandbox.
func (c Confinement) IsSandboxed() bool { return c.Sandbox != nil && *c.Sandbox }

// HostContact is a host that sandboxed work has reached or was refused.
type HostContact struct {
	// Host has the port too.
	Host string `json:"host"`
	// Refusal is the reason, or empty if the host was reached.
	Refusal string `json:"refusal,omitempty"`
}

// SandboxLabel is the label that a node of a fleet has when it can confine work.
const SandboxLabel = "sandbox"

// Place returns what a node must offer to take the task: its On, and a sandbox if it needs one.
func (t Task) Place() string {
	if !t.Sandboxed {
		return t.On
	}
	return withSandbox(t.On)
}

// Places returns the values of Task.Place that the node takes.
func (n Node) Places() []string {
	places := append([]string{"", n.Name}, n.Labels...)
	if slices.Contains(n.Labels, SandboxLabel) {
		for _, place := range places {
			places = append(places, withSandbox(place))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(places)))
}

func withSandbox(place string) string {
	if place == "" || place == SandboxLabel {
		return SandboxLabel
	}
	return place + "+" + SandboxLabel
}
