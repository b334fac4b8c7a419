package service

import (
	"cmp"
	"context"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/followup"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/task"
)

// ShownChildren limits the children in a Detail, as a batch has thousands.
const ShownChildren = 100

// Detail is a task with what belongs to it.
type Detail struct {
	task.Task
	// Request is the open permission request, if it has an ID.
	Request task.Approval
	Events  []task.Event
	// Parent is nil if there is none, or it has been pruned.
	Parent *task.Task
	// Children has the last ShownChildren of ChildCount.
	Children   []task.Task
	ChildCount int
	// Asked is what the task was asked to do, with its secrets masked. It is empty if errand did not run the work.
	Asked task.Request
	// Project names the project that gave it its defaults, if one did.
	Project string
	// RerunOf and ReplyTo are the tasks that it repeats and follows up. Reruns and FollowUps do that for it.
	RerunOf, ReplyTo, Reruns, FollowUps []task.Task
}

// Detail returns a task with its history and its family.
func (s *Service) Detail(ctx context.Context, lookup string) (d Detail, err error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return Detail{}, err
	}
	if d.Task, err = s.Task(ctx, lookup); err != nil {
		return d, err
	}
	history, historyErr := s.History(ctx, string(d.ID))
	request, requestErr := s.openRequest(ctx, d.Task)
	line, lineErr := s.Ledger.Lineage(ctx, d.Task)
	d.Events, d.Request = history.Events, request
	if len(line) > 1 {
		d.Parent = &line[1]
	}
	d.Children, d.ChildCount, err = s.Ledger.LastChildren(ctx, d.ID, ShownChildren)
	d.Asked, _ = s.Ledger.Request(ctx, d.ID) // Work that ran elsewhere has none.
	return answer(d, cmp.Or(historyErr, requestErr, lineErr, err, s.addRelated(ctx, &d)))
}

// addRelated adds a task's project, and those of its reruns and follow-ups, in both directions, that are still kept.
func (s *Service) addRelated(ctx context.Context, d *Detail) error {
	notes, notesErr := s.Ledger.RequestNotes(ctx, d.ID)
	var rerunsErr, rerunOfErr, replyToErr, followUpsErr error
	d.Project = notes.Project
	d.Reruns, rerunsErr = s.taskIfKept(ctx, d.RerunAs)
	d.ReplyTo, replyToErr = s.taskIfKept(ctx, notes.RepliesTo)
	d.RerunOf, rerunOfErr = s.Ledger.RepeatedBy(ctx, d.Task)
	d.FollowUps, followUpsErr = followup.Following(ctx, s.Ledger.Reader, d.Task)
	return cmp.Or(notesErr, rerunsErr, replyToErr, rerunOfErr, followUpsErr)
}

func (s *Service) taskIfKept(ctx context.Context, id task.ID) ([]task.Task, error) {
	if id == "" {
		return nil, nil
	}
	t, found, err := s.Ledger.FindTask(ctx, id)
	if !found {
		return nil, err
	}
	return []task.Task{t}, nil
}

// LogSize says how much a command or a coding agent has printed, and how much of that its log has dropped.
func (s *Service) LogSize(ctx context.Context, lookup string) (process.LogSize, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return process.LogSize{}, err
	}
	t, err := s.Task(ctx, lookup)
	if err != nil {
		return process.LogSize{}, err
	}
	return answer(s.Files.LogSize(ctx, t))
}

// Input returns the whole of a task's command or prompt, of which its record may hold
// only the start. Secrets are masked in it.
func (s *Service) Input(ctx context.Context, lookup string) (string, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return "", err
	}
	t, err := s.Task(ctx, lookup)
	if err != nil {
		return "", err
	}
	request, _ := s.Ledger.Request(ctx, t.ID) // Work that ran elsewhere has none.
	return cmp.Or(request.Prompt, describe.Command(task.Strings(request.Command)), t.Text), nil
}
