package followup

import (
	"context"
	"regexp"
	"sync"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/task"
)

type failedCheck struct {
	task.FailedCheck
	// Error has the check's exit code.
	Error string `json:"error"`
}

// after returns the state once the agent has stopped for a reason other than a usage limit. stuck
// says that the same files have now failed the check in the same way twice.
func (s state) after(end task.Ending) (next state, stuck bool) {
	next = state{Waited: s.Waited}
	if end.Status == task.Succeeded {
		return next, false
	}
	next.Failure, next.Check = ledger.DescribeEnding(end), s.Check
	if end.FailedCheck == nil {
		return next, false
	}
	next.Check = &failedCheck{FailedCheck: *end.FailedCheck, Error: end.Error}
	// A check that ran out of time has not judged the files.
	return next, end.Status == task.Failed && s.Check != nil && s.Check.sameAs(*next.Check)
}

// incidental matches what differs between two runs of any check: times of day, durations, addresses
// in memory and temporary paths.
var incidental = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\d+:\d\d:\d\d(\.\d+)?|\b\d+(\.\d+)? ?(ns|µs|us|ms|s|secs?|seconds?)\b|` +
		`duration_ms:? [\d.]+|\b0x[0-9a-f]{6,}|/tmp/\S+`)
})

func (c failedCheck) sameAs(other failedCheck) bool {
	essence := func(c failedCheck) string { return incidental().ReplaceAllString(c.Error+"\n"+c.Output, "") }
	return c.Tree != "" && c.Tree == other.Tree && essence(c) == essence(other)
}

// PromptAgain is the ledger's hook that gives a built-in agent's next attempt its prompt.
func PromptAgain(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
	if !t.IsBuiltinAgent() {
		return nil
	}
	s, err := loadState(ctx, tx.Reader, t.ID)
	if err != nil {
		return err
	}
	request, _ := tx.Request(ctx, t.ID) // A damaged one costs only the name of the check.
	return session.Tell(ctx, tx, t.Task, s.failurePrompt(request.Check), session.Quiet)
}
