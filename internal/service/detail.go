package service

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// Detail is a task with what belongs to it.
type Detail struct {
	task.Task
	// Request is the open permission request, if it has an ID.
	Request task.Approval
	Events  []task.Event
	// Parent is nil if there is none, or it has been pruned.
	Parent   *task.Task
	Children []task.Task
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
	d.Children, err = s.Ledger.Children(ctx, d.ID)
	return answer(d, cmp.Or(historyErr, requestErr, lineErr, err))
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

// MadeBy returns the task whose generated file a path names, or "".
func (s *Service) MadeBy(path string) task.ID { return home.MadeBy(path) }

// OpenMedia opens a file that a task has generated, and no other.
func (s *Service) OpenMedia(ctx context.Context, lookup, name string) (*os.File, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return nil, err
	}
	t, err := s.Task(ctx, lookup)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(t.Files, func(path string) bool {
		return filepath.Base(path) == name && s.MadeBy(path) == t.ID
	})
	if i >= 0 {
		path, err := s.Files.Fetch(ctx, t.Files[i])
		if err != nil {
			return nil, explain(err)
		}
		if f, err := os.OpenInRoot(filepath.Dir(path), name); err == nil {
			return f, nil
		}
	}
	return nil, &api.Error{
		Status:  http.StatusNotFound,
		Code:    api.CodeNotFound,
		Message: "task " + t.ID.Short() + " has no such file",
	}
}

// InsideTask reports whether the calls made with ctx come from inside a task.
func InsideTask(ctx context.Context) bool { return callerOf(ctx) != "" }

// Watch calls changed after each commit that touches a topic, until ctx ends. Commits
// that are close together may be told as one.
func (s *Service) Watch(ctx context.Context, topic ledger.Topic, changed func()) {
	bell, stop := s.Ledger.Watch(topic)
	go func() {
		defer stop()
		for {
			select {
			case <-bell:
				changed()
			case <-ctx.Done():
				return
			}
		}
	}()
}
