package describe

import (
	"fmt"
	"strings"

	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// NamedFailures is how many of its failed tasks a batch's error names.
const NamedFailures = named

// BatchCounts says how a batch's tasks have ended, as in "197 of 200 succeeded, 3 failed".
func BatchCounts(c task.BatchCounts) string {
	text := fmt.Sprintf("%d of %d succeeded", c.Succeeded, c.Total)
	if c.Failed > 0 {
		text += fmt.Sprintf(", %d failed", c.Failed)
	}
	if c.Cancelled > 0 {
		text += fmt.Sprintf(", %d cancelled", c.Cancelled)
	}
	return text
}

// BatchWait says what an active batch waits for.
func BatchWait(c task.BatchCounts) string {
	if c.Ended() == 0 {
		return "its " + plain.Count(c.Total, "task", "tasks")
	}
	return plain.Count(c.Total-c.Ended(), "more task", "more tasks") + "; " + BatchCounts(c)
}

// BatchFailures is the error of a batch. first are the first of its tasks that failed.
func BatchFailures(c task.BatchCounts, first []task.Task) string {
	var items []string
	for _, t := range first {
		items = append(items, plain.Fit(t.BatchItem, 40))
	}
	list := strings.Join(items, ", ")
	if len(first) > 0 && c.Failed > len(first) {
		list += fmt.Sprintf(" and %d more", c.Failed-len(first))
	}
	text := Join(fmt.Sprintf("%d of %d failed", c.Failed, c.Total), list)
	if c.Cancelled > 0 {
		text += fmt.Sprintf("; %d cancelled", c.Cancelled)
	}
	return text
}
