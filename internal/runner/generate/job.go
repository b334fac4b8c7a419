package generate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"time"

	"github.com/errand-run/errand/internal/external/media"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// errAnswerLost is for a request that was sent before a crash, and whose answer was never stored.
var errAnswerLost = errors.New("the gateway stopped while its request was with the provider, " +
	"and errand does not send it again, as that could be paid for twice")

func (r *Runner) run(ctx context.Context, t task.Task, progress func(string)) task.Ending {
	var request task.Request
	err := r.retryInOutage(func() (err error) { request, err = r.Ledger.Request(r.ctx, t.ID); return err })
	var order Order
	if err == nil {
		order, err = Prepare(r.Config(), t.Kind, request)
	}
	if err != nil {
		return task.Ending{Status: task.Failed, Error: r.line(err.Error())}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, t.StartedAt.Add(request.Timeout()).Sub(r.Ledger.Now()), errTimedOut)
	defer cancel()
	target := media.Target{
		Dir: filepath.Join(r.Dir, string(t.ID)), Name: cmp.Or(request.Media.Filename, string(order.request.Kind)),
		MaxBytes: r.Config().Tasks.MediaLimit.Bytes,
	}
	files, ticket, err := r.fetchFiles(ctx, t.ID, order, target, progress)

	var end task.Ending
	cause := context.Cause(ctx)
	switch {
	case err == nil:
		return task.Ending{
			Status:  task.Succeeded,
			Files:   files,
			Summary: "made " + plain.Count(len(files), "file", "files"),
		}
	case errors.Is(err, errAnswerLost):
		return task.Ending{Status: task.Lost, Error: err.Error()}
	case errors.Is(cause, errCancelled):
		end = task.Ending{Status: task.Cancelled}
	case errors.Is(cause, errTimedOut):
		end = task.Ending{Status: task.TimedOut, Error: "timed out after " + plain.Duration(request.Timeout())}
	default:
		return task.Ending{Status: task.Failed, Error: r.line(err.Error())}
	}
	if ticket != nil {
		ctx, cancel := context.WithTimeout(r.ctx, callTimeout)
		defer cancel()
		if err := media.Cancel(ctx, order.provider, *ticket); err != nil {
			end.Note = r.line("the provider could not be told to stop: " + err.Error())
		}
	}
	return end
}

// fetchFiles gets a job's files, sending its request only if that was never sent. It also
// returns the provider's ticket, if there is one.
func (r *Runner) fetchFiles(
	ctx context.Context, id task.ID, o Order, target media.Target, progress func(string),
) ([]string, *media.Ticket, error) {
	var stored string
	err := r.retryInOutage(func() (err error) { stored, err = r.Ledger.Ticket(r.ctx, id); return err })
	if err != nil {
		return nil, nil, err
	}
	var ticket media.Ticket
	switch {
	case stored == "":
		if err := cmp.Or(ctx.Err(), r.saveTicket(r.ctx, id, ticketSending)); err != nil {
			return nil, nil, err
		}
		if o.provider.API == media.OpenAI {
			progress("waiting for the provider")
			files, err := media.Generate(ctx, o.provider, o.request, target)
			return files, nil, err
		}
		if ticket, err = r.submit(ctx, id, o); err != nil {
			return nil, nil, err
		}
	case json.Unmarshal([]byte(stored), &ticket) != nil:
		return nil, nil, errAnswerLost
	}
	if errors.Is(context.Cause(ctx), errTimedOut) && stored != "" {
		// The time ran out while no gateway looked, and the files may have been ready since.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(r.ctx, callTimeout)
		defer cancel()
	}
	files, err := media.Collect(ctx, o.provider, o.request, ticket, target, progress)
	return files, &ticket, err
}

// submit is not cut short: without its answer, the job could be neither collected nor cancelled.
func (r *Runner) submit(ctx context.Context, id task.ID, o Order) (media.Ticket, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	ticket, err := media.Submit(ctx, o.provider, o.request)
	if err != nil {
		return ticket, err
	}
	data, _ := json.Marshal(ticket) // It is all text.
	if err := r.saveTicket(context.WithoutCancel(ctx), id, string(data)); err != nil {
		r.Log.Warn("cannot store a media job's request id, so a restart would lose the job", "task", id, "error", err)
	}
	return ticket, nil
}

func (r *Runner) saveTicket(ctx context.Context, id task.ID, ticket string) error {
	return r.retryInOutage(func() error { return r.Ledger.SaveTicket(ctx, id, ticket) })
}

// retryInOutage repeats a use of the ledger for as long as its database is away.
func (r *Runner) retryInOutage(use func() error) error {
	for {
		if err := use(); !errors.Is(err, ledger.ErrUnreachable) || !pace.Sleep(r.ctx, time.Second) {
			return err
		}
	}
}
