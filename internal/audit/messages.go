package audit

import (
	"fmt"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// UnsentMessages are messages to one destination that belong to no task, and have not arrived.
type UnsentMessages struct {
	Destination string
	Count       int
	// Since is when the first was enqueued, and Error is why the last has not arrived.
	Since task.Time
	Error string
}

func checkMessages(now task.Time, unsent UnsentMessages) api.Finding {
	fact := "a reply to " + plain.Line(unsent.Destination) + " has not arrived"
	if unsent.Count > 1 {
		fact = fmt.Sprintf("%d replies to %s have not arrived", unsent.Count, plain.Line(unsent.Destination))
	}
	return api.Finding{
		Kind: api.KindMessage, Severity: api.SeverityWarn, Code: api.DeliveryFailed,
		Detail: because(fact, unsent.Error),
		AgeMs:  ageAt(now, unsent.Since).ms(), Status: "undelivered", Token: unsent.Destination,
		Remedy: "errand doctor",
	}
}
