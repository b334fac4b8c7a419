package describe

import (
	"strings"

	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// HostContact tells of a host that a sandbox has let through or refused.
func HostContact(contact task.HostContact) string {
	if contact.Refusal == "" {
		return plain.Line("reached " + contact.Host)
	}
	return plain.Line("refused " + contact.Host + ": " + contact.Refusal)
}

// Sandbox says what a sandbox was given besides the usual, or returns "" for work that has none.
func Sandbox(c task.Confinement) string {
	var parts []string
	add := func(verb string, list []string) {
		if len(list) > 0 {
			parts = append(parts, verb+" "+strings.Join(list, ", "))
		}
	}
	add("reads", c.SandboxRead)
	add("writes", c.SandboxWrite)
	add("reaches", c.AllowHosts)
	if !c.IsSandboxed() && len(parts) == 0 {
		return ""
	}
	return plain.Line(strings.Join(append([]string{"yes"}, parts...), "; "))
}
