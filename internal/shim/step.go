package shim

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/errand-run/errand/internal/flow/flowfile/variable"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// workWithOutputs is work that also collects the outputs of a flow's step.
func (s *shim) workWithOutputs(ctx context.Context) rundir.Exit {
	if s.spec.Step == nil {
		return s.work(ctx)
	}
	path := s.dir.OutputFile()
	if err := retryWhileDiskFull(ctx, func() error { return os.WriteFile(path, nil, 0o600) }); err != nil {
		return failed(fmt.Errorf("$%s cannot be made: %w", variable.OutputFile, err))
	}
	given := append(variable.Entries(s.spec.Step.Inputs), variable.OutputFile+"="+path)
	s.processes.env = proc.Override(s.processes.env, given)

	exit := s.work(ctx)
	outputs, err := s.readOutputs(exit.Status == task.Succeeded)
	switch {
	case err == nil:
		exit.Outputs = outputs
	case exit.Status == task.Succeeded:
		exit.Status, exit.Cause, exit.LastLine = task.Failed, err.Error(), ""
	default:
		exit.Note = joinNotes(exit.Note, "it sets no outputs: "+err.Error())
	}
	return exit
}

// readOutputs reads the step's file. Work that did not succeed keeps its outputs, since a clean-up needs
// to know what it had made. It may have been stopped within a line, though, so only whole lines count.
func (s *shim) readOutputs(succeeded bool) (map[string]string, error) {
	text, err := s.dir.ReadOutputFile()
	if err != nil {
		return nil, fmt.Errorf("$%s: %w", variable.OutputFile, err)
	}
	if !succeeded && len(text) <= variable.MaxBytes {
		text = text[:strings.LastIndexByte(text, '\n')+1]
	}
	return variable.ParseOutputs(text)
}
