// Package hooks wires the features into the ledger's transactions. Everything that opens a ledger
// for writing takes its hooks from here: the gateway, commands that work offline, benchmarks and
// tests. It is apart from package gateway so that they need not import the doors.
package hooks

import (
	"context"

	"github.com/errand-run/errand/internal/batch"
	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/flow"
	"github.com/errand-run/errand/internal/followup"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/worktree"
	"github.com/errand-run/errand/task"
)

// Settings are what the hooks need from the config. The zero value sets no limits.
type Settings struct {
	MaxWakes session.WakeLimit
}

// All returns what each feature does in the change of a task, in the order in which it happens.
func All(settings Settings) ledger.Hooks {
	requester := session.Reporter{Limit: settings.MaxWakes}
	return ledger.Hooks{
		Creating: []ledger.CreatingHook{
			flow.Join,
		},
		Stored: []ledger.StoredHook{
			session.OpenForTask,
		},
		Ready: []ledger.ReadyHook{
			session.Prompt,
		},
		Starting: []ledger.StartingHook{
			// A task that is held must not take a checkout or a session from the others.
			followup.HoldAtLimit,
			// The checkout comes first, since a task keeps that while it waits for a retry, and not its session.
			worktree.TakeTurn,
			worktree.AwaitSetup,
			// A session runs one task at a time.
			session.Enter,
		},
		ChangedForSession: []ledger.ChangeHook{
			requester.ReportChange,
		},
		Saved: []ledger.SavedHook{
			// A flow's status follows its tasks.
			flow.FollowTask,
			// A job shows how the delivery of its last run went.
			cron.RecordDelivery,
		},
		AttemptEnding: []ledger.AttemptHook{
			followup.Decide,
		},
		Retrying: []ledger.Hook{
			session.Leave,
			followup.PromptAgain,
			worktree.StayOnNode,
		},
		Ending: []ledger.Hook{
			followup.Close,
			// The report of the end shows the worktree's state.
			worktree.RecordEnd,
			// The session that asked for the task decides who is told.
			requester.ReportEnd,
		},
		Ended: []ledger.Hook{
			worktree.FollowSetup,
			worktree.EndTurn,
			// The session is freed first, as the job's next run may need it.
			session.Leave,
			// The job records the run, and starts the next.
			cron.EndRun(settings.MaxWakes),
			cron.EndApproval,
			// A batch ends with its last task.
			batch.CountEnd,
		},
		// A flow's own task and its steps wait, start and stop by the flow's rules. So does a batch's own.
		Launching:  []ledger.Override{batch.Start, flow.StartSteps},
		NeedEnded:  []ledger.Override{flow.AdvanceSteps},
		Cancelling: []ledger.Override{batch.AwaitMembers, flow.StopSteps},
		Sparing: []func(context.Context, *ledger.Tx, *ledger.TxTask) ([]task.ID, error){
			flow.SpareCleanups,
		},
		Chores: []func(context.Context, *ledger.Ledger) ([]ledger.Chore, error){
			cron.Chores,
			flow.Chores,
		},
		Undelivered: []ledger.Hook{
			requester.ReportUndelivered,
		},
		CheckRemoval: []ledger.Hook{
			flow.CheckRemoval,
			session.CheckRemoval,
			worktree.CheckRemoval,
		},
		Removed: []ledger.Hook{
			flow.RemoveWithTask,
		},
		Pruned: []ledger.PrunedHook{
			session.DeleteWithTask,
			followup.DeleteReplies,
			worktree.DeleteComments,
			fleet.DeleteLogCopies,
		},
	}
}
