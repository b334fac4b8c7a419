package task

// WaitCause names what keeps a task from starting or going on. It is empty for any other wait.
type WaitCause string

// The causes.
const (
	WaitLostNode  WaitCause = "lost_node"  // it keeps its place in a queue until its node is back or removed
	WaitNoNode    WaitCause = "no_node"    // no node of the fleet can take it
	WaitPaused    WaitCause = "paused"     // its queue, or all work, is paused
	WaitStartTime WaitCause = "start_time" // its start time is still to come
)

// Wait is what a task waits for. The zero value is nothing.
type Wait struct {
	Cause WaitCause
	// For is in words, which are only for people to read.
	For string
}

// SetWait sets WaitingFor and WaitCause, which must agree.
func (t *Task) SetWait(w Wait) { t.WaitingFor, t.WaitCause = w.For, w.Cause }

// IsHeldBack reports whether the task waits for the end of a pause or for its start time.
func (t Task) IsHeldBack() bool { return t.WaitCause == WaitPaused || t.WaitCause == WaitStartTime }
