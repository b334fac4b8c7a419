package admission

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// setTurn gives a task its queue, its priority and its start time.
func (a *Admitter) setTurn(ctx context.Context, t *task.Task, spec Spec) (err error) {
	c := spec.Common
	if c.Priority != nil {
		t.Priority = *c.Priority
	}
	if err := checkPriority(t.Priority); err != nil {
		return err
	}
	if c.StartAt < 0 || c.StartAt > a.Ledger.Now().Add(config.MaxDuration) {
		return input.Invalid("the start time must be within 100 years; startAt is in milliseconds since 1970")
	}
	t.StartAt = c.StartAt
	if spec.sibling != nil { // A batch looks its queue up once.
		t.Queue = spec.sibling.Task.Queue
	} else if c.Queue != "" {
		t.Queue, err = a.findQueue(ctx, c.Queue)
	}
	return err
}

func checkPriority(priority int) error {
	if priority < -task.MaxPriority || priority > task.MaxPriority {
		return input.Invalid("the priority must be from -%d to %[1]d, not %d", task.MaxPriority, priority)
	}
	return nil
}

var queueName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,63}$`)
})

// QueueName returns a name as queues have it, in lower case.
func QueueName(given string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(given))
	if !queueName().MatchString(name) {
		return "", input.Invalid("%.80q cannot be a queue's name; use up to 64 letters, digits and the signs - _ . "+
			"and begin with a letter or a digit", given)
	}
	return name, nil
}

// findQueue returns the name of a queue that exists. It makes none, since a mistyped name would
// then escape the limit that was meant.
func (a *Admitter) findQueue(ctx context.Context, given string) (string, error) {
	name, err := QueueName(given)
	if err != nil {
		return "", err
	}
	names, err := a.Ledger.QueueNames(ctx)
	if err != nil || slices.Contains(names, name) {
		return name, err
	}
	others := "there are none yet"
	if len(names) > 0 {
		others = "the queues are " + plain.Cut(strings.Join(names, ", "), 200)
	}
	return "", input.Invalid("no queue is named %q (%s); to make it: errand queues set %[1]s --max N", name, others)
}
