package chat

import (
	"context"
	"errors"
	"io"
	"net/url"
	"time"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/util/pace"
)

// Backoff spaces the tries of a connection, a call or a handler that keeps failing. A loop takes a copy.
var Backoff = pace.Backoff{First: 100 * time.Millisecond, Max: 5 * time.Second}

// RetryUntilDone repeats a job until it succeeds, and reports false if ctx ended first. warn is told only of
// the first few errors, since an outage is not worth a line every few seconds.
func RetryUntilDone(ctx context.Context, job func() error, warn func(error)) bool {
	backoff := Backoff
	for ctx.Err() == nil {
		err := job()
		if err == nil {
			return true
		}
		pause := backoff.Next()
		if pace.Sleep(ctx, pause) && pause < backoff.Max {
			warn(err)
		}
	}
	return false
}

// RetryRead makes a call that changes nothing, and repeats it up to twice after a transient failure.
func RetryRead(ctx context.Context, read func() error) error {
	const maxTries = 3
	for try := 1; ; try++ {
		err := read()
		failure, failed := errors.AsType[*channel.Failure](err)
		if !failed || failure.Permanent || try == maxTries ||
			!pace.Sleep(ctx, max(failure.RetryAfter, Backoff.Delay(try))) {
			return err
		}
	}
}

// WhyNoAnswer words the error of a request that got no answer. It leaves out the URL, which may hold a token.
func WhyNoAnswer(err error) string {
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	switch {
	case errors.Is(err, context.Canceled):
		return "the gateway stopped"
	case errors.Is(err, context.DeadlineExceeded):
		return "timed out"
	case errors.Is(err, io.EOF):
		return "the connection was closed"
	}
	return err.Error()
}
