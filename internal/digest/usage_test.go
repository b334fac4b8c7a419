package digest_test

import (
	"testing"
	"time"

	"github.com/errand-run/errand/internal/digest"
	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestUsageGoesByTheDaysOfAZoneAndAgreesWithTheDigest(t *testing.T) {
	OnBoth(t, func(t *testing.T, w World) {
		// Its clocks go from midnight to 01:00 on 5 September 2100.
		zone := Got(time.LoadLocation("America/Santiago")).Must(t)
		run := func(id task.ID, agent string, used task.Usage) {
			w.MustRun(id, func(a *ledger.Admission) { a.Task.AgentID, a.Task.Usage = agent, used })
		}
		end := func(id task.ID, day, hour int) {
			w.Clock.Set(task.TimeOf(time.Date(2100, time.September, day, hour, 30, 0, 0, zone)))
			w.MustEnd(id, task.Succeeded)
		}
		run("old", "gemini", task.Usage{InputTokens: 1})
		run("late", "claude", task.Usage{InputTokens: 10, Cost: 2})
		run("early", "claude", task.Usage{InputTokens: 20, Cost: 1})
		run("unpriced", "codex", task.Usage{OutputTokens: 300, CostUnknown: true})
		run("going", "claude", task.Usage{InputTokens: 4000, Cost: 8})
		end("old", -1, 23)
		end("late", 4, 23)
		end("early", 5, 1)
		end("unpriced", 6, 23)

		report := Got(digest.Usage(w.Ctx, w.Ledger, zone)).Must(t)
		var dates []int
		var tokens []int64
		for _, day := range report.Days {
			dates, tokens = append(dates, day.Start.Day()), append(tokens, day.Total.Tokens())
		}
		Same(t, "the dates", dates, []int{31, 1, 2, 3, 4, 5, 6})
		Same(t, "the tokens", tokens, []int64{0, 0, 0, 0, 10, 20, 300})
		Same(t, "the agents", report.Agents, []string{"claude", "codex"})
		Same(t, "an agent's week", report.Week.ByAgent["claude"], task.Usage{InputTokens: 30, Cost: 3})
		Same(t, "what has not ended", report.Active.Total.Cost, 8)

		made := Got(sourcesOf(w).Make(w.Ctx, digest.Query{Since: task.TimeOf(report.Days[0].Start)})).Must(t)
		Same(t, "the digest's sum", made.Usage, report.Week.Total)
	})
}
