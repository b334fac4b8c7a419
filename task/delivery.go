package task

import "time"

// DeliveryOverdueAfter is how long after a task's end a failing delivery needs a person.
const DeliveryOverdueAfter = time.Minute

// DeliveryFailing reports whether errand is still trying to deliver something about the
// task, after an attempt that failed.
func (t Task) DeliveryFailing() bool {
	return t.DeliveryError != "" && (t.Delivery == DeliveryPending || t.Delivery == DeliverySessionQueued)
}

// DeliveryOverdue reports whether the task's result is still failing to arrive,
// DeliveryOverdueAfter after its end or later.
func (t Task) DeliveryOverdue(now Time) bool {
	return t.DeliveryFailing() && t.Status.Terminal() && t.EndedAt <= now.Add(-DeliveryOverdueAfter)
}
