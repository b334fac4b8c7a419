// Package batch makes many tasks from one request and a list of items, as errand run --each does.
//
// A batch has a task of its own, which is the parent of the others, its members. That task counts their
// ends, ends with the last, and sends the one notice. So wait, cancel and delivery need nothing new.
//
// In a shell line, a placeholder becomes a variable. A shell never reads a variable as code, so a mistake about the
// line's quoting cannot run an item.
package batch

import (
	"cmp"
	"context"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// maxRequests bounds the commands, prompts and checks of all members together, which are stored in one change.
const maxRequests = 64 << 20

// Submit stores a batch, all or none. parent is the task that asks, if one does.
func Submit(ctx context.Context, a *admission.Admitter, parent task.ID, in api.SubmitBatch) (api.Batch, error) {
	members, err := membersOf(in)
	if err != nil {
		return api.Batch{}, err
	}
	d, err := a.Batch(ctx, admission.Spec{Submit: in.Submit, Parent: parent}, members)
	if err != nil {
		return api.Batch{}, err
	}
	d.CreateChildren = func(ctx context.Context, tx *ledger.Tx, _ *ledger.TxTask) error {
		for _, member := range d.Children {
			if _, err := tx.Admit(ctx, member.Admission); err != nil {
				return err
			}
		}
		return nil
	}
	own, err := a.Admit(ctx, d)
	if err != nil {
		return api.Batch{}, err
	}
	// They are read back, since a request that is repeated gets the batch that it made the first time.
	ids, err := sqldb.All(ctx, a.Ledger, sqldb.OneText[task.ID],
		`SELECT t.task_id FROM task_runs t WHERE t.batch_id = $1`+ledger.OldestFirstSQL, own.ID)
	return api.Batch{Task: own, TaskIDs: ids}, err
}

func membersOf(in api.SubmitBatch) ([]admission.Member, error) {
	if err := checkBatch(in); err != nil {
		return nil, err
	}
	t, err := newTemplate(in.Request)
	if err != nil {
		return nil, input.Invalid("%v", err)
	}
	members := make([]admission.Member, len(in.Items))
	size := 0
	for i, text := range task.Strings(in.Items) {
		if text == "" {
			return nil, input.Invalid("item %d is empty; leave it out", i+1)
		}
		r, err := t.requestFor(item{text, i + 1})
		if err != nil {
			return nil, input.Invalid("item %d: %v", i+1, err)
		}
		size += len(strings.Join(task.Strings(r.Command), " ")) + len(r.Prompt) + len(r.Check)
		if size > maxRequests {
			return nil, input.Invalid("the batch's commands or prompts come to over %d MiB; split the list",
				maxRequests>>20)
		}
		members[i] = admission.Member{Item: text, Request: r}
	}
	return members, nil
}

func checkBatch(in api.SubmitBatch) error {
	switch {
	case len(in.Items) == 0:
		return input.Invalid("the batch has no items, so there is nothing to run")
	case len(in.Items) > api.MaxBatchItems:
		return input.Invalid("a batch can have at most %d items, not %d; split the list",
			api.MaxBatchItems, len(in.Items))
	case in.Reader != nil:
		return input.Invalid("a batch has no output of its own to read; leave reader out")
	}
	size, longest := 0, 0
	for _, text := range in.Items {
		size, longest = size+len(text), max(longest, len(text))
	}
	// A request is measured after it is filled in. This bounds what filling it in can cost.
	places := strings.Count(strings.Join(task.Strings(in.Command), "")+in.Prompt, "{")
	return cmp.Or(
		input.CheckSize("the list of items", size, api.MaxBatchBytes),
		input.CheckSize("the request for the longest item", places*longest, maxRequests))
}
