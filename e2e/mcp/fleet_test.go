package mcp_test

import (
	"testing"

	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestACommandThatAnotherNodeRunsGivesItsOutput(t *testing.T) {
	front, worker := newRig(t), rig.New(t)
	front.Database = ledgertest.EmptyPostgres(t)
	worker.Database = front.Database
	for name, r := range map[string]*rig.Rig{"front": front, "worker": worker} {
		r.Config("[gateway]\nnode = '" + name + "'\n")
		r.Run("gateway", "start")
	}
	front.Run("nodes", "drain", "front")
	done := overStdio(t, front).call("run_command", args{
		"command":     "echo one; echo two >&2; exit 3",
		"waitSeconds": 60,
	})
	rig.Same(t, "its status", done.Status, task.Failed)
	rig.Same(t, "its output", done.Output, "one\ntwo\n")
	rig.Same(t, "its node", front.Show(done.TaskID).Node, "worker")
}
