package service

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// Filters of a BoardQuery that are not statuses.
const (
	FilterAsking      task.Status = "asking"
	FilterUndelivered task.Status = "undelivered"
	// FilterFailures selects the tasks that failed, timed out or were lost.
	FilterFailures task.Status = "failures"
)

var boardFilters = []task.Status{FilterAsking, FilterUndelivered, FilterFailures}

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
	// Batch selects the tasks of the batch that this lookup names.
	Batch string
	// Cursor pages the list that Status names, or else the finished tasks.
	Cursor string
}

// foldsBatches reports whether a batch's own task stands in the lists for its others. It cannot where a filter
// may match those and not it. Each failure is listed too, since each needs a person.
func (q BoardQuery) foldsBatches() bool {
	isForAttention := q.Status.Failure() || slices.Contains(boardFilters, q.Status)
	return q.Runtime == "" && q.Agent == "" && q.Search == "" && q.Batch == "" && !isForAttention
}

// Board is the tasks in the order of a person's interest.
type Board struct {
	Asking, Undelivered, Running, Queued, Finished List
	// Batch is the own task of the query's batch. Unless a status is chosen, the batch's failures are in Failed,
	// and not in Finished.
	Batch  task.Task
	Failed List
	// Folded says that Running, Queued and Finished have each batch's own task in place of its others.
	// ActiveBatches is then how many of Running.Total are batches.
	Folded        bool
	ActiveBatches int
	// Requests has the open request of each task in Asking.
	Requests map[task.ID]task.Approval
	// Flows has, for each step in Asking, the task that stands for its flow.
	Flows map[task.ID]task.Task
}

// List is the first tasks of a list.
type List struct {
	Tasks []task.Task
	// Total is not counted for finished tasks.
	Total int
	// Batched counts the tasks with the list's status that a folded board leaves out, if that status is active.
	Batched    int
	NextCursor string
}

// Board returns what needs a person, what is under way and what has ended.
func (s *Service) Board(ctx context.Context, q BoardQuery) (b Board, err error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return Board{}, err
	}
	q, after, err := checkBoardQuery(q)
	if err != nil {
		return b, err
	}
	batch, err := s.findBatch(ctx, q.Batch)
	if batch != "" {
		b.Batch, err = s.Ledger.Task(ctx, batch)
	}
	if err != nil {
		return b, explain(err)
	}
	b.Folded = q.foldsBatches()
	only := ledger.Selection{Runtime: q.Runtime, Agent: q.Agent, Search: q.Search, Batch: batch, Unbatched: b.Folded}
	withBatched := only
	withBatched.Unbatched = false
	list := func(page ledger.Listing, listErr error) List {
		err = cmp.Or(err, listErr)
		return List{Tasks: page.Tasks, Total: page.Total, NextCursor: formatCursor(page.Next)}
	}
	failures := []task.Status{task.Failed, task.TimedOut, task.Lost}
	finished := []task.Status{q.Status}
	if q.Status == FilterFailures {
		finished = failures
	} else if q.Status == "" && batch != "" {
		finished = []task.Status{task.Succeeded, task.Cancelled}
	}
	l := s.Ledger
	switch {
	case q.Status == FilterAsking:
		b.Asking = list(l.Asking(ctx, only, after, boardPage))
	case q.Status == FilterUndelivered:
		b.Undelivered = list(l.Undelivered(ctx, only, after, boardPage))
	case q.Status == task.Running:
		b.Running = list(l.Active(ctx, only, q.Status, after, boardPage))
	case q.Status == task.Queued:
		b.Queued = list(l.Active(ctx, only, q.Status, after, boardPage))
	case q.Status != "" || q.Cursor != "":
		b.Finished = list(l.FinishedAs(ctx, only, finished, after, boardPage))
	default:
		// In the order of a task's life, so that one which moves on meanwhile is not missed.
		b.Queued = list(l.Active(ctx, only, task.Queued, after, boardQueued))
		b.Running = list(l.Active(ctx, only, task.Running, after, boardRunning))
		b.Finished = list(l.FinishedAs(ctx, only, finished, after, boardPage))
		if batch != "" {
			b.Failed = list(l.FinishedAs(ctx, only, failures, after, boardPage))
		}
		b.Asking = list(l.Asking(ctx, withBatched, after, boardAsking))
		b.Undelivered = list(l.Undelivered(ctx, withBatched, after, boardUndelivered))
		ended := slices.Concat(b.Finished.Tasks, b.Failed.Tasks)
		b.Queued.drop(slices.Concat(b.Running.Tasks, ended))
		b.Running.drop(ended)
	}
	if b.Folded {
		err = cmp.Or(err, s.countBatches(ctx, q, &b))
	}
	b.Requests, b.Flows = map[task.ID]task.Approval{}, map[task.ID]task.Task{}
	for _, t := range b.Asking.Tasks {
		request, requestErr := s.openRequest(ctx, t)
		b.Requests[t.ID], err = request, cmp.Or(err, requestErr)
		if t.IsStep() {
			flow, _, flowErr := s.Ledger.FindTask(ctx, t.ParentTaskID)
			b.Flows[t.ID], err = flow, cmp.Or(err, flowErr)
		}
	}
	return answer(b, err)
}

// checkBoardQuery returns a query in its usual spelling, and its cursor.
func checkBoardQuery(q BoardQuery) (BoardQuery, ledger.Cursor, error) {
	var runtimeErr, statusErr, searchErr error
	q.Runtime, runtimeErr = input.ChooseIfSet("the runtime", q.Runtime, task.Runtimes()...)
	q.Status, statusErr = input.ChooseIfSet("the status", q.Status, append(task.Statuses(), boardFilters...)...)
	q.Search, searchErr = CheckSearch(strings.TrimSpace(q.Search))
	agentErr := input.CheckSize("the agent", len(q.Agent), input.MaxName)
	after, _, cursorErr := parsePage(q.Cursor, 0)
	return q, after, cmp.Or(runtimeErr, statusErr, searchErr, agentErr, cursorErr)
}

// countBatches counts what folding has left out of the active lists that a query shows.
func (s *Service) countBatches(ctx context.Context, q BoardQuery, b *Board) error {
	showsAll := q.Status == "" && q.Cursor == ""
	var batchesErr, runningErr, queuedErr error
	if showsAll || q.Status == task.Running {
		b.ActiveBatches, batchesErr = s.Ledger.ActiveBatches(ctx)
		b.Running.Batched, runningErr = s.Ledger.CountBatched(ctx, task.Running)
	}
	if showsAll || q.Status == task.Queued {
		b.Queued.Batched, queuedErr = s.Ledger.CountBatched(ctx, task.Queued)
	}
	return cmp.Or(batchesErr, runningErr, queuedErr)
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
