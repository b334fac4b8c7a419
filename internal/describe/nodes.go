package describe

import (
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// What a task waits for while no node of its fleet can take it. The last is followed by the label.
const (
	AnyNode       = "a node: all are draining or away"
	NodeWithLabel = "a node: no node that takes work has the name or label "
)

// NodeWait returns what a task waits for while no node takes work for a place, which may be empty.
func NodeWait(place string) task.Wait {
	if place == "" {
		return task.Wait{Cause: task.WaitNoNode, For: AnyNode}
	}
	return task.Wait{Cause: task.WaitNoNode, For: NodeWithLabel + place}
}

// AbsentNode says what it means that a node is not up.
func AbsentNode(n task.Node) string {
	if n.State == task.NodeAway && n.Running > 0 {
		return n.Name + " is away, with " + plain.Count(n.Running, "task", "tasks") + " waiting for it"
	}
	return n.Name + " is " + string(n.State)
}
