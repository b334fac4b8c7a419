package slack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/slack-go/slack"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/util/plain"
)

const maxCause = 500

var errEmpty = errors.New("it gave neither a result nor an error")

// require catches {"ok":false} with no error, which the library takes for success.
func require(result string) error {
	if result == "" {
		return errEmpty
	}
	return nil
}

// query makes a call that shows nothing to anyone; send makes one that does.
func (s *service) query(ctx context.Context, do func(context.Context) error) error {
	return s.call(ctx, callTimeout, false, do)
}

func (s *service) send(ctx context.Context, do func(context.Context) error) error {
	return s.call(ctx, callTimeout, true, do)
}

func (s *service) call(ctx context.Context, timeout time.Duration, shows bool, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var sent atomic.Bool
	err := do(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }}))
	if err == nil {
		return nil
	}
	f := s.failure(err)
	f.Uncertain = f.Uncertain && shows && sent.Load()
	return f
}

func (s *service) failure(err error) *channel.Failure {
	f := classify(err)
	f.Cause = plain.Cut(plain.Line(s.secrets.Hide(f.Cause)), maxCause)
	f.Hold = !f.Permanent
	return f
}

func classify(err error) *channel.Failure {
	if f, ok := errors.AsType[*channel.Failure](err); ok {
		return f
	}
	if e, ok := errors.AsType[slack.SlackErrorResponse](err); ok {
		return refusal(e)
	}
	if e, ok := errors.AsType[*slack.RateLimitedError](err); ok {
		return &channel.Failure{
			Cause:      fmt.Sprintf("Slack answered ratelimited, and asks for a pause of %s", e.RetryAfter),
			RetryAfter: e.RetryAfter,
		}
	}
	if e, ok := errors.AsType[slack.StatusCodeError](err); ok {
		// Slack refuses with the status 200. Other statuses come from a proxy in front of it.
		return &channel.Failure{
			Cause:     "Slack answered " + e.Status,
			Permanent: e.Code == http.StatusRequestEntityTooLarge,
			Uncertain: e.Code >= 500 && e.Code != http.StatusServiceUnavailable,
		}
	}
	return &channel.Failure{Cause: "no answer from Slack: " + chat.WhyNoAnswer(err), Uncertain: true}
}

func refusal(e slack.SlackErrorResponse) *channel.Failure {
	f := &channel.Failure{Cause: "Slack answered " + e.Err, Permanent: true}
	switch e.Err {
	case "ratelimited", "rate_limited", "message_limit_exceeded", "service_unavailable", "request_timeout",
		"team_added_to_org", "org_login_required":
		f.Permanent = false
	case "internal_error", "fatal_error":
		f.Permanent, f.Uncertain = false, true
	case "invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive", "not_allowed_token_type":
		f.Cause += ": copy the token again from the app's settings"
	case "missing_scope":
		f.Cause += ": give the app the scope " + e.Needed + ", and install it again"
	case "not_in_channel", "channel_not_found":
		f.Cause += ": check the id, and invite the bot to the channel"
	}
	return f
}

// code is Slack's word for what it refused, or empty.
func code(err error) string {
	e, _ := errors.AsType[slack.SlackErrorResponse](err)
	return e.Err
}

func stopped() *channel.Failure { return &channel.Failure{Cause: "the gateway stopped", Hold: true} }

// aboutAppToken says which of the two tokens a refusal is about.
func aboutAppToken(err error) error {
	if f, ok := errors.AsType[*channel.Failure](err); ok && f.Permanent {
		f.Cause = "app-level token: " + f.Cause
	}
	return err
}
