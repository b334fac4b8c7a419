package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

const (
	// maxBody has room for the largest command, environment and prompt, as JSON.
	maxBody = 16 << 20
	// maxItems bounds the items of a body's lists and objects together. Each costs a hundred times its
	// size to check if it has the wrong type. Linux gives a process fewer arguments and variables than this.
	maxItems = 250_000
	// ClientTimeout is how long a client has to send its body, and to take each part of an answer.
	ClientTimeout = 30 * time.Second
)

// Door is a protocol on the same listener that authenticates its callers by itself.
type Door interface {
	http.Handler
	// Serves reports whether a request is the door's to answer.
	Serves(*http.Request) bool
}

// guard authenticates requests, and reads their bodies.
type guard struct {
	Options
	next http.Handler
}

func (g guard) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	// The deadline is set first, since the body of a request that is refused is read too.
	if req.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(g.BodyTimeout))
	}
	req = req.WithContext(service.Anonymous(req.Context()))
	for _, door := range g.Doors {
		if door.Serves(req) {
			door.ServeHTTP(w, req)
			return
		}
	}
	ctx := service.ReachedAt(req.Context(), baseURL(req))
	if req.URL.Path != "/healthz" {
		var done context.CancelFunc
		var err error
		if ctx, done, err = g.Service.Authenticate(ctx, bearer(req)); err != nil {
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeError(w, asAPIError(err))
			return
		}
		defer done()
		if err := readBody(w, req); err != nil {
			writeError(w, err)
			return
		}
		g.Refresh()
	}
	id := req.Header.Get(api.HeaderTaskID)
	if id != "" {
		ctx = service.FromTask(ctx, task.ID(id))
	}
	// A body can only be JSON, and curl -d calls it a form unless told otherwise.
	req.Header.Set("Content-Type", "application/json")
	g.next.ServeHTTP(w, req.WithContext(ctx))
}

func bearer(req *http.Request) string {
	scheme, token, _ := strings.Cut(req.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}

// readBody takes in the whole body, after which the call may wait as long as it likes.
func readBody(w http.ResponseWriter, req *http.Request) *api.Error {
	if req.ContentLength == 0 {
		return nil
	}
	body, refusal := readWithin(w, req, maxBody)
	if refusal != nil {
		return refusal
	}
	field, over := overItemLimit(body)
	if over {
		message := fmt.Sprintf(
			"the request is not valid: at body.%s it is over the limit of 250,000 items in all its lists and objects",
			plain.Fit(field, 60))
		return &api.Error{Status: http.StatusBadRequest, Code: api.CodeInvalid, Message: message}
	}
	req.Body = io.NopCloser(bytes.NewReader(body))
	return nil
}

// readWithin returns a body of at most limit bytes, and then lifts the deadline for reading.
func readWithin(w http.ResponseWriter, req *http.Request, limit int64) ([]byte, *api.Error) {
	tooLarge := &api.Error{
		Status:  http.StatusRequestEntityTooLarge,
		Code:    api.CodeInvalid,
		Message: fmt.Sprintf("the request's body is over the limit of %d MiB", limit>>20),
	}
	if req.ContentLength > limit {
		return nil, tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, req.Body, limit))
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return nil, tooLarge
	case err != nil:
		return nil, &api.Error{
			Status:  http.StatusRequestTimeout,
			Code:    api.CodeInvalid,
			Message: "the request's body did not arrive whole and in time",
		}
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	return body, nil
}

// overItemLimit reports whether JSON has more than maxItems items, and in which of its fields they run over.
func overItemLimit(body []byte) (field string, over bool) {
	var items, depth, start int
	var lastString, lastField []byte
	for i := 0; i < len(body); i++ {
		switch body[i] {
		case '"':
			start, i = i+1, i+1
			for i < len(body) && body[i] != '"' {
				if body[i] == '\\' {
					i++
				}
				i++
			}
			lastString = body[start:min(i, len(body))]
		case ':':
			if depth == 1 {
				lastField = lastString
			}
		case '[', '{':
			depth++
			items++
		case ']', '}':
			depth--
		case ',':
			items++
		}
		if items > maxItems {
			name, _, _ := strings.Cut(string(lastField), "=") // It may be a misplaced variable, with its value.
			return name, true
		}
	}
	return "", false
}
