package media

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"syscall"
	"time"

	"github.com/errand-run/errand/internal/util/pace"
)

const (
	// maxRetryAfter is the longest that a server can make us wait.
	maxRetryAfter = time.Minute
	maxTries      = 8
)

// retry calls try, with growing pauses, until it succeeds or again rejects its error.
// again is told how many tries were made.
func retry(ctx context.Context, again func(err error, tries int) bool, try func() error) error {
	backoff := pace.Backoff{First: 100 * time.Millisecond, Max: 2 * time.Second}
	for tries := 1; ; tries++ {
		err := try()
		if err == nil || !again(err, tries) {
			return err
		}
		wait := backoff.Delay(tries)
		if r, ok := errors.AsType[*refusal](err); ok {
			wait = max(wait, min(r.retryAfter, maxRetryAfter))
		}
		if !pace.Sleep(ctx, wait) {
			return ctx.Err()
		}
	}
}

// isTransient reports whether a request that is safe to repeat may fare better next time.
func isTransient(err error) bool {
	_, broke := errors.AsType[*transportError](err)
	status := statusOf(err)
	return broke || status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

func retryAFewTimes(err error, tries int) bool { return isTransient(err) && tries < maxTries }

// paidRequest makes a request that costs money. Neither API can tell a repeat from a new
// request, so it is repeated only when it certainly was not accepted.
func (c client) paidRequest(ctx context.Context, r Request, try func() error) error {
	unsent := func(err error) bool {
		b, ok := errors.AsType[*transportError](err)
		return ok && !b.connected
	}
	err := retry(ctx, func(err error, tries int) bool {
		if r, ok := errors.AsType[*refusal](err); ok {
			return tries < maxTries && r.status == http.StatusTooManyRequests &&
				r.code != "insufficient_quota" && r.retryAfter <= maxRetryAfter
		}
		return tries < maxTries && unsent(err) && errors.Is(err, syscall.ECONNREFUSED)
	}, try)

	status := statusOf(err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, ErrTooLarge):
		return err
	case unsent(err):
		return fmt.Errorf("provider %s cannot be reached: %w; check its base URL and the network", c.Name, err)
	case status == http.StatusUnauthorized:
		return c.badKey()
	case status == http.StatusNotFound:
		return fmt.Errorf("provider %s does not know the model %s: %w; check the model and the base URL", c.Name,
			r.Model, err)
	case status == http.StatusTooManyRequests:
		return fmt.Errorf("provider %s is limiting requests: %w; check the account's quota, or try later", c.Name, err)
	case status/100 == 4 && status != http.StatusRequestTimeout:
		return fmt.Errorf("provider %s refused the request: %w", c.Name, err)
	}
	return fmt.Errorf("provider %s gave no clear answer: %w; the job may have been accepted, so it was not repeated; "+
		"look at the provider's dashboard before asking again", c.Name, err)
}
