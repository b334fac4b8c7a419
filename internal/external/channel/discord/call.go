package discord

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bwmarrin/discordgo"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/plain"
)

const (
	callTimeout   = 15 * time.Second
	uploadTimeout = 2 * time.Minute
	// maxWait is the longest that a call waits for its bucket. A longer pause is left
	// to the caller, who can store it.
	maxWait  = 10 * time.Second
	maxCause = 500
)

type request struct {
	method, url string
	body        any
	file        *discordgo.File
	// bucket names the requests that share a rate limit. It is empty for the answers to
	// an interaction, which have none.
	bucket string
	// visible is set if people see what the request does.
	visible bool
	// list, if set, takes an answer that is a list of messages.
	list *[]received
}

// answer is what errand reads of any answer, good or bad.
type answer struct {
	ID, Username, URL string

	Code       int
	Message    string
	Errors     json.RawMessage
	RetryAfter float64 `json:"retry_after"`
}

// call makes one try at a request.
func (s *service) call(ctx context.Context, r request) (a answer, err error) {
	var body []byte
	kind, timeout := "application/json", callTimeout
	if r.file != nil {
		timeout = uploadTimeout
		kind, body, err = discordgo.MultipartBodyWithJSON(r.body, []*discordgo.File{r.file})
	} else if r.body != nil {
		body, err = json.Marshal(r.body)
	}
	if err != nil {
		return a, &channel.Failure{Cause: err.Error(), Permanent: true}
	}
	bucket, err := s.waitForRateLimit(ctx, r.bucket)
	if err != nil {
		return a, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	t := &requestTransport{baseURL: s.baseURL}
	body, err = s.rest.RequestWithLockedBucket(r.method, r.url, kind, body, bucket, 0, discordgo.WithContext(ctx),
		discordgo.WithClient(t.client()))
	// An answer that is not JSON leaves a empty, and is judged by its status.
	_ = json.Unmarshal(body, &a)
	if err == nil && r.list != nil {
		err = json.Unmarshal(body, r.list)
	} else if err == nil && a.ID == "" && r.bucket != "" {
		err = errors.New("what came back has no id")
	}
	if err == nil {
		return a, nil
	}
	f := t.classify(a, err)
	f.Cause = plain.Cut(plain.Line(s.secrets.Hide(f.Cause)), maxCause)
	f.Uncertain, f.Hold = f.Uncertain && r.visible, !f.Permanent
	return a, f
}

// waitForRateLimit waits for the rate limits, and returns the bucket locked. The library's own
// wait would not end with ctx.
func (s *service) waitForRateLimit(ctx context.Context, name string) (*discordgo.Bucket, error) {
	if name == "" {
		return discordgo.NewRatelimiter().LockBucket(name), nil
	}
	bucket := s.rest.Ratelimiter.GetBucket(name)
	bucket.Lock()
	wait := s.rest.Ratelimiter.GetWaitTime(bucket, 1)
	if wait > maxWait {
		bucket.Unlock()
		return nil, &channel.Failure{
			Cause:      fmt.Sprintf("Discord asks for a pause of %s", wait.Round(time.Second)),
			Hold:       true,
			RetryAfter: wait,
		}
	}
	if !pace.Sleep(ctx, wait) || s.global.Wait(ctx, "") != nil {
		bucket.Unlock()
		return nil, &channel.Failure{Cause: "the gateway stopped", Hold: true}
	}
	bucket.Remaining--
	return bucket, nil
}

// requestTransport is the transport of one request. It sends it to the account's base URL, for
// which the library has no setting, and keeps what the library's errors leave out.
type requestTransport struct {
	baseURL    string
	sent       atomic.Bool
	status     int
	retryAfter time.Duration
}

func (t *requestTransport) client() *http.Client {
	return &http.Client{
		Transport:     t,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func (t *requestTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		WroteHeaders: func() { t.sent.Store(true) },
	}))
	if t.baseURL != "" {
		u, err := url.Parse(strings.TrimSuffix(strings.TrimRight(t.baseURL, "/"), "/api") + r.URL.RequestURI())
		if err != nil {
			return nil, errors.New("the base URL is not valid")
		}
		r.URL, r.Host = u, u.Host
	}
	response, err := http.DefaultTransport.RoundTrip(r)
	if err == nil {
		t.status, t.retryAfter = response.StatusCode, pace.RetryAfter(response.Header)
	}
	return response, err
}

func (t *requestTransport) classify(a answer, err error) *channel.Failure {
	if t.status < 300 {
		return &channel.Failure{Cause: "no answer from Discord: " + chat.WhyNoAnswer(err), Uncertain: t.sent.Load()}
	}
	f := &channel.Failure{
		Cause:     fmt.Sprintf("Discord answered %d %s", t.status, http.StatusText(t.status)),
		Uncertain: t.status >= 500 && t.status != http.StatusServiceUnavailable,
	}
	f.RetryAfter = cmp.Or(time.Duration(a.RetryAfter*float64(time.Second)), max(t.retryAfter, 0))
	// An error with no message from Discord comes from a proxy in front of it, and is transient.
	f.Permanent = t.status == http.StatusRequestEntityTooLarge ||
		t.status/100 == 4 && t.status != http.StatusTooManyRequests && a.Message != "" && f.RetryAfter == 0 &&
			a.Code != discordgo.ErrCodeOpeningDirectMessagesTooFast
	switch {
	case t.status == http.StatusUnauthorized:
		f.Cause += ": " + tokenAdvice
	case a.Code != 0:
		f.Cause = strings.TrimSpace(fmt.Sprintf("Discord answered %s (code %d) %s", a.Message, a.Code, a.Errors))
	case f.RetryAfter > 0:
		f.Cause += fmt.Sprintf(", and asks for a pause of %s", f.RetryAfter)
	}
	switch a.Code {
	case discordgo.ErrCodeUnknownChannel:
		f.Cause += ": it was deleted, or the id is wrong; a person's id needs user: before it"
	case discordgo.ErrCodeMissingAccess, discordgo.ErrCodeMissingPermissions:
		f.Cause += ": let the bot view the channel, send messages in it and its threads, and attach files"
	}
	return f
}

const tokenAdvice = "reset the token on the Bot page of the developer portal, and give errand the new one"
