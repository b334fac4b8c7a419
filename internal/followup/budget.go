package followup

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/errand-run/errand/task"
)

// isOverBudget reports whether a coding agent has nothing left to spend. A built-in agent checks that itself.
func isOverBudget(t task.Task) bool {
	return t.IsCodingAgent() && (isOverTokens(t) || t.MaxCost > 0 && t.TreeUsage.Cost >= t.MaxCost)
}

func isOverTokens(t task.Task) bool { return t.MaxTokens > 0 && t.TreeUsage.Tokens() >= t.MaxTokens }

// endOverBudget rules out a retry, and says why. Work that was done in time stays a success.
func endOverBudget(t task.Task, end *task.Ending) {
	reached := fmt.Sprintf("reached its limit of $%s (--max-cost), having used $%s",
		humanize.FtoaWithDigits(t.MaxCost, 6), humanize.FtoaWithDigits(t.TreeUsage.Cost, 4))
	if isOverTokens(t) || t.MaxCost == 0 {
		reached = fmt.Sprintf("reached its limit of %s tokens (--max-tokens), having used %s",
			humanize.Comma(t.MaxTokens), humanize.Comma(t.TreeUsage.Tokens()))
	}
	end.Final = true
	switch {
	case end.Status == task.Succeeded:
		end.Note = addNote(end.Note, "with its last reply it "+reached)
	case end.OverBudget:
		end.Error = "it " + reached
	default:
		end.Error += "; it has " + reached
	}
}
