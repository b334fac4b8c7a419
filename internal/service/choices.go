package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/task"
)

// recentTasks is how far back WorkChoices looks for directories, and maxRecentDirs how many it returns.
const recentTasks, maxRecentDirs = 200, 10

// WorkChoices is what someone who asks for work can choose from, and what the config decides otherwise.
type WorkChoices struct {
	Agents   []AgentChoice
	Projects map[string]config.Project
	Queues   []string
	// RecentDirs are where the latest work was asked for, newest first.
	RecentDirs                          []string
	WorktreeByDefault, SandboxByDefault bool
}

// AgentChoice is a built-in or a coding agent.
type AgentChoice struct {
	Name     string
	IsCoding bool
	// IsReady says that a built-in agent has a model, or that a coding agent is installed.
	IsReady bool
	// IsConfined says that its processes run in a sandbox unless the request says otherwise.
	IsConfined bool
}

// WorkChoices returns the agents, projects and queues that new work can name.
func (s *Service) WorkChoices(ctx context.Context) (WorkChoices, error) {
	if err := Authorize(ctx, StartTasks); err != nil {
		return WorkChoices{}, err
	}
	settings := s.Config()
	queues, queuesErr := s.Ledger.QueueNames(ctx)
	dirs, err := s.recentDirs(ctx)
	return answer(WorkChoices{
		Agents: s.agentChoices(settings), Projects: settings.Projects, Queues: queues, RecentDirs: dirs,
		WorktreeByDefault: settings.WorktreeByDefault(), SandboxByDefault: settings.Sandbox.Default,
	}, cmp.Or(queuesErr, err))
}

func (s *Service) agentChoices(settings *config.Config) (choices []AgentChoice) {
	for _, id := range settings.AgentIDs() {
		agent, err := s.Admission.FindAgent(task.Request{AgentID: id})
		choices = append(choices, AgentChoice{Name: id, IsReady: err == nil, IsConfined: settings.Confines(agent)})
	}
	for _, agent := range process.Agents(settings) {
		_, err := s.Admission.FindCodingAgent(agent.Name, "/")
		choices = append(choices,
			AgentChoice{Name: agent.Name, IsCoding: true, IsReady: err == nil, IsConfined: settings.Sandbox.Default})
	}
	return choices
}

func (s *Service) recentDirs(ctx context.Context) (dirs []string, err error) {
	tasks, _, err := s.Ledger.Page(ctx, ledger.Filter{}, ledger.Cursor{}, recentTasks)
	for _, t := range tasks {
		dir := t.Dir
		if t.Worktree != nil {
			dir = t.Worktree.Repository
		}
		if dir != "" && t.Runner.Local() && !t.IsToolCall() && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs[:min(len(dirs), maxRecentDirs)], err
}
