package fleet_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestATaskThatWaitsForItsModelOutlivesItsNode(t *testing.T) {
	f := newFleet(t)
	a, b := f.add("a", ""), f.add("b", "")
	var up atomic.Bool
	agent := think(func(fakemodel.Request) fakemodel.Reply {
		if up.Load() {
			return fakemodel.Say("done")
		}
		return fakemodel.Fail(529, 0)
	}, a, b)
	a.configure(patient + agent)
	b.configure(hasty + agent)
	id := b.Start("spawn", "work")
	b.Until(id, "it waits for the model", func(t task.Task) bool { return strings.Contains(t.WaitingFor, "HTTP 529") })
	a.Run("gateway", "start")
	f.awaitKey(a)
	b.KillGateway()
	up.Store(true)
	done := a.Wait(id)
	rig.Same(t, "the outcome", []string{done.Result(), done.Node, done.Model}, []string{"done", "a", "test/fake"})
}
