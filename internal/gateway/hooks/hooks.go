// Package hooks wires the features into the ledger's transactions. Everything that opens a ledger
// for writing takes its hooks from here: the gateway, commands that work offline, benchmarks and
// tests. It is apart from package gateway so that they need not import the doors.
package hooks

import "github.com/errand-run/errand/internal/ledger"

// All returns what each feature does in the change of a task, in the order in which it happens.
func All() ledger.Hooks {
	return ledger.Hooks{
		Creating: []ledger.CreatingHook{
			ledger.JoinFlow,
		},
		Saved: []ledger.SavedHook{
			// A flow's status follows its tasks.
			ledger.FollowTask,
			// A job shows how the delivery of its last run went.
			ledger.FollowDelivery,
		},
		Retrying: []ledger.Hook{
			ledger.LeaveSession,
			ledger.PromptAgain,
		},
		Ending: []ledger.Hook{
			// The session that asked for the task decides who is told.
			ledger.ReportToSession,
		},
		Ended: []ledger.Hook{
			// The session is freed first, as the job's next run may need it.
			ledger.LeaveSession,
			// The job records the run, and starts the next.
			ledger.EndRun,
		},
	}
}
