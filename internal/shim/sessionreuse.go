package shim

import (
	"context"
	"fmt"
	"strings"

	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/proc"
)

// runInMatchingSession is runInSession with an agent that has this task's directory, where the check will
// run, and the variables that it was given by name. A kept agent that does not is closed first, so
// that the task starts it again and has it load the conversation.
func (s *shim) runInMatchingSession(ctx context.Context) rundir.Exit {
	session := s.spec.Agent.Session.Dir
	if SessionOpen(session) && !s.canReuseAgentOf(rundir.Session(session)) {
		if err := CloseSession(session); err != nil {
			return failed(
				fmt.Errorf("the session's agent has another directory or environment, and cannot be closed: %w", err))
		}
	}
	return s.runInSession(ctx)
}

func (s *shim) canReuseAgentOf(session rundir.Session) bool {
	record, _ := session.Keeper()
	if record == nil {
		return false
	}
	// The agent has what the task that started its keeper had. If that has been pruned, the latest
	// task stands in for it, having passed this same test.
	for _, attempt := range []rundir.Dir{rundir.Dir(record.Keeper.Getenv(EnvDir)), record.Task} {
		spec, err := attempt.Spec()
		if attempt != "" && err == nil {
			had, _ := attempt.Task().Env() // If it cannot be read, it matches no variable that is set.
			return spec.Dir == s.spec.Dir && hasNamedVariables(had, s.dir.Task())
		}
	}
	// A conversation can outlast all of its tasks. The record and the agent's process then say what it has.
	return record.WorkDir == s.spec.Dir && hasNamedVariables(record.Agent.Environ(), s.dir.Task())
}

// hasNamedVariables reports whether an environment has the values that a task was given by name.
func hasNamedVariables(had []string, t rundir.Task) bool {
	wanted, _ := t.Env() // If it cannot be read, it names no variable.
	for name := range strings.FieldsSeq(proc.Getenv(wanted, rundir.EnvNamed)) {
		if proc.Getenv(had, name) != proc.Getenv(wanted, name) {
			return false
		}
	}
	return true
}
