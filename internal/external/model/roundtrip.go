package model

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2/packages/ssestream"

	"github.com/errand-run/errand/internal/util/pace"
)

const (
	defaultSilence = 5 * time.Minute
	// maxStream is far above maxReply, since each token comes in an event of its own.
	maxStream = 128 << 20
	maxLine   = 2 * maxReply
	// maxErrorBody is how much is kept of an error's body, or of the end of a stream.
	maxErrorBody = 8 << 10
	// drainTime is how long a server may take to end a stream that it has finished.
	drainTime = 250 * time.Millisecond
	// lookupTime and maxDocument bound a question about a server's models.
	lookupTime  = 5 * time.Second
	maxDocument = 16 << 20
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

// roundTrip is one request to a server. It is also the reader of the response, so that the limits on
// silence and size are the same for every API.
type roundTrip struct {
	provider Provider
	ctx      context.Context
	cancel   context.CancelCauseFunc
	watch    *time.Timer
	response *http.Response
	// contentType is that of the request's body, if that is not JSON.
	contentType string
	// read counts the bytes of the stream, and line those of its last line.
	read, line int
	tail       []byte
}

func newRoundTrip(ctx context.Context, p Provider) *roundTrip {
	p.Silence = cmp.Or(p.Silence, defaultSilence)
	t := &roundTrip{provider: p}
	t.ctx, t.cancel = context.WithCancelCause(ctx)
	t.watch = time.AfterFunc(p.Silence, func() { t.cancel(errSilent) })
	return t
}

func (t *roundTrip) close() {
	t.watch.Stop()
	if t.response != nil {
		_ = t.response.Body.Close()
	}
	t.cancel(nil)
}

// drain reads the rest of a stream that has finished. Only then is its connection used again.
func (t *roundTrip) drain() {
	t.watch.Reset(drainTime)
	_, _ = io.CopyN(io.Discard, t.response.Body, maxErrorBody)
}

// send makes the request, a GET if it has no body, and turns any status but success into a *failure.
func (t *roundTrip) send(address string, body []byte) error {
	method := http.MethodPost
	if body == nil {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(t.ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	t.provider.setHeaders(request.Header)
	if body != nil {
		request.Header.Set("Content-Type", cmp.Or(t.contentType, "application/json"))
	}
	response, err := sharedClient().Do(request) //nolint:bodyclose // t.close does.
	if err != nil {
		return err
	}
	t.response = response
	t.watch.Reset(t.provider.Silence)
	if response.StatusCode/100 == 2 {
		return nil
	}
	words, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody))
	c, _ := parseServerError(words)
	f := t.provider.classify(response.StatusCode, c)
	f.retryAfter = pace.RetryAfter(response.Header)
	return f
}

// events hands the data of each server-sent event to a callback, until that returns an error or the stream ends.
// It is the same decoder for every API. Each of their events is one line, and some servers leave out the blank
// line that should follow it.
func (t *roundTrip) events(take func(data []byte) error) error {
	body := io.NopCloser(io.MultiReader(t, strings.NewReader("\n\n")))
	decoder := ssestream.NewDecoder(&http.Response{Body: body})
	for decoder.Next() {
		for line := range bytes.Lines(decoder.Event().Data) {
			data := bytes.TrimSpace(line)
			if len(data) == 0 {
				continue
			}
			if err := take(data); err != nil {
				return err
			}
		}
	}
	return decoder.Err()
}

// getJSON reads a small document from a server.
func getJSON[T any](ctx context.Context, p Provider, address string) (document T, err error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	t := newRoundTrip(ctx, p)
	defer t.close()
	if err := t.send(address, nil); err != nil {
		return document, err
	}
	err = json.NewDecoder(io.LimitReader(t.response.Body, maxDocument)).Decode(&document)
	return document, err
}

func (t *roundTrip) Read(p []byte) (int, error) {
	t.watch.Reset(t.provider.Silence)
	n, err := t.response.Body.Read(p)
	t.watch.Stop() // The time that OnText takes is not the server's silence.
	t.read += n
	t.line += n
	i := bytes.LastIndexByte(p[:n], '\n')
	if i >= 0 {
		t.line = n - i
	}
	switch {
	case t.line > maxLine:
		return 0, tooLong(fmt.Sprintf("the stream has a line longer than %d MiB", maxLine>>20))
	case t.read > maxStream:
		return 0, tooLong(fmt.Sprintf("the stream is longer than %d MiB", maxStream>>20))
	}
	if len(t.tail) > 2*maxErrorBody {
		t.tail = append(t.tail[:0], t.tail[len(t.tail)-maxErrorBody:]...)
	}
	t.tail = append(t.tail, p[:n]...)
	return n, err
}

// explain says why there is no whole reply. begun is set if a part of one had come.
func (t *roundTrip) explain(err error, begun bool) *failure {
	p := t.provider
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err // The wrapper quotes the URL, with its credentials.
	}
	c, ok := serverErrorIn(t.tail)
	if ok {
		return p.classify(0, c)
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(context.Cause(t.ctx), errSilent):
		return &failure{kind: passing, cause: "the server sent nothing for " + p.Silence.String(), advice: checkServer}
	case untrusted, errors.Is(err, http.ErrSchemeMismatch):
		return &failure{cause: "no secure connection: " + p.sanitize(err.Error()), advice: checkURL}
	case t.response == nil:
		return &failure{
			kind:   passing,
			cause:  "no answer from the server: " + p.sanitize(err.Error()),
			advice: checkServer,
		}
	case t.notAStream():
		return &failure{cause: "the answer is not a stream of events: " + p.sanitize(string(t.tail)), advice: checkURL}
	}
	f := &failure{kind: passing, cause: ErrBrokeOff.Error(), advice: checkServer}
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		f.cause += ": " + p.sanitize(err.Error())
	}
	if begun {
		f.kind = brokeOff
	}
	return f
}

// notAStream does not go by the content type alone, which some servers get wrong.
func (t *roundTrip) notAStream() bool {
	return len(t.tail) > 0 && !strings.Contains(t.response.Header.Get("Content-Type"), "event-stream") &&
		!bytes.Contains(t.tail, []byte("\ndata:")) && !bytes.HasPrefix(t.tail, []byte("data:"))
}
