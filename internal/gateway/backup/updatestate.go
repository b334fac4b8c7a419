package backup

import (
	"cmp"
	"context"
	"slices"

	"github.com/errand-run/errand/internal/service/tokens"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/worktree"
	"github.com/errand-run/errand/task"
)

// This file has the parts of an update that concern no one task.

func (u *update) revokeTokens(ctx context.Context) error {
	for _, id := range u.revoked {
		err := u.tx.Send(ctx, `UPDATE api_tokens SET revoked_at = $2 WHERE token_id = $1 AND revoked_at IS NULL`,
			id, u.tx.Now)
		if err != nil {
			return err
		}
	}
	// A browser may have been signed out since the backup was made.
	return tokens.EndAllSignIns(ctx, u.tx)
}

func (u *update) restoreQueues(ctx context.Context) error { return u.tx.RestoreQueues(ctx, u.journal) }

func (u *update) removeQueues(ctx context.Context) error {
	return u.tx.RemoveQueuesAgain(ctx, u.journal)
}

func (u *update) restoreWorktrees(ctx context.Context) error {
	return worktree.AfterRestore(ctx, u.tx, u.journal)
}

func (u *update) resetSessions(ctx context.Context) error {
	return session.ResetAfterRestore(ctx, u.tx)
}

// restoreJobs makes each job as it last was, and moves it past the due times that have come.
func (u *update) restoreJobs(ctx context.Context) error {
	var known []task.Task
	for _, r := range u.runs {
		if r.Admitted != nil && r.Admitted.Task.IsJobRun() {
			known = append(known, r.Admitted.Task)
		}
	}
	return u.jobs.Begin(ctx, u.tx, known)
}

func (u *update) undoOldPauses(ctx context.Context) error { return u.jobs.UndoOldPauses(ctx, u.tx) }

func (u *update) finishJobs(ctx context.Context) error {
	err := u.jobs.RememberDeliveries(ctx, u.tx, func(id task.ID) bool { return u.inDoubt[id] == neverStarted })
	if err == nil {
		err = u.jobs.Finish(ctx, u.tx)
	}
	u.report.Jobs = u.jobs.Total
	u.report.PausedJobs, u.report.JobsWithoutSecrets = u.jobs.MayHaveRun, u.jobs.LackSecrets
	return err
}

// skipEventIDs passes over the ids that the old ledger may have given out since the backup. A client
// that follows the events from one of those would otherwise miss the new ones.
func (u *update) skipEventIDs(ctx context.Context) error {
	const mostPerMillisecond = 10
	backupAt, err := u.tx.Number(ctx, `SELECT at FROM task_events ORDER BY event_id DESC LIMIT 1`)
	since := task.Time(backupAt)
	first := slices.IndexFunc(u.runs, func(r run) bool { return r.Admitted != nil })
	if since == 0 && first >= 0 {
		since = u.runs[first].createdAt()
	}
	u.tx.SkipIDs(mostPerMillisecond * int64(max(u.tx.Now-cmp.Or(since, u.tx.Now), 0)))
	return err
}
