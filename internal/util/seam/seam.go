// Package seam names the points between durable steps, so that a test can crash
// errand at each. In an ordinary build they do nothing.
package seam

// Point is a place between two durable steps. Each needs a scenario in e2e/seams.
type Point string

// The points, each named for the last thing that has happened.
const (
	FilesStored Point = "files-stored" // a task has its files, and no row
	Admitted    Point = "admitted"     // it has its row, and the caller no answer
	Claimed     Point = "claimed"      // the ledger says that it runs, and nothing does
	SpecWritten Point = "spec-written" // its attempt has a directory, and no shim
	Launched    Point = "launched"     // its shim is started, and has not reported yet
	OutcomeRead Point = "outcome-read" // its outcome is known, and not committed
	Finished    Point = "finished"     // its outcome is committed
	CancelNoted Point = "cancel-noted" // a cancel is committed, and the work is not told
	AnswerNoted Point = "answer-noted" // an approval's answer is committed, and the work is not told
	StraysEnded Point = "strays-ended" // a dead shim's processes are gone, and its task is not yet lost

	ShimBegun   Point = "shim-begun"   // a shim lives, and has not marked its attempt
	ShimMarked  Point = "shim-marked"  // it has marked it, and started nothing
	WorkForked  Point = "work-forked"  // the work runs, and its process is not on record
	WorkEnded   Point = "work-ended"   // the work is over, and has no exit record
	ExitWritten Point = "exit-written" // it has one

	NoticeTaken  Point = "notice-taken" // a notice is about to be sent
	NoticeSent   Point = "notice-sent"  // the receiver has it, and the ledger does not know
	Acknowledged Point = "acknowledged" // the ledger knows

	JobDue      Point = "job-due"      // a job's run has its files, and the job has not moved on
	JobAdvanced Point = "job-advanced" // the run and the next due time are committed

	FlowAdvanced Point = "flow-advanced" // a step's end has released the next, in a transaction that is still open

	ModelReplied Point = "model-replied" // a model's reply is not stored
	CallStored   Point = "call-stored"   // its tool call is stored, and not made
	ToolRan      Point = "tool-ran"      // the call is made, and its result not stored
	ResultStored Point = "result-stored" // the result is stored
	TurnEnded    Point = "turn-ended"    // the turn's end is committed

	CheckoutFilled    Point = "checkout-filled"    // a new checkout has its files, and not its name
	CheckoutCommitted Point = "checkout-committed" // its work is a commit, and on no branch
	CheckoutMoved     Point = "checkout-moved"     // a rebase has replaced its files, and not its refs
	LandingChecked    Point = "landing-checked"    // the rebased work has passed, and the target has not moved
	TargetMoved       Point = "target-moved"       // the target has it, and the landing has no outcome
	CheckoutRenamed   Point = "checkout-renamed"   // a checkout that is being removed has lost its name, and no file

	FilesPruned Point = "files-pruned" // an old task has lost its files, and not its rows
	RowsPruned  Point = "rows-pruned"  // it has lost both, and its flow is still there

	MigrationRun Point = "migration-run" // a migration has run, in a transaction that is still open
	Migrated     Point = "migrated"      // the last migration is committed

	RestoreBuilt   Point = "restore-built"    // a restore has built the new ledger, and the old one is in place
	LedgerSetAside Point = "ledger-set-aside" // the old one is set aside, and the new one is not in place
)
