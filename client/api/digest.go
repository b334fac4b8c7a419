package api

import "github.com/errand-run/errand/task"

// DigestQuery says which period a digest is for.
type DigestQuery struct {
	// Since is its start. The default is 24 hours ago.
	Since task.Time
}

// Digest is what a person wants to know after a time away, the most urgent first. A flow and a batch
// count as one task each, and the commands that agents run do not count.
type Digest struct {
	Since task.Time `json:"since"`
	// Asking are the tasks that wait for an approval, and Problems what else will not mend itself.
	Asking   DigestTasks `json:"asking"`
	Problems []string    `json:"problems"`
	// Failed leaves out the failures that were rerun or dismissed.
	Failed DigestTasks `json:"failed"`
	// Review is all the work that waits to be landed, however old.
	Review    []ReviewItem `json:"review"`
	Succeeded DigestTasks  `json:"succeeded"`
	Cancelled int          `json:"cancelled"`
	Running   int          `json:"running"`
	Queued    int          `json:"queued"`
	// Usage is that of all tasks which have ended in the period.
	Usage task.Usage `json:"usage,omitzero"`
}

// DigestTasks counts tasks, and has the latest of them. A job's runs are one entry.
type DigestTasks struct {
	Count  int           `json:"count"`
	Latest []DigestEntry `json:"latest"`
}

// DigestEntry is a task, or the latest of several runs of one job.
type DigestEntry struct {
	Task  task.Task `json:"task"`
	Times int       `json:"times"`
}
