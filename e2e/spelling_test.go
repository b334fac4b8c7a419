package e2e

import (
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
)

func TestTextIsTakenAsArgumentsOrAfterItsFlag(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Config("")
	rig.Same(t, "the answer", r.Wait(r.Start("spawn", "--acp", "fake", "-m", "say hello")).Result(), "hello")
	r.Run("system", "event", "the disk", "is full")
	rig.Same(t, "the event", r.Transcript("main").Queued[0].Text, "the disk is full")
}
