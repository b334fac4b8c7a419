package task

// KindBatch is the kind of the task that stands for a whole batch: many tasks that were made from one
// request, each for an item of a list.
const KindBatch = "batch"

// LeadsBatch reports whether the task stands for a whole batch.
func (t Task) LeadsBatch() bool { return t.Kind == KindBatch && t.RunsNothing() }

// InBatch reports whether the task does the work for one item of a batch.
func (t Task) InBatch() bool { return t.BatchID != "" }

// BatchCounts says how many tasks a batch has, and how those that have ended did.
type BatchCounts struct {
	Total     int `json:"total"`
	Succeeded int `json:"succeeded"`
	// Failed includes the tasks that timed out or were lost.
	Failed    int `json:"failed"`
	Cancelled int `json:"cancelled"`
	// FirstStartedAt is the earliest start among those that have ended, from which the batch's pace follows.
	FirstStartedAt Time `json:"firstStartedAt,omitempty"`
}

// Ended returns how many of the tasks have ended.
func (c BatchCounts) Ended() int { return c.Succeeded + c.Failed + c.Cancelled }
