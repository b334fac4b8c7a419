package service

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/task"
)

// This file serves the files that tasks have made, and those that agents have attached.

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
	return nil, input.NotFound("", "task %s has no such file", t.ID.Short())
}

// OpenAttachment opens one of the files that an agent attached to message number seq of a conversation.
// The path is the model's word, so it is opened only within that agent's workspace.
func (s *Service) OpenAttachment(ctx context.Context, key string, seq int64, index int) (*os.File, error) {
	if err := Authorize(ctx, ReadSessions); err != nil {
		return nil, err
	}
	found, err := s.Session(ctx, key, api.TranscriptQuery{Before: seq + 1, Limit: 1})
	if err != nil {
		return nil, err
	}
	var paths []string
	if found.Kind == task.SessionChat && len(found.Messages) == 1 && found.Messages[0].Seq == seq {
		paths = agent.ReadMessage(found.Messages[0]).Files
	}
	if index < 0 || index >= len(paths) {
		return nil, input.NotFound("", "that message has no such file")
	}
	settings, _ := s.Config().Agent(found.AgentID) // One that is gone has the default workspace.
	workspace, err := s.Root.Workspace(found.AgentID, settings.Workspace)
	if err != nil {
		return nil, explain(err)
	}
	path := paths[index]
	if !filepath.IsAbs(path) {
		path = filepath.Join(workspace, path)
	}
	name, err := filepath.Rel(workspace, path)
	if err != nil || !filepath.IsLocal(name) {
		return nil, input.NotFound("", "%s is outside the agent's workspace, so errand does not serve it",
			filepath.Base(path))
	}
	fetched, err := s.Files.Fetch(ctx, path)
	if err != nil {
		return nil, explain(err)
	}
	if fetched != path {
		workspace, name = filepath.Split(fetched) // It is the fleet's copy.
	}
	f, isFile := openRegularFile(workspace, name)
	if !isFile {
		return nil, input.NotFound("", "the agent's workspace has no file %s; it may have been deleted", name)
	}
	return f, nil
}

// openRegularFile follows no link out of dir, and does not wait on a pipe.
func openRegularFile(dir, name string) (*os.File, bool) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, false
	}
	defer root.Close()
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, false
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = f.Close()
		return nil, false
	}
	return f, true
}
