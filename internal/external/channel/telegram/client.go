package telegram

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/util/plain"
)

const (
	maxAnswer = 32 << 20 // A full page of the longest updates is a few MB.
	maxCause  = 300
)

// client is the HTTP client under the library, whose own errors lose the status
// and cannot tell whether a request went out.
type client struct{ http *http.Client }

func newClient() client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = perSecond
	// Without pings, every call would go on using a connection that died in silence.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 20 * time.Second}
	return client{&http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// refusal is an answer other than success.
type refusal struct {
	status int
	// Code is 0 where the answer is not the Bot API's own, but a proxy's.
	Code        int    `json:"error_code"`
	Description string `json:"description"`
	Parameters  struct {
		RetryAfter uint32 `json:"retry_after"`
		MigrateTo  int64  `json:"migrate_to_chat_id"`
	} `json:"parameters"`
}

func (r *refusal) Error() string { return r.Description }

func (r *refusal) wrongToken() bool {
	return r.Code == http.StatusUnauthorized || r.Code == http.StatusNotFound
}

// refused returns the refusal in err, or an empty one.
func refused(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	return &refusal{}
}

// says reports whether err is a 400 with one of these phrases.
func says(err error, phrases ...string) bool {
	r := refused(err)
	for _, phrase := range phrases {
		if r.Code == http.StatusBadRequest && strings.Contains(strings.ToLower(r.Description), phrase) {
			return true
		}
	}
	return false
}

// noResponse is a request that got no answer.
type noResponse struct {
	cause error
	sent  bool
}

func (s *noResponse) Error() string { return s.cause.Error() }

// Do returns only a success. Its error is a *refusal or a *noResponse.
func (c client) Do(request *http.Request) (*http.Response, error) {
	var sent atomic.Bool
	ctx := httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{
		WroteHeaders: func() { sent.Store(true) },
	})
	response, err := c.http.Do(request.WithContext(ctx))
	if err != nil {
		return nil, &noResponse{err, sent.Load()}
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	response.Body.Close()
	if err != nil {
		return nil, &noResponse{err, true}
	}
	r := &refusal{status: response.StatusCode}
	if err := json.Unmarshal(body, r); err != nil || r.Code == 0 {
		if err == nil && r.status == http.StatusOK {
			response.Body = io.NopCloser(bytes.NewReader(body))
			return response, nil
		}
		// The body is not kept: error pages tend to quote the URL.
		return nil, &refusal{status: r.status, Description: http.StatusText(r.status) + ", not in the Bot API's form"}
	}
	r.status = r.Code
	return nil, r
}

// failure says what err means for a delivery.
func (s *service) failure(err error) error {
	if err == nil {
		return nil
	}
	if f, ok := errors.AsType[*channel.Failure](err); ok {
		return f
	}
	if r, ok := errors.AsType[*refusal](err); ok {
		f := &channel.Failure{
			Cause: fmt.Sprintf("Telegram answered %d: %s", r.status, s.sanitize(r.Description)),
			Permanent: r.wrongToken() || r.Code == http.StatusBadRequest || r.Code == http.StatusForbidden ||
				r.status == http.StatusRequestEntityTooLarge,
			Uncertain:  r.status == http.StatusOK || r.status >= 500 && r.status != http.StatusServiceUnavailable,
			RetryAfter: time.Duration(r.Parameters.RetryAfter) * time.Second,
		}
		f.Hold = !f.Permanent
		if r.wrongToken() {
			f.Cause += "; the bot token is wrong or revoked, so get a new one from @BotFather"
		}
		return f
	}
	quiet, ok := errors.AsType[*noResponse](err)
	if !ok {
		return &channel.Failure{
			Cause:     "Telegram's answer could not be read: " + s.sanitize(err.Error()),
			Hold:      true,
			Uncertain: true,
		}
	}
	why := s.sanitize(chat.WhyNoAnswer(quiet.cause))
	if quiet.sent {
		return &channel.Failure{
			Cause:     "the request was sent to Telegram, but no answer came: " + why,
			Hold:      true,
			Uncertain: true,
		}
	}
	return &channel.Failure{Cause: "Telegram was not reached: " + why, Hold: true}
}

// sanitize makes text from Telegram or from a library fit for the ledger and the log.
func (s *service) sanitize(words string) string {
	// The part before the colon is the bot's public id, and the colon may be escaped.
	secret := s.token[strings.LastIndex(s.token, ":")+1:]
	if secret != "" {
		words = strings.ReplaceAll(words, secret, "***")
	}
	return plain.Cut(plain.Line(words), maxCause)
}
