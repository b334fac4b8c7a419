package describe

import (
	"strings"

	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// What a task waits for while no node of its fleet can take it. Both start with NoNode, and
// the last is followed by the label.
const (
	NoNode        = "a node: "
	AnyNode       = NoNode + "all are draining or away"
	NodeWithLabel = NoNode + "no node that takes work has the name or label "
)

// NoNodeTakes reports whether a task waits because no node can take it.
func NoNodeTakes(t task.Task) bool { return strings.HasPrefix(t.WaitingFor, NoNode) }

// AbsentNode says what it means that a node is not up.
func AbsentNode(n task.Node) string {
	if n.State == task.NodeAway && n.Running > 0 {
		return n.Name + " is away, with " + plain.Count(n.Running, "task", "tasks") + " waiting for it"
	}
	return n.Name + " is " + string(n.State)
}
