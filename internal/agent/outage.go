package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

const (
	// quickTries is how often a model is asked before an error counts as an outage.
	quickTries = 3
	// jitter is the fraction by which a pause may be lengthened at random.
	jitter = 0.25
	// The waits of an outage grow from leastWait to mostWait.
	leastWait = 2 * time.Second
	mostWait  = time.Minute
	// maxBrokenReplies is low because each is paid for, and no budget can count it.
	maxBrokenReplies = 6
	// fallbackTime is how long a fallback that has answered is asked before the models ahead of it.
	fallbackTime = 5 * time.Minute
)

// errPaused ends the run of a turn whose task has gone back to the queue. The turn itself stays open.
var errPaused = errors.New("the turn's task is paused")

// unavailable is the error of a round in which no model answered, though one may later.
type unavailable struct {
	errs []error
	// retryAfter is the shortest pause that the models' servers asked for, or zero if one asked for none.
	retryAfter time.Duration
}

func (u *unavailable) Error() string { return u.join(error.Error) }

func (u *unavailable) join(words func(error) string) string {
	var all []string
	for _, err := range u.errs {
		all = append(all, words(err))
	}
	return strings.Join(all, "; ")
}

// askUntilAvailable asks the turn's models in rounds, until one answers or the outage has lasted too long.
func (t *turn) askUntilAvailable(ctx context.Context) (answer, error) {
	for {
		got, err := t.askEach(ctx)
		if err == nil {
			t.outage = session.Outage{}
		}
		down, isDown := errors.AsType[*unavailable](err)
		if !isDown {
			return got, err
		}
		if err := t.waitForNextRound(ctx, down); err != nil {
			return answer{}, err
		}
	}
}

// askEach asks the turn's model and then, while they are unavailable, its fallbacks. Any other error of
// the first ends the turn, since it needs a person. A fallback with such an error is passed over.
func (t *turn) askEach(ctx context.Context) (answer, error) {
	settings := t.Config()
	chosen, err := settings.WithModel(t.agent, cmp.Or(t.request.Model, t.session.Model), t.request.Effort)
	if err != nil {
		return answer{}, err
	}
	refs := append([]string{chosen.Model}, chosen.FallbackModels...)
	i := slices.Index(refs, t.fallback)
	if i > 0 && t.Ledger.Now() < t.fallbackUntil {
		refs = slices.Insert(slices.Delete(refs, i, i+1), 0, t.fallback)
	}
	down := &unavailable{}
	var pauses []time.Duration
	for i, ref := range refs {
		got := answer{}
		if got.from, err = t.chatModel(settings, ref); err == nil {
			got.Reply, err = t.askAgainSoon(ctx, got.from, chosen.Effort)
		}
		switch {
		case err == nil:
			if i > 0 {
				t.fallback, t.fallbackUntil = ref, t.Ledger.Now().Add(fallbackTime)
			}
			return got, nil
		case errors.Is(err, model.ErrUnavailable):
			pauses = append(pauses, model.RetryAfter(err))
		case ref == chosen.Model, ctx.Err() != nil, errors.Is(err, session.ErrTurnOver):
			return answer{}, err
		}
		down.errs = append(down.errs, err)
	}
	down.retryAfter = slices.Min(pauses) // The first model is among them.
	return answer{}, down
}

// askAgainSoon asks one model, and gets over an error that passes within a second or two.
func (t *turn) askAgainSoon(ctx context.Context, m *chatModel, effort string) (model.Reply, error) {
	backoff := pace.Backoff{First: 400 * time.Millisecond, Max: time.Second}
	for {
		began := time.Now()
		reply, err := t.askModel(ctx, m, effort)
		brokeOff := errors.Is(err, model.ErrBrokeOff)
		if brokeOff {
			t.outage.BrokenReplies++
		}
		wait := cmp.Or(model.RetryAfter(err), pace.Jitter(backoff.Next(), jitter))
		// A server that took all of its timeout to fail would keep the fallbacks waiting as long again.
		slow := !brokeOff && time.Since(began) > mostWait/2
		lasting := t.outage.Since != 0 || backoff.Tries() == quickTries || wait > leastWait || slow
		if lasting || !errors.Is(err, model.ErrUnavailable) {
			return reply, err
		}
		if !pace.Sleep(ctx, wait) {
			return reply, ctx.Err()
		}
	}
}

// nextTry returns how long to wait after a round that failed so far into an outage, or why to give up.
func nextTry(down *unavailable, lasted, limit time.Duration, brokenReplies int) (time.Duration, error) {
	left := limit - lasted
	switch {
	case brokenReplies >= maxBrokenReplies:
		return 0, fmt.Errorf("gave up after %d replies that broke off: %w", brokenReplies, down)
	case left <= 0:
		return 0, fmt.Errorf("gave up after trying for %s (outage_timeout): %w", plain.Duration(limit), down)
	case down.retryAfter > left:
		return 0, fmt.Errorf("the provider asks for a wait of %s, and errand tries for %s at most (outage_timeout): %w",
			plain.Duration(down.retryAfter), plain.Duration(limit), down)
	}
	backOff := pace.Jitter(min(max(lasted/2, leastWait), mostWait), jitter)
	return min(max(backOff, down.retryAfter), left), nil
}

// waitForNextRound waits for the next round of an outage. A task does so in the queue, so it gets errPaused.
func (t *turn) waitForNextRound(ctx context.Context, down *unavailable) error {
	now := t.Ledger.Now()
	isFirstWait := t.outage.Since == 0
	t.outage.Since, t.outage.Cause = cmp.Or(t.outage.Since, now), t.oneLine(down.join(model.Cause))
	limit := t.agent.OutageTimeout.Duration
	pause, err := nextTry(down, now.Sub(t.outage.Since), limit, t.outage.BrokenReplies)
	if err != nil {
		return err
	}

	t.outage.NextTry = now.Add(pause)
	wait := session.OutageWait{Outage: t.outage, WaitingFor: t.outage.Cause, Until: t.outage.NextTry}
	wait.ID = rand.Text()
	wait.WaitingFor += "; it keeps trying for up to " + plain.Duration(limit)
	deadline := t.deadline()
	if deadline != 0 && deadline <= wait.Until {
		wait.Until, wait.TimesOut = deadline, true
	}
	if isFirstWait {
		words := "The agent is waiting for " + wait.WaitingFor + "."
		wait.Messages = []task.Message{{Role: task.RoleNotice, Text: words}}
		turn := t.session.Turn
		if t.task == nil && turn.Route != nil && turn.Asked {
			wait.Outgoing = &ledger.Content{To: turn.Route.Origin, Text: words, Plain: true}
		}
	}
	err = t.retryLedger(func() error {
		added, err := session.WaitForModel(context.WithoutCancel(t.ctx), t.Ledger, t.session, wait)
		t.history = append(t.history, added...)
		return err
	})
	switch {
	case err != nil:
		return err
	case t.task != nil:
		return errPaused
	case !pace.Sleep(ctx, pause):
		return ctx.Err()
	}
	// Whoever shows the wait can now say that the next try has begun.
	t.Ledger.Wake(session.Topic(t.key))
	t.agent, _ = t.Config().Agent(t.agent.ID) // Someone may have given it another model meanwhile.
	return nil
}
