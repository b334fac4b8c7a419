package digest

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// usageDays is how many days, with today, a report of usage covers. The default retention keeps them whole.
const usageDays = 7

// UsageReport is what agents have used. As in a digest, a task's own usage counts at the time of its end.
type UsageReport struct {
	// Days has the oldest first, and Week is their sum.
	Days []UsageDay
	Week UsageSum
	// Active is what the tasks that have not ended have used so far.
	Active UsageSum
	// Agents are those of Week and Active, the one with the most tokens first.
	Agents []string
}

// UsageDay is the usage of the tasks that ended on one day.
type UsageDay struct {
	Start time.Time
	UsageSum
}

// UsageSum is the usage of some tasks, in all and for each agent.
type UsageSum struct {
	Total   task.Usage
	ByAgent map[string]task.Usage
}

func (s *UsageSum) add(agentID string, used task.Usage) {
	if s.ByAgent == nil {
		s.ByAgent = map[string]task.Usage{}
	}
	s.Total, s.ByAgent[agentID] = s.Total.Plus(used), s.ByAgent[agentID].Plus(used)
}

// Usage sums up the last days, as they fall in a time zone.
func Usage(ctx context.Context, l *ledger.Ledger, zone *time.Location) (report UsageReport, err error) {
	year, month, today := l.Now().Time().In(zone).Date()
	for day := today - usageDays + 1; day <= today; day++ {
		report.Days = append(report.Days, UsageDay{Start: startOfDay(year, month, day, zone)})
	}
	uses, err := l.UsageSince(ctx, task.TimeOf(report.Days[0].Start))
	var all UsageSum
	for _, use := range uses {
		all.add(use.AgentID, use.Usage)
		if use.EndedAt == 0 {
			report.Active.add(use.AgentID, use.Usage)
			continue
		}
		day := usageDays - 1
		for use.EndedAt < task.TimeOf(report.Days[day].Start) {
			day--
		}
		report.Days[day].add(use.AgentID, use.Usage)
		report.Week.add(use.AgentID, use.Usage)
	}
	report.Agents = slices.SortedFunc(maps.Keys(all.ByAgent), func(a, b string) int {
		return cmp.Or(cmp.Compare(all.ByAgent[b].Tokens(), all.ByAgent[a].Tokens()), cmp.Compare(a, b))
	})
	return report, err
}

// startOfDay is midnight or, where the clocks skip that, the time that they skip to.
func startOfDay(year int, month time.Month, day int, zone *time.Location) time.Time {
	start := time.Date(year, month, day, 0, 0, 0, 0, zone)
	if start.Hour() > 12 {
		_, start = start.ZoneBounds()
	}
	return start
}
