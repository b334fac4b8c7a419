package digest

import (
	"fmt"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

const titleColumns, detailColumns = 50, 120

// Text writes a digest for a terminal or a chat.
func Text(d api.Digest, now task.Time) string {
	var sections []string
	add := func(heading string, count int, lines []string) {
		if count > 0 {
			sections = append(sections, fmt.Sprintf("%s (%d)\n- %s", heading, count, strings.Join(lines, "\n- ")))
		}
	}
	add("Needs you", d.Asking.Count+len(d.Problems), append(entryLines(d.Asking), d.Problems...))
	add("Failed", d.Failed.Count, entryLines(d.Failed))
	add("Waits for review", len(d.Review), reviewLines(d.Review))
	add("Succeeded", d.Succeeded.Count, entryLines(d.Succeeded))

	period := "In the last " + plain.Duration(max(now.Sub(d.Since).Round(time.Minute), time.Minute))
	if len(sections) == 0 {
		sections = []string{"Nothing needs you, and nothing has failed or succeeded."}
	}
	rest := restLine(d)
	if rest != "" {
		sections = append(sections, rest)
	}
	return period + ":\n\n" + strings.Join(sections, "\n\n")
}

func entryLines(list api.DigestTasks) (lines []string) {
	shown := 0
	for _, entry := range list.Latest {
		line := entry.Task.ID.Short() + " " + describe.Title(entry.Task, titleColumns)
		if entry.Times > 1 {
			line += fmt.Sprintf(" (%d times)", entry.Times)
		}
		lines = append(lines, describe.Join(line, describe.WhyWithNote(entry.Task, detailColumns)))
		shown += entry.Times
	}
	if list.Count > shown {
		lines = append(lines, fmt.Sprintf("and %d more", list.Count-shown))
	}
	return lines
}

func reviewLines(waiting []api.ReviewItem) (lines []string) {
	for _, item := range waiting[:min(len(waiting), maxEntries)] {
		facts := describe.Changes(item.Changes)
		if item.Status != task.Succeeded {
			facts += ", " + describe.Status(item.Status)
		}
		if item.Check != nil {
			facts += ", check " + string(item.Check.Status)
		}
		switch {
		case len(item.Conflicts) > 0:
			facts += ", conflicts with " + plain.Line(item.Target)
		case len(item.ConflictsWith) > 0: // It is not named, as it may be another chat's.
			facts += ", conflicts with another change"
		}
		lines = append(lines, item.Name+" "+plain.Fit(item.Title, titleColumns)+": "+facts)
	}
	if len(waiting) > maxEntries {
		lines = append(lines, fmt.Sprintf("and %d more", len(waiting)-maxEntries))
	}
	return lines
}

// restLine has the counts that need no list, and the cost.
func restLine(d api.Digest) string {
	var parts []string
	if d.Cancelled > 0 {
		parts = append(parts, fmt.Sprintf("%d cancelled or skipped.", d.Cancelled))
	}
	if d.Running+d.Queued > 0 {
		parts = append(parts, fmt.Sprintf("Now %d running and %d queued.", d.Running, d.Queued))
	}
	usage := describe.Usage(d.Usage)
	if usage != "" {
		parts = append(parts, "Used "+usage+".")
	}
	return strings.Join(parts, " ")
}
