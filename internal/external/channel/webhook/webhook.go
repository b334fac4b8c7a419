// Package webhook posts a notice as a signed Standard Webhook, and classifies the endpoint's answer. It makes
// one try; the outbox decides on the next.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/task"
)

const timeout = 15 * time.Second

// Sender is a channel.Sender.
type Sender struct {
	// secret returns the signing secret in force.
	secret func() (string, error)
	client *http.Client
}

// New returns a sender.
func New(secret func() (string, error)) *Sender {
	return &Sender{secret: secret, client: &http.Client{
		Timeout:       timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// CheckSecret reports whether a secret can be signed with.
func CheckSecret(secret string) error {
	if _, err := standard.NewWebhook(secret); err != nil {
		return errors.New(
			`it must be "whsec_" and then 24 to 64 random bytes in base64, as "openssl rand -base64 32" prints`)
	}
	return nil
}

type payload struct {
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      task.Task `json:"data"`
}

// Send posts the message.
func (s *Sender) Send(ctx context.Context, m channel.Message) error {
	var sent atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteRequest: func(httptrace.WroteRequestInfo) { sent.Store(true) },
	})
	request, err := s.request(ctx, m)
	if err != nil {
		return err
	}
	response, err := s.client.Do(request)
	if err != nil {
		if e, ok := errors.AsType[*url.Error](err); ok {
			err = e.Err // The wrapper quotes the URL, with its credentials.
		}
		switch {
		case ctx.Err() != nil:
			err = errors.New("the gateway stopped")
		case os.IsTimeout(err):
			err = fmt.Errorf("timed out after %s", s.client.Timeout)
		case errors.Is(err, io.EOF):
			err = errors.New("the connection was closed")
		}
		if sent.Load() {
			return &channel.Failure{Cause: "the request was sent, but no answer came: " + err.Error(), Uncertain: true}
		}
		return &channel.Failure{Cause: err.Error(), Hold: true}
	}
	defer response.Body.Close()
	// The body is read only so that the connection can be used again. It is not
	// kept: error pages tend to quote the URL.
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10)
	return classify(response)
}

func (s *Sender) request(ctx context.Context, m channel.Message) (*http.Request, error) {
	secret, err := s.secret()
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(payload{m.Type, m.At.UTC(), m.Task})
	if err != nil {
		return nil, &channel.Failure{Cause: err.Error(), Permanent: true}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, m.To, bytes.NewReader(body))
	if err != nil {
		return nil, &channel.Failure{Cause: "the stored URL is not valid", Permanent: true}
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "errand")
	return request, sign(request.Header, secret, m.ID, time.Now(), body)
}

func sign(header http.Header, secret, id string, now time.Time, body []byte) error {
	signer, err := standard.NewWebhook(secret)
	if err != nil {
		return err
	}
	signature, err := signer.Sign(id, now, body)
	header.Set(standard.HeaderWebhookID, id)
	header.Set(standard.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(standard.HeaderWebhookSignature, signature)
	return err
}

// classify treats only 410 as permanent. A proxy or a tunnel gives most other statuses, 404 among them, while the
// receiver behind it restarts.
func classify(response *http.Response) error {
	code := response.StatusCode
	if code/100 == 2 {
		return nil
	}
	f := &channel.Failure{
		Cause:      strings.TrimSpace(fmt.Sprintf("the endpoint answered %d %s", code, http.StatusText(code))),
		Permanent:  code == http.StatusGone,
		RetryAfter: pace.RetryAfter(response.Header),
	}
	f.Hold = f.RetryAfter > 0 || code == http.StatusTooManyRequests ||
		code == http.StatusBadGateway || code == http.StatusServiceUnavailable || code == http.StatusGatewayTimeout
	if code/100 == 3 {
		f.Cause += ", and redirects are not followed"
	}
	return f
}
