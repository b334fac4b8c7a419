// Package cron keeps jobs, and starts their runs when they are due. A run is a task, and the
// transaction that stores it also moves its job on, so each due time gets exactly one record.
//
// A job is changed through options.go (what people type), spec.go (defaults and checks) and edit.go.
// import.go makes jobs of a crontab. store.go has the table, secrets.go what may not enter that, and
// tool.go an agent's way to it.
//
// A run passes through these files, in this order:
//
//	scheduler.go    finds the jobs that are due
//	boot.go         makes the @reboot jobs due; webhook.go makes a run of a delivery, and goes on at payload.go
//	missed.go       turns due times into runs, and skips those that are too late
//	payload.go      gives a run its work, through package admission
//	destination.go  says where it reports
//	fire.go         stores it, once overlap.go has compared it with the job's earlier runs
//	runend.go       enters its end in the job, by the rules of backoff.go and alerts.go
//	report.go       sends its result or the alert
//
// The ledger reaches this package only through hooks: EndRun, EndApproval, RecordDelivery and Chores.
package cron

import (
	"context"

	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/digest"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/task"
)

// Jobs is the jobs of one ledger. Its methods do not check who is asking: package service does.
type Jobs struct {
	Ledger    *ledger.Ledger
	Admission *admission.Admitter
	Config    func() *config.Config
	MaxWakes  session.WakeLimit
	// Root has the files with the jobs' secrets.
	Root home.Root

	// DraftFlow drafts the flow that a file's text describes, with its steps.
	DraftFlow func(ctx context.Context, spec admission.Spec, fileName, source string) (*admission.Draft, error)
	// DirectChat returns the address of an account's chat with one person.
	DirectChat func(account config.Account, personID string) task.Origin
	// Digest returns the text of a digest.
	Digest func(context.Context, digest.Query) (string, error)
	// KnownChats returns the conversations in which a chat account has been written to.
	KnownChats func(context.Context, config.Account) (chat.Past, error)
	// Refresh asks the runners of some tasks how they stand, and records that.
	Refresh func(context.Context, []task.Task) error
	// GatewayRuns reports whether this state root's gateway, or any node of its fleet, is up.
	GatewayRuns func(context.Context) (bool, error)

	// lowered replaces usualLimits in tests.
	lowered deliveryLimits
}
