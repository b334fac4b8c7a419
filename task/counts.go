package task

// Counts summarises a set of tasks.
type Counts struct {
	Total    int `json:"total"`
	Active   int `json:"active"`
	Terminal int `json:"terminal"`
	// Failures is failed plus timed out plus lost.
	Failures  int             `json:"failures"`
	ByStatus  map[Status]int  `json:"byStatus"`
	ByRuntime map[Runtime]int `json:"byRuntime"`
}

// NewCounts returns the counts of no tasks, with every key present.
func NewCounts() Counts {
	c := Counts{ByStatus: map[Status]int{}, ByRuntime: map[Runtime]int{}}
	for _, s := range Statuses() {
		c.ByStatus[s] = 0
	}
	for _, r := range Runtimes() {
		c.ByRuntime[r] = 0
	}
	return c
}

// Add counts n more tasks.
func (c *Counts) Add(status Status, runtime Runtime, n int) {
	c.Total += n
	c.ByStatus[status] += n
	c.ByRuntime[runtime] += n
	if status.Active() {
		c.Active += n
	}
	if status.Terminal() {
		c.Terminal += n
	}
	if status.Failure() {
		c.Failures += n
	}
}
