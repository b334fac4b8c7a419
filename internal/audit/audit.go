// Package audit finds what is wrong in a ledger's records, and names the command
// that deals with each finding. It does no I/O.
//
// The codes, their thresholds and their order are OpenClaw's. The words are not.
package audit

import (
	"cmp"
	"slices"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

// How long a record may stand still. Each limit is inclusive.
const (
	// StaleRunningAfter is for a running task, and for a flow that is running, waiting or blocked.
	StaleRunningAfter = 30 * time.Minute
	// StaleQueuedAfter is for a task that has not started.
	StaleQueuedAfter = 10 * time.Minute
	cancelStuckAfter = 5 * time.Minute
)

// Input is what an audit looks at. It may leave out records that ended well.
type Input struct {
	Now       task.Time
	Retention task.Retention
	Tasks     []task.Task
	// BrokenJSON has those of Tasks with a column that should be JSON and is not.
	BrokenJSON map[task.ID]bool
	// Order ranks tasks that were created at the same time, as the list does.
	Order  map[task.ID]int64
	Flows  []Flow
	Unsent []UnsentMessages
	Pauses task.Pauses
	// Config is nil if the settings are sound.
	Config *BrokenConfig

	// heldUntil has, for the tasks that a pause has held up, the latest time at which it did. Only the
	// time since then counts towards their being stale.
	heldUntil map[task.ID]task.Time
}

// findHeld fills in heldUntil. A pause also holds up the tasks above one that it holds, as they may be
// waiting for it.
func (in *Input) findHeld() {
	in.heldUntil = map[task.ID]task.Time{}
	parentOf := map[task.ID]task.ID{}
	for i := range in.Tasks {
		parentOf[in.Tasks[i].ID] = in.Tasks[i].ParentTaskID
	}
	for i := range in.Tasks {
		t := &in.Tasks[i]
		until := in.Pauses.HeldUntil(t.Queue, in.Now)
		startedAfter := t.Status == task.Running && t.CreatedAt <= until && until <= t.StartedAt
		if !t.AwaitsStart() && !startedAfter {
			continue
		}
		for id := t.ID; id != "" && in.heldUntil[id] < until; id = parentOf[id] {
			in.heldUntil[id] = until
		}
	}
}

// Flow is a flow and its tasks.
type Flow struct {
	Flow  task.Flow
	Tasks []task.Task
}

// Find returns every finding, the worst first, whatever the order of the input.
// The findings point at the input's records.
func Find(in Input) []api.Finding {
	in.findHeld()
	findings := make([]api.Finding, 0, len(in.Tasks))
	for i := range in.Tasks {
		findings = checkTask(findings, &in, &in.Tasks[i])
	}
	for i := range in.Flows {
		findings = checkFlow(findings, &in, &in.Flows[i])
	}
	for _, unsent := range in.Unsent {
		findings = append(findings, checkMessages(in.Now, unsent))
	}
	slices.SortFunc(findings, in.worstFirst)
	if in.Config != nil {
		findings = slices.Insert(findings, 0, checkConfig(*in.Config)) // It may be the cause of the others.
	}
	return findings
}

// worstFirst puts errors before warnings, then the greater age, then the older
// record, then tasks before flows. What is left keeps the order of the lists,
// and within one record that of the codes.
func (in *Input) worstFirst(a, b api.Finding) int {
	order := cmp.Or(
		trueFirst(a.Severity == api.SeverityError, b.Severity == api.SeverityError),
		cmp.Compare(ageOf(&b), ageOf(&a)),
	)
	if order != 0 {
		return order // Most comparisons end here, with no look at the records.
	}
	byCreation := cmp.Or(
		cmp.Compare(createdAt(&a), createdAt(&b)),
		trueFirst(a.Kind == api.KindTask, b.Kind == api.KindTask),
	)
	if byCreation != 0 {
		return byCreation
	}
	byID, codes := cmp.Compare(a.Token, b.Token), flowCodes
	if a.Kind == api.KindTask {
		byID, codes = -cmp.Or(cmp.Compare(in.Order[a.Task.ID], in.Order[b.Task.ID]), byID), taskCodes
	}
	if byID != 0 {
		return byID
	}
	return cmp.Compare(slices.Index(codes, a.Code), slices.Index(codes, b.Code))
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// ageOf counts a finding with no age as younger than any other.
func ageOf(f *api.Finding) int64 {
	if f.AgeMs == nil {
		return -1
	}
	return *f.AgeMs
}

func createdAt(f *api.Finding) task.Time {
	switch {
	case f.Task != nil:
		return f.Task.CreatedAt
	case f.Flow != nil:
		return f.Flow.CreatedAt
	}
	return 0
}

// age is a time in milliseconds. A time.Duration would overflow on the
// timestamps of a damaged row.
type age int64

func ageAt(now, since task.Time) age { return age(max(0, now-since)) }

func (a age) reaches(limit time.Duration) bool { return int64(a) >= limit.Milliseconds() }

func (a age) ms() *int64 { return new(int64(a)) }
