package shim_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

func TestWorkEndsWithItsLease(t *testing.T) {
	const stubborn = "trap '' TERM; echo $$ > daemon; exec sleep 600"
	for name, change := range map[string]func(*rundir.Spec){
		"a kept agent": func(*rundir.Spec) {},
		"an agent":     func(spec *rundir.Spec) { spec.Agent.Session = nil },
		"a command": func(spec *rundir.Spec) {
			spec.Agent, spec.Argv = nil, []task.OSString{"sh", "-c", stubborn}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSession(t)
			lease := rundir.Lease{File: filepath.Join(s.runs, "lease"), KillAfterMs: 50}
			leased := func(spec *rundir.Spec) { spec.Lease = &lease }
			must(t, lease.Extend(proc.Uptime()+time.Hour))
			equal(t, "the result within the lease", s.say("say done", leased), "done")

			dir := s.start("sh "+stubborn, leased, change)
			work := s.daemon()
			must(t, lease.Extend(proc.Uptime()))
			exit := s.wait(dir)
			equal(t, "the status", exit.Status, task.Lost)
			equal(t, "the cause is named", strings.Contains(exit.Cause, "out of touch with the fleet"), true)
			equal(t, "the work is alive", work.Alive(), false)
		})
	}
}
