package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// Filters of a BoardQuery that are not statuses.
const (
	FilterAsking      task.Status = "asking"
	FilterUndelivered task.Status = "undelivered"
)

const (
	maxAgentNames = 50
	// A list that shares a board with the others is cut short. Its filter shows it whole.
	boardPage, boardRunning, boardQueued, boardAsking, boardUndelivered = 50, 30, 10, 10, 5
)

// BoardQuery selects tasks as a person browses them. A zero field selects all.
type BoardQuery struct {
	Status  task.Status
	Runtime task.Runtime
	// Agent selects what an agent ran, and what it asked for.
	Agent  string
	Search string
	// Cursor pages the list that Status names, or else the finished tasks.
	Cursor string
}

// Board is the tasks in the order of a person's interest.
type Board struct {
	Asking, Undelivered, Running, Queued, Finished List
	// Requests has the open request of each task in Asking.
	Requests map[task.ID]task.Approval
}

// List is the first tasks of a list.
type List struct {
	Tasks []task.Task
	// Total is not counted for finished tasks.
	Total      int
	NextCursor string
}

// Board returns what needs a person, what is under way and what has ended.
func (s *Service) Board(ctx context.Context, q BoardQuery) (b Board, err error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return Board{}, err
	}
	runtime, runtimeErr := input.ChooseIfSet("the runtime", q.Runtime, task.Runtimes()...)
	status, statusErr := input.ChooseIfSet("the status", q.Status,
		append(task.Statuses(), FilterAsking, FilterUndelivered)...)
	after, _, err := parsePage(q.Cursor, 0)
	sizeErr := cmp.Or(
		input.CheckSize("the search", len(q.Search), input.MaxName),
		input.CheckSize("the agent", len(q.Agent), input.MaxName))
	if err = cmp.Or(runtimeErr, statusErr, sizeErr, err); err != nil {
		return b, err
	}
	words, err := searchWords(q.Search)
	if err != nil {
		return b, err
	}
	only := ledger.Selection{Runtime: runtime, Agent: q.Agent, Words: words}
	list := func(page ledger.Listing, listErr error) List {
		err = cmp.Or(err, listErr)
		return List{page.Tasks, page.Total, formatCursor(page.Next)}
	}
	l := s.Ledger
	switch {
	case status == FilterAsking:
		b.Asking = list(l.Asking(ctx, only, after, boardPage))
	case status == FilterUndelivered:
		b.Undelivered = list(l.Undelivered(ctx, only, after, boardPage))
	case status == task.Running:
		b.Running = list(l.Active(ctx, only, status, after, boardPage))
	case status == task.Queued:
		b.Queued = list(l.Active(ctx, only, status, after, boardPage))
	case status != "" || q.Cursor != "":
		b.Finished = list(l.Finished(ctx, only, status, after, boardPage))
	default:
		// In the order of a task's life, so that one which moves on meanwhile is not missed.
		b.Queued = list(l.Active(ctx, only, task.Queued, after, boardQueued))
		b.Running = list(l.Active(ctx, only, task.Running, after, boardRunning))
		b.Finished = list(l.Finished(ctx, only, "", after, boardPage))
		b.Asking = list(l.Asking(ctx, only, after, boardAsking))
		b.Undelivered = list(l.Undelivered(ctx, only, after, boardUndelivered))
		b.Queued.drop(slices.Concat(b.Running.Tasks, b.Finished.Tasks))
		b.Running.drop(b.Finished.Tasks)
	}
	b.Requests = map[task.ID]task.Approval{}
	for _, t := range b.Asking.Tasks {
		request, requestErr := s.openRequest(ctx, t)
		b.Requests[t.ID], err = request, cmp.Or(err, requestErr)
	}
	return answer(b, err)
}

// drop takes out the tasks that a later reading has found elsewhere.
func (l *List) drop(moved []task.Task) {
	before := len(l.Tasks)
	l.Tasks = slices.DeleteFunc(l.Tasks, func(t task.Task) bool {
		return slices.ContainsFunc(moved, func(m task.Task) bool { return m.ID == t.ID })
	})
	l.Total -= before - len(l.Tasks)
}

func (s *Service) openRequest(ctx context.Context, t task.Task) (task.Approval, error) {
	if t.ApprovalID == "" {
		return task.Approval{}, nil
	}
	all, err := s.Ledger.Approvals(ctx, t.ID)
	i := slices.IndexFunc(all, func(a task.Approval) bool { return a.ID == t.ApprovalID })
	if i >= 0 {
		return all[i], nil
	}
	return task.Approval{}, err
}

// Attention counts the open requests and the undelivered results.
func (s *Service) Attention(ctx context.Context) (int, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return 0, err
	}
	asking, askingErr := s.Ledger.Asking(ctx, ledger.Selection{}, ledger.Cursor{}, 0)
	undelivered, err := s.Ledger.Undelivered(ctx, ledger.Selection{}, ledger.Cursor{}, 0)
	return answer(asking.Total+undelivered.Total, cmp.Or(askingErr, err))
}

// Outcomes counts, by status, the tasks that ended within the hour from a time on.
func (s *Service) Outcomes(ctx context.Context, from task.Time) (map[task.Status]int, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return nil, err
	}
	return answer(s.Ledger.Outcomes(ctx, from, from.Add(time.Hour)))
}

// AgentNames returns the agents that are configured or have run a task, in order.
func (s *Service) AgentNames(ctx context.Context) ([]string, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return nil, err
	}
	names, err := s.Ledger.AgentIDs(ctx, maxAgentNames)
	return answer(slices.Compact(slices.Sorted(slices.Values(append(names, s.Config().AgentIDs()...)))), err)
}
