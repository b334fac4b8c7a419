package shim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/hosts"
	"github.com/errand-run/errand/task"
)

// maxHosts is how many hosts an attempt may try that its sandbox does not list.
const maxHosts = 200

var (
	errHostNotListed = errors.New("it is not among the hosts that the task was given with --allow-host")
	errHostNotNeeded = errors.New("the agent works without it")
	errTooManyHosts  = fmt.Errorf("the task has tried over %d other hosts", maxHosts)
)

// hostRequests decides about the hosts that a sandbox does not list, and records all that are tried.
type hostRequests struct {
	task      rundir.Task
	publisher *statusPublisher
	// ask puts a request to a person. It is nil if nobody is to be asked.
	ask func(ctx context.Context, title string) acp.Answer
	// open counts the requests that have no answer yet.
	open sync.WaitGroup

	mu        sync.Mutex
	decisions map[hosts.Target]*hostDecision
	recorded  map[task.HostContact]bool
	refusals  int
}

// hostDecision is shared by all connections to one host, so that a person is asked once.
type hostDecision struct {
	made    chan struct{}
	refusal error
}

// asker returns the proxy's Ask for one sandbox. When ctx ends, its open requests are withdrawn.
func (h *hostRequests) asker(ctx context.Context, optional []hosts.Rule) func(context.Context, hosts.Target) error {
	return func(_ context.Context, target hosts.Target) error {
		switch {
		case slices.ContainsFunc(optional, func(rule hosts.Rule) bool { return rule.Covers(target) }):
			return errHostNotNeeded
		case h.ask == nil:
			return errHostNotListed
		}
		decision, err := h.decisionFor(ctx, target)
		if err != nil {
			return err
		}
		<-decision.made
		return decision.refusal
	}
}

func (h *hostRequests) decisionFor(ctx context.Context, target hosts.Target) (*hostDecision, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	decision := h.decisions[target]
	switch {
	case decision != nil:
		return decision, nil
	case len(h.decisions) >= maxHosts:
		return nil, errTooManyHosts
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	decision = &hostDecision{made: make(chan struct{})}
	h.decisions[target] = decision
	h.open.Go(func() {
		defer close(decision.made)
		decision.refusal = h.decide(ctx, target)
	})
	return decision, nil
}

// decide uses the answer that an earlier attempt got, or else asks.
func (h *hostRequests) decide(ctx context.Context, target hosts.Target) error {
	answer, answered := h.task.HostAnswers()[target.String()]
	if !answered {
		answer = h.ask(ctx, "Let the sandbox connect to "+target.String())

		h.mu.Lock()
		defer h.mu.Unlock()
		if answer.Decision == acp.Cancelled {
			delete(h.decisions, target) // The check may want it too, and then asks again.
			return errors.New("the work ended before anybody answered")
		}
		_ = h.task.AddHostAnswer(target.String(), answer) // At worst the next attempt asks again.
	}
	if answer.Decision == acp.Allow {
		return nil
	}
	return fmt.Errorf("the request was denied (%s)", cmp.Or(answer.Reason, "by a person"))
}

// record adds a host to the attempt's status, the first time that it is reached or refused.
func (h *hostRequests) record(target hosts.Target, refusal error) {
	contact := task.HostContact{Host: target.String()}
	if refusal != nil {
		contact.Refusal = refusal.Error()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	// Below a listed domain there is no end of names, so those that are reached have a limit too.
	if h.recorded[contact] || refusal != nil && h.refusals >= maxHosts || len(h.recorded) >= 3*maxHosts {
		return
	}
	h.recorded[contact] = true
	if refusal != nil {
		h.refusals++
	}
	h.publisher.addHost(contact)
}
