package task

// Node is one gateway of a fleet, with its state root.
type Node struct {
	Name  string    `json:"name"`
	State NodeState `json:"state"`
	// Draining is set while it takes no new work.
	Draining bool `json:"draining"`
	// Labels are what a task can be placed on, besides the name.
	Labels     []string `json:"labels"`
	MaxRunning int      `json:"maxRunning"`
	// Running counts the tasks that are under way on it.
	Running int `json:"running"`
	// Duties are what it does for the whole fleet, such as "cron".
	Duties  []string `json:"duties"`
	Version string   `json:"version,omitempty"`
	// SeenAt is when it last renewed its lease, by the database's clock.
	SeenAt Time `json:"seenAt"`
}

// NodeState says whether a node is there.
type NodeState string

// The states of a node.
const (
	NodeUp   NodeState = "up"
	NodeAway NodeState = "away" // its lease has run out, and its tasks wait for it
	NodeLost NodeState = "lost" // its grace period is over too, and its tasks were taken from it
)
