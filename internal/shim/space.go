package shim

import (
	"context"
	"time"

	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/pace"
)

// diskFullPause is the pause between tries of a write that a full disk has refused.
const diskFullPause = 250 * time.Millisecond

// retryWhileDiskFull repeats a write for as long as the disk is full. A full disk says nothing about
// the work, so it must not decide the outcome.
func retryWhileDiskFull(ctx context.Context, write func() error) error {
	for {
		if err := write(); !durable.NoSpace(err) {
			return err
		}
		if !pace.Sleep(ctx, diskFullPause) {
			return context.Cause(ctx)
		}
	}
}
