package followup

import (
	"context"
	"fmt"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// limitBackoff spaces the tries at a usage limit whose end is not known.
var limitBackoff = pace.Backoff{First: 5 * time.Second, Max: 15 * time.Minute}

// resetMargin allows for a provider's clock that is behind.
const resetMargin = time.Second

// waitForLimit pauses a task until its agent's usage limit is over, or else makes its failure final.
func waitForLimit(
	ctx context.Context, tx *ledger.Tx, t *ledger.TxTask, s state, end *task.Ending,
) (continues bool, err error) {
	limit := *end.UsageLimit
	s.Limits, s.Worked = s.Limits+1, limit.Worked
	left := limit.MaxWait - s.Waited
	wait := min(limitBackoff.Delay(s.Limits), left)
	waitingFor := "the usage limit of " + t.AgentID + " to end; the next try is at " + clock(tx.Now.Add(wait))
	if limit.ResetsAt > tx.Now {
		wait = limit.ResetsAt.Sub(tx.Now) + resetMargin
		waitingFor = "the usage limit of " + t.AgentID + " to reset at " + clock(limit.ResetsAt)
	}
	if left <= 0 || wait > left+resetMargin {
		end.Final = true
		end.Error += "; " + whyNotWaiting(limit, tx.Now)
		return false, nil
	}

	s.Waited += wait
	until := tx.Now.Add(wait)
	if err := saveState(ctx, tx, t.ID, s); err != nil {
		return false, err
	}
	err = tx.Send(ctx, `UPDATE task_followups SET limited_agent = $2, limited_node = $3, limited_until = $4
		WHERE task_id = $1`, t.ID, t.AgentID, t.Node, until)
	if err != nil {
		return false, err
	}
	return true, tx.Continue(ctx, t, waitingFor, until)
}

func whyNotWaiting(limit task.UsageLimit, now task.Time) string {
	most := fmt.Sprintf("errand waits for a usage limit for %s at most (limit_wait under [tasks])",
		plain.Duration(limit.MaxWait))
	if limit.ResetsAt > now {
		return "it resets at " + clock(limit.ResetsAt) + ", and " + most
	}
	return most
}

func clock(at task.Time) string { return at.Time().Local().Format("2006-01-02 15:04 MST") }

// heldLine is the line of the tasks that are held for one task's usage limit.
func heldLine(limited task.ID) string { return "usage limit " + string(limited) }

// HoldAtLimit is the ledger's hook that keeps a coding agent's task from starting while another task of
// that agent waits for a usage limit on this node. It would only meet the same limit.
func HoldAtLimit(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask, _ int64) (mayStart bool, err error) {
	if !t.IsCodingAgent() {
		return true, nil
	}
	type limited struct {
		id    task.ID
		until task.Time
	}
	// A task that has waited for a limit itself has its try, or two could hold each other past limit_wait.
	other, found, err := sqldb.First(ctx, tx,
		func(l *limited) []any { return []any{sqldb.Text(&l.id), sqldb.Number(&l.until)} },
		`SELECT task_id, limited_until FROM task_followups
		WHERE limited_agent = $1 AND limited_node = $2 AND limited_until > $3
		AND NOT EXISTS (SELECT 1 FROM task_followups own WHERE own.task_id = $4 AND own.limited_agent IS NOT NULL)
		ORDER BY limited_until LIMIT 1`, t.AgentID, tx.Node(), tx.Now, t.ID)
	if !found {
		return err == nil, err
	}
	waitingFor := fmt.Sprintf("the usage limit of %s, which task %s has met, until %s",
		t.AgentID, other.id.Short(), clock(other.until))
	if err := tx.PauseInLane(ctx, t, t.Lane, waitingFor, other.until); err != nil {
		return false, err
	}
	return false, tx.JoinLine(ctx, t, heldLine(other.id), tx.LastID())
}

func releaseHeld(ctx context.Context, tx *ledger.Tx, limited task.ID) error {
	held, err := tx.WaitingBehind(ctx, heldLine(limited))
	for range held {
		if err := tx.ReleaseBehind(ctx, heldLine(limited)); err != nil {
			return err
		}
	}
	return err
}
