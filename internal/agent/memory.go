package agent

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/errand-run/errand/task"
)

// memoryFile is where an agent keeps what it has learnt in private conversations.
const memoryFile = "MEMORY.md"

var errMemoryIsPrivate = errors.New(memoryFile + " is for private conversations, and cannot be used from this one")

// checkMemoryName keeps a turn that is not private from the memory's name, even before there is such a file.
func (t *turn) checkMemoryName(name string) error {
	if t.workspace == t.agentWorkspace && strings.EqualFold(name, memoryFile) && !t.isPrivate() {
		return errMemoryIsPrivate
	}
	return nil
}

// checkMemoryFile keeps a turn that is not private from the memory, whichever link has led to it.
func (t *turn) checkMemoryFile(file os.FileInfo) error {
	memory, err := os.Stat(filepath.Join(t.agentWorkspace, memoryFile))
	if err == nil && os.SameFile(file, memory) && !t.isPrivate() {
		return errMemoryIsPrivate
	}
	return nil
}

// isPrivate reports whether the turn is in a conversation that only the agent's owner reads.
func (t *turn) isPrivate() bool {
	isGroup := func(route *task.Route) bool { return route != nil && route.Group }
	if isGroup(t.session.Turn.Route) || isGroup(t.session.LastRoute) {
		return false
	}
	return t.session.Kind == task.SessionChat && !t.IsSandboxedTask()
}
