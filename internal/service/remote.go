package service

import (
	"cmp"
	"context"
	"errors"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// Register enters work that runs elsewhere.
func (s *Service) Register(ctx context.Context, in api.Register) (task.Task, error) {
	if err := Authorize(ctx, ReportWork); err != nil {
		return task.Task{}, err
	}
	isReporter := !May(ctx, ReportAnyWork)
	if isReporter {
		if err := checkUntied(ctx, in); err != nil {
			return task.Task{}, err
		}
	}
	d, err := s.Admission.Remote(ctx, callerOf(ctx), in)
	if err != nil {
		return task.Task{}, explain(err)
	}
	if isReporter {
		if err := s.confineToReporter(ctx, d, in); err != nil {
			return task.Task{}, explain(err)
		}
	}

	admitted, err := s.Admission.Admit(ctx, d)
	if isReporter && admitted.ID != "" && admitted.RegisteredBy != d.Task.RegisteredBy {
		return task.Task{}, errIDTaken()
	}
	if err == nil && admitted.IsRemote() && admitted.Status.Active() {
		s.Engine.Follow(ctx, admitted)
	}
	return answer(admitted, err)
}

// remoteTask returns the task that a report is for, if the caller may report on it.
func (s *Service) remoteTask(ctx context.Context, lookup string) (task.Task, error) {
	if err := input.CheckSize("the id", len(lookup), input.MaxLabel); err != nil {
		return task.Task{}, err
	}
	var reporter string
	if !May(ctx, ReportAnyWork) {
		reporter = TokenOf(ctx).ID
	}
	t, err := s.Ledger.LookupRegistered(ctx, reporter, lookup)
	if reporter == "" && errors.Is(err, ledger.ErrNotFound) {
		t, err = s.Task(ctx, lookup)
	}
	switch {
	case err != nil:
		return task.Task{}, explain(err)
	case !t.IsRemote():
		return task.Task{}, input.Invalid(
			"task %s was not registered as work that runs elsewhere, so nobody can report for it", t.ID.Short())
	case reporter != "" && t.RegisteredBy != reporter && t.RegisteredBy != task.UnknownRegistrar:
		return task.Task{}, forbidden("this token did not register task %s; report with the token that did",
			t.ID.Short())
	}
	return t, nil
}

// Report renews a lease, and returns the task so that the work learns of a cancel.
func (s *Service) Report(ctx context.Context, lookup string, in api.Report) (task.Task, error) {
	if err := Authorize(ctx, ReportWork); err != nil {
		return task.Task{}, err
	}
	t, err := s.remoteTask(ctx, lookup)
	if err != nil || !t.Status.Active() {
		return t, err
	}
	s.Leases.Renew(t.ID)
	// A long line is cut. To refuse it would keep a cancel from the work.
	summary := plain.Cut(plain.Line(plain.LastFrames(s.Secrets().Redact(in.Progress))), input.MaxLabel)
	return answer(s.Ledger.RecordProgress(ctx, t, ledger.Progress{At: s.Ledger.Now(), Summary: summary}))
}

// End records how work that runs elsewhere ended.
func (s *Service) End(ctx context.Context, lookup string, in api.End) (task.Task, error) {
	if err := Authorize(ctx, ReportWork); err != nil {
		return task.Task{}, err
	}
	status, err := input.Choose("the status", in.Status, task.Succeeded, task.Failed, task.TimedOut, task.Cancelled)
	err = cmp.Or(err,
		input.CheckSize("the summary", len(in.Summary), input.MaxResult),
		input.CheckSize("the error", len(in.Error), input.MaxResult))
	if err != nil {
		return task.Task{}, err
	}
	t, err := s.remoteTask(ctx, lookup)
	if err != nil {
		return t, err
	}
	end := task.Ending{Status: status, ExitCode: in.ExitCode, Summary: s.reportedOutput(in.Summary)}
	if status != task.Succeeded {
		end.Error = cmp.Or(s.reportedOutput(in.Error), "its harness gave no reason")
	}
	return answer(s.Ledger.ReportEnd(ctx, t.ID, end))
}

// reportedOutput makes what a harness has sent of its work's output fit for the ledger.
func (s *Service) reportedOutput(text string) string {
	return plain.Text(plain.LastFrames(s.Secrets().Redact(text)))
}
