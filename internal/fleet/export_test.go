package fleet

// The steps of a node's loops, which the tests take one at a time.
var (
	Register      = register
	RenewLease    = renewLease
	HoldDuties    = holdDuties
	ApplyVerdicts = applyVerdicts
	DeleteUnused  = deleteUnused
)
