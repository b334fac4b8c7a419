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

// LostNodeWait returns what a task waits for while it keeps its place in a queue on a node that is lost.
func LostNodeWait(node string) task.Wait {
	return task.Wait{
		Cause: task.WaitLostNode,
		For: "its lost node " + node + ", and keeps its place in the queue; if that machine is off, run " +
			RemoveNode(node),
	}
}

// RemoveNode returns the command that gives up a node's tasks.
func RemoveNode(node string) string { return "errand nodes rm " + Quote(node) }

// AbsentNode says what it means that a node is not up.
func AbsentNode(n task.Node) string {
	text := n.Name + " is " + string(n.State)
	if n.Running == 0 {
		return text
	}
	return text + ", with " + plain.Count(n.Running, "task", "tasks") + " waiting for it"
}
