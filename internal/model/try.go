package model

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/errand-run/errand/internal/pace"
)

const (
	defaultSilence = 5 * time.Minute
	// maxStream is far above maxReply, since each token comes in an event of its own.
	maxStream = 128 << 20
	maxLine   = 2 * maxReply
	// maxComplaint is how much is kept of an error's body, or of the end of a stream.
	maxComplaint = 8 << 10
	// drainTime is how long a server may take to end a stream that it has finished.
	drainTime = 250 * time.Millisecond
)

var errSilent = errors.New("silence")

var sharedClient = sync.OnceValue(func() *http.Client {
	return &http.Client{
		// The key would go along, also to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
			TLSHandshakeTimeout: 30 * time.Second,
			MaxIdleConns:        1024,
			MaxIdleConnsPerHost: 1024,
			IdleConnTimeout:     90 * time.Second,
			ReadBufferSize:      2 << 10,
			WriteBufferSize:     2 << 10,
			DisableCompression:  true,
			ForceAttemptHTTP2:   true,
			// Without pings, the try after a silence would use the same dead connection.
			HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		},
	}
})

// try is one request. It is the SDKs' HTTP client and their response body, so that
// limits and errors are the same for both, and see what the SDKs leave out.
type try struct {
	provider Provider
	watch    *time.Timer
	sent     bool
	response *http.Response
	body     io.ReadCloser
	// read counts the bytes of the stream, and line those of its last line.
	read, line int
	tail       []byte
}

func ask(ctx context.Context, p Provider, r Request) (Reply, *failure) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	p.Silence = cmp.Or(p.Silence, defaultSilence)
	t := &try{provider: p, watch: time.AfterFunc(p.Silence, func() { cancel(errSilent) })}
	defer t.watch.Stop()

	stream := streamOpenAI
	if p.API == Anthropic {
		stream = streamAnthropic
	}
	d := &draft{onText: r.OnText}
	err := stream(ctx, t, r, d)
	if t.body != nil {
		defer t.body.Close()
	}
	if f, ok := errors.AsType[*failure](err); ok {
		return Reply{}, f
	}
	if d.stop == "" {
		return Reply{}, t.explain(err, errors.Is(context.Cause(ctx), errSilent))
	}
	// Only a connection that was read to its end is used again.
	t.watch.Reset(drainTime)
	_, _ = io.CopyN(io.Discard, t.body, maxComplaint)
	return d.reply(r), nil
}

// Do sends the request, and turns any status but success into a *failure.
func (t *try) Do(request *http.Request) (*http.Response, error) {
	t.sent = true
	request.Header.Set("User-Agent", "errand")
	response, err := sharedClient().Do(request)
	if err != nil {
		return nil, err
	}
	t.watch.Reset(t.provider.Silence)
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		body, _ := io.ReadAll(io.LimitReader(response.Body, maxComplaint))
		c, _ := parseComplaint(body)
		f := t.provider.judge(response.StatusCode, c)
		f.retryAfter = pace.RetryAfter(response.Header)
		return nil, f
	}
	t.response, t.body = response, response.Body
	response.Body = io.NopCloser(t)
	return response, nil
}

func (t *try) Read(p []byte) (int, error) {
	t.watch.Reset(t.provider.Silence)
	n, err := t.body.Read(p)
	t.watch.Stop() // The time that OnText takes is not the server's silence.
	t.read += n
	t.line += n
	if i := bytes.LastIndexByte(p[:n], '\n'); i >= 0 {
		t.line = n - i
	}
	switch {
	case t.line > maxLine:
		return 0, tooLong(fmt.Sprintf("the stream has a line longer than %d MiB", maxLine>>20))
	case t.read > maxStream:
		return 0, tooLong(fmt.Sprintf("the stream is longer than %d MiB", maxStream>>20))
	}
	if len(t.tail) > 2*maxComplaint {
		t.tail = append(t.tail[:0], t.tail[len(t.tail)-maxComplaint:]...)
	}
	t.tail = append(t.tail, p[:n]...)
	return n, err
}

// explain says why there is no whole reply.
func (t *try) explain(err error, wasSilent bool) *failure {
	p := t.provider
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err // The wrapper quotes the URL, with its credentials.
	}
	if c, ok := complaintIn(t.tail); ok {
		return p.judge(0, c)
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case wasSilent:
		return &failure{kind: silent, cause: fmt.Sprintf("the server sent nothing for %s", p.Silence), advice: checkServer}
	case !t.sent:
		return &failure{cause: "the request cannot be made: " + p.safe(err.Error()), advice: "use another model"}
	case untrusted, errors.Is(err, http.ErrSchemeMismatch):
		return &failure{cause: "no secure connection: " + p.safe(err.Error()), advice: checkURL}
	case t.response == nil:
		return &failure{kind: passing, cause: "no answer from the server: " + p.safe(err.Error()), advice: checkServer}
	case t.notAStream():
		return &failure{cause: "the answer is not a stream of events: " + p.safe(string(t.tail)), advice: checkURL}
	}
	cause := "the reply broke off"
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		cause += ": " + p.safe(err.Error())
	}
	return &failure{kind: passing, cause: cause, advice: checkServer}
}

// notAStream does not go by the content type alone, which some servers get wrong.
func (t *try) notAStream() bool {
	return len(t.tail) > 0 && !strings.Contains(t.response.Header.Get("Content-Type"), "event-stream") &&
		!bytes.Contains(t.tail, []byte("\ndata:")) && !bytes.HasPrefix(t.tail, []byte("data:"))
}
