package gateway

import (
	"context"
	"syscall"
	"time"

	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/util/pace"
)

// RestartSignal stops a gateway that is a service as SIGTERM does, but with an exit code that
// makes its manager start it again.
const RestartSignal = syscall.SIGUSR1

// managerTime is how long a service manager gets to start the next gateway. launchd waits
// until 10 seconds after the start of the last one.
const managerTime = 15 * time.Second

// StopForRestart is Stop for a caller that will Ensure the next gateway. If the gateway is a service,
// it gives the manager time to start that one, so that it too comes back after a crash.
func StopForRestart(ctx context.Context, root home.Root) error {
	holder, _ := root.Gateway()
	if holder == nil || !holder.Service {
		_, err := Stop(ctx, root)
		return err
	}
	if _, err := stopWith(ctx, root, RestartSignal); err != nil {
		return err
	}
	for deadline := time.Now().Add(managerTime); time.Now().Before(deadline); {
		next, err := root.Gateway()
		if err != nil || next != nil && next.Service {
			return err
		}
		if !pace.Sleep(ctx, 10*glance) {
			return ctx.Err()
		}
	}
	return nil
}
