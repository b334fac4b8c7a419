package api

import "github.com/errand-run/errand/task"

// NodeList is a fleet's nodes, by name.
type NodeList struct {
	Nodes []task.Node `json:"nodes"`
	// Self names the node that answered. It is empty outside a fleet.
	Self string `json:"self,omitempty"`
}
